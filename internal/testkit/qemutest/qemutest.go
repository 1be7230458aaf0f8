// Package qemutest runs qemu-img, which tests use to make disk images that our own code had no part in.
package qemutest

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Run skips the test if qemu-img is missing, but fails it in CI.
func Run(t testing.TB, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("qemu-img"); err != nil && os.Getenv("CI") == "" {
		t.Skip("qemu-img is not installed: Debian has it in qemu-utils")
	}
	out, err := exec.CommandContext(t.Context(), "qemu-img", args...).CombinedOutput()
	require.NoError(t, err, "qemu-img %v: %s", args, out)
}

// Convert makes an image of a raw disk. how is the format, and any further arguments.
func Convert(t testing.TB, raw, image string, how ...string) {
	t.Helper()
	Run(t, append(append([]string{"convert", "-f", "raw", "-O"}, how...), raw, image)...)
}

// StreamOptimized is how to Convert to the VMDK that exports and OVAs hold.
var StreamOptimized = []string{"vmdk", "-o", "subformat=streamOptimized"}
