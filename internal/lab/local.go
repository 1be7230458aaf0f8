package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vmferry/vmferry/internal/lab/process"
)

// Local is Temporal and a worker on this machine, for the user's own cluster.
type Local struct {
	// Dir keeps Temporal's database, and so the imports, between runs.
	Dir               string
	Vmferry           string
	Port, UIPort      int
	ForkliftNamespace string
}

// Run serves until ctx ends or a program does.
func (o Local) Run(ctx context.Context, out io.Writer) error {
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return err
	}
	for _, port := range []int{o.Port, o.UIPort} {
		if err := process.CheckFree(port); err != nil {
			return fmt.Errorf("%w: stop what uses the port, or choose others with --port and --ui-port", err)
		}
	}
	temporal, err := Temporal(filepath.Join(o.Dir, "temporal.db"), o.Port, o.UIPort)
	if err != nil {
		return err
	}
	temporal.Log = filepath.Join(o.Dir, "temporal.log")
	defer temporal.Stop()
	if err := temporal.Start(ctx); err != nil {
		return err
	}
	env := []string{"TEMPORAL_ADDRESS=" + process.Loopback(o.Port), "TEMPORAL_NAMESPACE=default", "VMFERRY_FORKLIFT_NAMESPACE=" + o.ForkliftNamespace}
	if os.Getenv("VMFERRY_INVENTORY_URL") == "" {
		tunnel, tunnelEnv, err := o.inventoryTunnel()
		if err != nil {
			return err
		}
		env = append(env, tunnelEnv...)
		defer keepRunning(ctx, tunnel)()
	}
	// The worker appends to its log, so each run gets a new one for its first line to be seen in.
	w := worker(o.Vmferry, filepath.Join(o.Dir, "worker-"+time.Now().Format("20060102-150405")+".log"), env)
	defer w.Stop()
	if err := w.Start(ctx); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(out, strings.TrimLeft(`
Temporal and a worker are running. Keep this machine awake while an import runs.
Ctrl-C stops both; imports go on when you start them again.

  Web UI:  http://%s
  Logs:    %s

In another terminal:

  export TEMPORAL_ADDRESS=%s
  %[4]s source add --help
  %[4]s import --help
`, "\n"), process.Loopback(o.UIPort), o.Dir, process.Loopback(o.Port), o.Vmferry)
	select {
	case <-ctx.Done():
		return nil
	case <-w.Exited():
		return fmt.Errorf("the worker exited: see %s", w.Log)
	case <-temporal.Exited():
		return fmt.Errorf("the Temporal server exited: see %s", temporal.Log)
	}
}

// inventoryTunnel reaches Forklift's inventory, whose Service cannot be reached from outside the cluster.
func (o Local) inventoryTunnel() (tunnel *process.Process, workerEnv []string, err error) {
	kubectl, err := process.Server("kubectl")
	if err != nil {
		return nil, nil, err
	}
	ports, err := process.FreePorts(1)
	if err != nil {
		return nil, nil, err
	}
	tunnel = &process.Process{Path: kubectl, Log: filepath.Join(o.Dir, "port-forward.log"), Args: []string{
		"port-forward", "--address", "127.0.0.1", "--namespace", o.ForkliftNamespace, "service/forklift-inventory", fmt.Sprintf("%d:8443", ports[0]),
	}}
	return tunnel, []string{
		"VMFERRY_INVENTORY_URL=https://" + process.Loopback(ports[0]),
		"VMFERRY_INVENTORY_SERVER_NAME=forklift-inventory." + o.ForkliftNamespace + ".svc",
	}, nil
}

// keepRunning restarts a program whenever it ends, as a port-forward does with its pod.
func keepRunning(ctx context.Context, p *process.Process) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer p.Stop()
		for ctx.Err() == nil && p.Start(ctx) == nil {
			select {
			case <-p.Exited():
			case <-ctx.Done():
			}
			select {
			case <-time.After(3 * time.Second):
			case <-ctx.Done():
			}
		}
	}()
	return func() {
		cancel()
		<-stopped
	}
}
