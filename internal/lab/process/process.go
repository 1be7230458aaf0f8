// Package process runs the programs of a lab.
package process

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 8 * time.Second
)

// Process is a program that can be stopped and started again.
type Process struct {
	Path string
	Args []string
	// Env is added to the lab's own environment.
	Env []string
	// Log is the file that gets its output.
	Log string
	// Files are given to it as descriptors 3 and up.
	Files []*os.File
	// Ready, if set, returns nil once the program serves.
	Ready func(context.Context) error

	mu     sync.Mutex
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs the program and waits until it is ready.
func (p *Process) Start(ctx context.Context) error {
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd, exited := exec.Command(p.Path, p.Args...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), p.Env...), log, log, attributes()
	cmd.ExtraFiles = p.Files
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Path, err)
	}
	p.mu.Lock()
	p.cmd, p.exited = cmd, exited
	p.mu.Unlock()
	go func() {
		_ = cmd.Wait() // its log says why
		close(exited)
	}()
	return p.waitReady(ctx, exited)
}

func (p *Process) waitReady(ctx context.Context, exited <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for p.Ready != nil {
		err := p.Ready(ctx)
		if err == nil {
			break
		}
		select {
		case <-exited:
			return fmt.Errorf("%s exited. %s ends:\n%s", filepath.Base(p.Path), p.Log, p.Tail())
		case <-ctx.Done():
			return fmt.Errorf("%s did not become ready (%w). %s ends:\n%s", filepath.Base(p.Path), err, p.Log, p.Tail())
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

// Tail returns the last lines of its log.
func (p *Process) Tail() string {
	data, _ := os.ReadFile(p.Log)
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}

// Exited is closed when the program that was last started ends.
func (p *Process) Exited() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exited
}

// PID is the id of the program that was last started.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cmd.Process.Pid
}

// Stop asks the program to end, and kills it if it does not.
func (p *Process) Stop() { p.StopWithin(stopTimeout) }

// StopWithin is Stop with a grace period of the caller's.
func (p *Process) StopWithin(grace time.Duration) { p.signal(syscall.SIGTERM, grace) }

// Kill ends the program with SIGKILL.
func (p *Process) Kill() { p.signal(syscall.SIGKILL, stopTimeout) }

func (p *Process) signal(signal syscall.Signal, grace time.Duration) {
	p.mu.Lock()
	cmd, exited := p.cmd, p.exited
	p.mu.Unlock()
	if cmd == nil {
		return
	}
	// Signalling fails only when the program has already ended.
	_ = cmd.Process.Signal(signal)
	select {
	case <-exited:
	case <-time.After(grace):
		_ = cmd.Process.Kill()
		<-exited
	}
}

// LogHas is a Ready check that passes once the log has gained the text.
func LogHas(path, text string) func(context.Context) error {
	seen := 0
	return func(context.Context) error {
		data, err := os.ReadFile(path)
		if count := strings.Count(string(data), text); count > seen {
			seen = count
			return nil
		}
		return fmt.Errorf("its log does not say %q (%v)", text, err) //nolint:errorlint // err may be nil
	}
}

var given sync.Map

// FreePorts returns unused ports on loopback. They are below the range that
// outgoing connections take, so that they stay free across a restart.
func FreePorts(count int) (ports []int, err error) {
	for tries := 0; len(ports) < count; tries++ {
		if tries == 200 {
			return nil, fmt.Errorf("find a free port: %w", err)
		}
		port := 20000 + rand.IntN(12000)
		if _, taken := given.LoadOrStore(port, true); !taken {
			if err = CheckFree(port); err == nil {
				ports = append(ports, port)
			}
		}
	}
	return ports, nil
}

// CheckFree fails if something listens on a local port.
func CheckFree(port int) error {
	listener, err := net.Listen("tcp", Loopback(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

// Loopback is the address of a local port.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Server returns the path of a program in the cache that `make servers` fills.
func Server(name string) (string, error) {
	cache := os.Getenv("VMFERRY_SERVERS")
	if cache == "" {
		base := os.Getenv("XDG_CACHE_HOME")
		if base == "" {
			base = filepath.Join(os.Getenv("HOME"), ".cache")
		}
		cache = filepath.Join(base, "vmferry", "servers")
	}
	path, err := filepath.Abs(filepath.Join(cache, "bin", name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return "", fmt.Errorf("%s is not in %s: run `make servers`", name, cache)
	}
	return path, nil
}
