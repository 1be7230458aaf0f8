package direct

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/time/rate"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/disk/pump"
	"github.com/vmferry/vmferry/internal/engine/receive"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// sending is one disk on its way from an export to its staged volume.
type sending struct {
	*copier
	export  *vsphere.Export
	proxy   *cdi.Proxy
	index   int
	from    machine.Disk
	to      receive.Disk
	in, out *rate.Limiter
	// watchdog ends a disk on which nothing moves.
	watchdog *time.Timer
	// version is that of the VM when its export began.
	version string
	// sharesLease is true if other disks come from the same export.
	sharesLease bool
}

var errStalled = errors.New("stalled")

func (s *sending) run(parent context.Context) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	s.watchdog = time.AfterFunc(s.Timing.Stall, func() { stop(errStalled) })
	defer s.watchdog.Stop()
	err := s.stream(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (s *sending) stream(ctx context.Context) error {
	downloading, interrupt := context.WithCancel(ctx)
	defer interrupt()
	image, err := s.export.Open(downloading, s.from.Key)
	if err != nil {
		return &pump.ReadError{Err: err}
	}
	defer func() { _ = image.Close() }()
	disk, err := pump.FromStream(watched{pump.LimitReader(downloading, image, s.in), s}, s.from.Bytes)
	if err != nil {
		return err
	}
	return s.proxy.Upload(ctx, s.to.Namespace, s.to.Name, func(to io.Writer) error {
		return pump.Send(ctx, to, disk, interrupt, pump.Options{
			Limit: s.out, Seal: func(sum string) error { return s.seal(ctx, sum) },
			Progress: func(bytes int64) {
				s.watchdog.Reset(s.Timing.Stall)
				s.export.Percent.Store(int32(s.count(s.index, bytes)))
			},
		})
	})
}

type watched struct {
	io.Reader
	by *sending
}

func (w watched) Read(p []byte) (int, error) {
	w.by.watchdog.Reset(w.by.Timing.Stall)
	return w.Reader.Read(p)
}

// seal outlasts a fault of the API server, since giving up would cost the whole disk.
func (s *sending) seal(ctx context.Context, sum string) error {
	// CDI answers only when it has converted an image that was passed through.
	s.watchdog.Reset(s.Timing.StallAfter(s.from.Bytes, 100))
	s.sealing.Lock()
	defer s.sealing.Unlock()
	return s.Wait(ctx, execution.Deadline{Limit: s.Timing.Stall, Code: api.CodeTransferFailed, Advice: "Check the cluster's API server.", Every: s.Timing.Retry}, func() (string, error) {
		var sealed bool
		err := s.Update(ctx, func(rec *record.Record) { sealed = rec.Transfer.SealOf(s.version, s.to.Target, sum, rec.Target.Disks) })
		if err == nil && !sealed {
			return "", api.Errorf(api.CodeTransferFailed, "The source was changed while its disk was on the way to DataVolume %s.", s.to.Place)
		}
		return "", err
	})
}

// explain gives every failure a code, but those that the next round may well be spared:
// a volume that took nothing, and a disk that came empty from a shared lease.
func (s *sending) explain(err error) error {
	if coded, ok := errors.AsType[*api.Error](err); ok {
		return coded
	}
	if refusal, ok := errors.AsType[*cdi.ProxyError](err); err == nil || ok && refusal.Busy {
		return err
	}
	if s.sharesLease && errors.Is(err, vsphere.ErrEmpty) {
		return vsphere.ErrEmpty
	}
	if errors.Is(err, errStalled) {
		return api.Errorf(api.CodeTransferStalled,
			"No byte of disk %q moved for %s. Check the network to the ESXi host and to CDI's upload proxy. For a large, empty, thick disk, raise the worker's stall deadline.",
			s.from.Label, s.Timing.Stall)
	}
	if _, ok := errors.AsType[*pump.ReadError](err); ok {
		return api.Errorf(api.CodeTransferFailed, "Disk %q could not be read from the ESXi host: %v. Check the network to the host, and the VM's tasks in vCenter.", s.from.Label, err)
	}
	return api.Errorf(api.CodeTransferFailed, "Disk %q could not be sent: %v. Check that CDI runs, and the network to its upload proxy.", s.from.Label, err)
}
