// Package upgrade takes imports to their stages with the released vmferry, upgrades the worker and its
// rights, and has today's vmferry finish or undo them. It judges from outside, as test/e2e does.
package upgrade

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/klog/v2"
)

// patience bounds every wait. It is reached only by a test that fails.
const patience = 4 * time.Minute

var (
	keep = flag.Bool("keep", false, "keep the labs' folders, with the workers' logs")
	// today is the path of this checkout's program.
	today string
)

func TestMain(m *testing.M) {
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	dir, err := os.MkdirTemp("", "vmferry-today-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	today = filepath.Join(dir, "vmferry")
	if out, err := exec.Command("go", "build", "-o", today, "../../cmd/vmferry").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build vmferry: %v\n%s", err, out))
	}
	m.Run()
}

// eventually waits until check returns nil.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(min(2*time.Second, 100*time.Millisecond+time.Since(began)/5)) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > patience {
			require.NoError(t, err)
		}
	}
}

// must is for a call that only fails when the lab is broken.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
