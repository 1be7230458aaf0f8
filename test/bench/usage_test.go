package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/internal/lab/process"
)

// usage is what the workers have taken so far. The servers count the requests, and the kernel the rest.
type usage struct {
	cpu                 time.Duration
	kubernetes, vcenter float64
	// peakMiB is the most that one worker has had resident.
	peakMiB float64
}

func (u usage) requests() float64 { return u.kubernetes + u.vcenter }

func (u usage) since(earlier usage) usage {
	return usage{u.cpu - earlier.cpu, u.kubernetes - earlier.kubernetes, u.vcenter - earlier.vcenter, u.peakMiB}
}

// ofAccounts matches the API server's count of requests by ServiceAccounts. Only the workers have one.
var ofAccounts = regexp.MustCompile(`(?m)^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="service-accounts".*\} (\S+)$`)

func (w *world) usage() (u usage) {
	response, err := must(rest.HTTPClientFor(w.Config))(w.b).Do(must(http.NewRequestWithContext(w.b.Context(), http.MethodGet, w.Config.Host+"/metrics", nil))(w.b))
	require.NoError(w.b, err)
	defer func() { _ = response.Body.Close() }()
	counted := ofAccounts.FindSubmatch(must(io.ReadAll(response.Body))(w.b))
	require.NotNil(w.b, counted, "the API server has counted the worker's first requests")
	u.kubernetes, u.vcenter = must(strconv.ParseFloat(string(counted[1]), 64))(w.b), float64(w.VCenter.Calls("vmferry"))
	for _, worker := range w.workers {
		cpu, peakMiB := w.taken(worker)
		u.cpu, u.peakMiB = u.cpu+cpu, max(u.peakMiB, peakMiB)
	}
	return u
}

func (w *world) taken(p *process.Process) (cpu time.Duration, peakMiB float64) {
	proc := must(procfs.NewProc(p.PID()))(w.b)
	return time.Duration(must(proc.Stat())(w.b).CPUTime() * float64(time.Second)), float64(must(proc.NewStatus())(w.b).VmHWM) / (1 << 20)
}

// load returns a function that says how busy the machine has been since, and with what.
func (w *world) load() func() string {
	read := func() (busy, all, workers, apiServer float64) {
		cpu := must(must(procfs.NewDefaultFS())(w.b).Stat())(w.b).CPUTotal
		busy = cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
		server, _ := w.taken(w.APIServer)
		return busy, busy + cpu.Idle + cpu.Iowait, w.usage().cpu.Seconds(), server.Seconds()
	}
	busy0, all0, workers0, apiServer0 := read()
	return func() string {
		busy, all, workers, apiServer := read()
		return fmt.Sprintf("the machine was %.0f%% busy, for %.0f s of CPU: %.0f s in the workers and %.0f s in the API server",
			100*(busy-busy0)/(all-all0), busy-busy0, workers-workers0, apiServer-apiServer0)
	}
}
