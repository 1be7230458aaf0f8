package source_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/adapter/source"
)

func TestBandwidthNeedsItsUnit(t *testing.T) {
	for text, want := range map[string]int64{"": 0, "none": 0, "50MiB/s": 50 << 20, "1.5 GB": 1_500_000_000, "400Mbit/s": 50_000_000, "400Mbps": 50_000_000, "400MBps": 400_000_000} {
		got, err := source.ParseBandwidth(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"100", "100M", "-5MB", "1KB/s", "99999999999999999999GB", "fast"} {
		_, err := source.ParseBandwidth(text)
		require.ErrorContains(t, err, "with its unit", text)
	}
}

func TestHostAddresses(t *testing.T) {
	routes, err := source.Source{HostAddresses: "ESX-1=192.0.2.1, esx-2 = [2001:db8::2]:8443\n"}.Routes()
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"esx-1": "192.0.2.1", "esx-2": "[2001:db8::2]:8443"}, routes)
	for _, text := range []string{"esx-1", "esx-1=", "=a", "esx-1=https://a/", "esx-1=a:99999", "a=b,A=c"} {
		_, err := source.Source{HostAddresses: text}.Routes()
		require.Error(t, err, text)
	}
}
