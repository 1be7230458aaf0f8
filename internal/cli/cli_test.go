package cli

import (
	"bytes"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/lab/pki"
)

func TestBadUsageExitsWith2BeforeAnyServerIsAsked(t *testing.T) {
	for command, says := range map[string]string{
		"imprt":                                          "import",
		"import web":                                     `"source", "namespace" not set`,
		"import --source a -n b":                         "accepts 1 arg",
		"status --watch":                                 "needs the id",
		"status --phase Broken":                          "NeedsAttention",
		"status --wave=":                                 "--wave is empty",
		"report --plan /absent":                          "the folder that",
		"status -o yaml":                                 "use text or json",
		"source frobnicate":                              "unknown command",
		"approve x --at 2020-01-01T00:00:00Z":            "would have expired",
		"approve x --expires 2":                          "expires must be",
		"worker --deadlines a=1s":                        `no deadline "a"`,
		"worker --inventory-url http://localhost":        "https://",
		"import web --source a -n b --network x":         "FROM=TO",
		"import web --source a -n b --cutover 22:00":     "Europe/Berlin",
		"source add a --url u --user u --password-stdin": "ca-file insecure",
		"source add a --url u --user u --password-stdin --ca-file /absent":    "no such file",
		"source add a --url u:hunter2@h --user u --password-stdin --insecure": "must not hold a user",
	} {
		var out, errOut bytes.Buffer
		assert.Equal(t, exitUsage, Main(t.Context(), strings.Fields(command), strings.NewReader("pw"), &out, &errOut), command)
		assert.Contains(t, errOut.String(), says, command)
		assert.NotContains(t, errOut.String(), "hunter2")
		assert.Empty(t, out.String(), command)
	}
}

func TestCompletionAndVersion(t *testing.T) {
	for command, says := range map[string]string{"completion bash": "__start_vmferry", "__complete import web --disk-bus s": "sata", "version -o json": `"version"`} {
		var out bytes.Buffer
		assert.Zero(t, Main(t.Context(), strings.Fields(command), nil, &out, new(bytes.Buffer)), command)
		assert.Contains(t, out.String(), says)
	}
}

func utf16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestAPasswordReadsTheSameHoweverItWasSaved(t *testing.T) {
	const password = " pä$s "
	for _, saved := range []string{password, password + "\n", password + "\r\n\r\n", "\ufeff" + password, utf16(t, password+"\r\n")} {
		got, err := (&app{in: strings.NewReader(saved)}).readPassword()
		require.NoError(t, err)
		assert.Equal(t, password, got)
	}
	for saved, says := range map[string]string{"": "empty", "user\npassword": "several lines", strings.Repeat("x", 5000): "limit"} {
		_, err := (&app{in: strings.NewReader(saved)}).readPassword()
		require.ErrorContains(t, err, says)
	}
}

func TestACAReadsTheSameHoweverItWasSaved(t *testing.T) {
	ca, err := pki.NewCA()
	require.NoError(t, err)
	clean := string(ca.CertPEM)
	block, _ := pem.Decode(ca.CertPEM)
	for name, saved := range map[string]string{
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": utf16(t, clean), "DER": string(block.Bytes),
		"with a title": "subject=CN=CA\n" + clean, "with its key": string(ca.KeyPEM) + strings.TrimSpace(clean),
	} {
		path := filepath.Join(t.TempDir(), "ca")
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		got, err := readCA(path)
		require.NoError(t, err, name)
		assert.Equal(t, clean, got, name)
	}
}

func TestNoCertificateOfACAFileIsDroppedInSilence(t *testing.T) {
	ca, err := pki.NewCA()
	require.NoError(t, err)
	clean := string(ca.CertPEM)
	for name, saved := range map[string]string{
		"indented": "ca: |\n  " + strings.ReplaceAll(clean, "\n", "\n  "), "joined": clean + strings.TrimSpace(clean) + clean, "cut short": clean + clean[:100],
	} {
		path := filepath.Join(t.TempDir(), "ca")
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		_, err := readCA(path)
		require.ErrorContains(t, err, "cut short, indented or joined", name)
	}
}

func TestAnyWayOfWritingVCentersAddressWorks(t *testing.T) {
	for _, typed := range []string{"vc.example.com", " https://vc.example.com/ ", "https://vc.example.com/sdk/", "https://vc.example.com/ui/app/home?x=1#y"} {
		assert.Equal(t, "https://vc.example.com/sdk", sdkURL(typed))
	}
}

func TestProgressShowsRateAndTimeLeft(t *testing.T) {
	show := func(live bool) string {
		var out bytes.Buffer
		tracker, began := &tracker{out: &out, live: live}, time.Date(2027, 1, 1, 3, 0, 0, 0, time.UTC)
		for i, percent := range []int{0, 0, 25, 25, 50} {
			progress := &api.Progress{Bytes: int64(percent) << 20, TotalBytes: 100 << 20, Percent: percent}
			tracker.update(api.ImportStatus{Phase: api.PhaseCopying, WaitingFor: "disks\x1b[2J", Progress: progress}, began.Add(time.Duration(i)*time.Second))
		}
		return out.String()
	}
	assert.Equal(t, `03:00:00 Copying: waiting for disks\x1b[2J
03:00:02 Copied 25% (25 MiB of 100 MiB), 25 MiB/s, 3s left
03:00:04 Copied 50% (50 MiB of 100 MiB), 17 MiB/s, 3s left
`, show(false))
	assert.Contains(t, show(true), "\r\x1b[K\x1b[?7l[============            ] 50% (50 MiB of 100 MiB), 17 MiB/s, 3s left")
	assert.Equal(t, 1, strings.Count(show(true), "\n"))
}

func TestNoneRemovesASourcesSetting(t *testing.T) {
	assert.Equal(t, source.Source{Name: "none"}, withoutNone(source.Source{Name: "none", VDDKImage: "none", BandwidthLimit: "None", HostAddresses: "none"}))
	kept := source.Source{VDDKImage: "example.com/none:8", BandwidthLimit: "100Mi"}
	assert.Equal(t, kept, withoutNone(kept))
}
