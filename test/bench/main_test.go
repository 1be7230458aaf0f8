package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARowIsJudgedByItsUnitAndNeverByAMissingOne(t *testing.T) {
	found := units("goos: linux\nBenchmarkDowntime-2 \t 1\t 9000 ns/op\t 1.250 downtime\t 42.00 down-s\n    a log line with 3 downtime\nPASS\n")
	r := row{Name: "downtime", Target: 1.1, beside: []string{"down-s"}}
	line, err := r.fill(found)
	require.NoError(t, err)
	assert.Equal(t, "downtime\t1.25\t1.1\tMISSED\t42 down-s", line)
	_, err = (&row{Name: "idle-requests"}).fill(found)
	require.ErrorContains(t, err, "did not report idle-requests")
	_, err = choose([]string{"downtim"})
	require.ErrorContains(t, err, "downtime-50")
}
