// Package sender is the user's half of an upload. It sends an appliance's disks
// to the staged volumes that an Upload workflow has made, and tells the workflow how far it is.
package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/disk/appliance"
	"github.com/vmferry/vmferry/internal/disk/pump"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/starter"
)

const (
	parallelDisks = 4
	maxTries      = 4
	pollEvery     = 250 * time.Millisecond
	// patience is how long a disk may go without moving, and how long Temporal may be away.
	patience = 10 * time.Minute
)

// Sender sends the disks of one upload.
type Sender struct {
	Starter *starter.Client
	// TemporalNamespace is the one that Starter was dialled with.
	TemporalNamespace string
	Run               starter.Run
	Kube              *k8sclient.Client
	Proxy             cdi.Access
	Disks             []appliance.Disk
	// Limit may be nil.
	Limit *rate.Limiter
	// Tell is given what the user should know, from any goroutine.
	Tell func(format string, args ...any)

	sent []atomic.Int64
}

// Send waits until the workflow wants bytes, and returns when every disk is full. If the workflow
// never does, it returns when ctx ends. See Damaged for its error.
func (s *Sender) Send(ctx context.Context) error {
	var state api.UploadState
	for len(state.Disks) == 0 {
		// Whoever follows the workflow's status reports why it does not answer.
		if state, _ = s.Starter.UploadState(ctx, s.Run); len(state.Disks) == 0 && timing.Pause(ctx, pollEvery) != nil {
			return ctx.Err()
		}
	}
	s.sent = make([]atomic.Int64, len(s.Disks))
	var beating sync.WaitGroup
	defer beating.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	beating.Go(func() { s.beat(ctx) })

	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(parallelDisks)
	for i, to := range state.Disks {
		place := cdi.Place{Namespace: cmp.Or(to.Namespace, state.Input.Namespace), Name: cmp.Or(to.Claim, cozystack.DiskClaim(to.Name))}
		group.Go(func() error {
			f := &filling{Sender: s, from: s.Disks[i], to: to, place: place, sent: &s.sent[i]}
			if err := f.run(sending); err != nil {
				return fmt.Errorf("%s: %w", s.Disks[i].Label, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return insist(ctx, func() error { return s.Starter.FinishUpload(ctx, s.TemporalNamespace, s.Run) })
}

func (s *Sender) beat(ctx context.Context) {
	for {
		var p api.Progress
		for i, disk := range s.Disks {
			p.Bytes, p.TotalBytes = p.Bytes+s.sent[i].Load(), p.TotalBytes+disk.Bytes
		}
		p.Percent = int(p.Bytes * 100 / p.TotalBytes)
		// A beat that is lost costs nothing, and an upload that has ended shows in its status.
		_ = s.Starter.HeartbeatUpload(ctx, s.TemporalNamespace, s.Run, api.Heartbeat{Progress: &p})
		if timing.Pause(ctx, 2*pollEvery) != nil {
			return
		}
	}
}

// filling is one disk on its way.
type filling struct {
	*Sender
	from  appliance.Disk
	to    api.UploadDisk
	place cdi.Place
	sent  *atomic.Int64
	// moved is when a try last ended. It is zero until this command has made one.
	moved     time.Time
	delivered bool
}

// run decides from what it finds, so it continues wherever an earlier command stopped.
func (f *filling) run(ctx context.Context) error {
	began, failures := time.Now(), 0
	for {
		pending, err := f.step(ctx)
		wait := pollEvery
		switch refusal, _ := errors.AsType[*cdi.ProxyError](err); {
		case pending == "" && err == nil || ctx.Err() != nil || final(err):
			return cmp.Or(ctx.Err(), err)
		case refusal != nil && refusal.Busy:
			pending, wait = "CDI to take it ("+refusal.Reason+")", 2*time.Second
		case err != nil:
			if failures++; failures == maxTries {
				return err
			}
			f.Tell("Try %d of %d at %s failed, and it starts again: %v", failures, maxTries, f.from.Label, err)
			f.moved, wait = time.Now(), time.Duration(failures*failures)*time.Second
		}
		if time.Since(cmp.Or(f.moved, began)) > patience {
			return fmt.Errorf("waited %s for %s", patience, pending)
		}
		if err := timing.Pause(ctx, wait); err != nil {
			return err
		}
	}
}

func (f *filling) step(ctx context.Context) (pending string, err error) {
	disk, err := cdi.ReadDisk(ctx, f.Kube, f.place)
	switch {
	case apierrors.IsForbidden(err):
		return "", api.Errorf(api.CodePermissionDenied,
			"Your kubeconfig may not read DataVolume %s. Uploads go to that namespace first: have the Role vmferry-uploader bound to you there, and run this again.", f.place)
	case err != nil:
		return "", err
	case disk.UID != f.to.UID:
		return "", api.Errorf(api.CodeDisksMissing, "DataVolume %s is not the one that the worker made. Check that the kubeconfig is for the worker's cluster.", f.place)
	case disk.State == cdi.Full && f.to.SHA256 == "":
		return "", api.Errorf(api.CodeDisksMissing, "DataVolume %s was filled by something else. Cancel the upload, and start it again.", f.place)
	case disk.State == cdi.Full:
		if f.sent.Store(f.from.Bytes); f.moved.IsZero() {
			f.Tell("%s is there already.", f.from.Label)
		}
		return "", nil
	case disk.State == cdi.Waiting && !f.delivered:
		if err := f.send(ctx); err != nil {
			return "", err
		}
		f.delivered, f.moved = true, time.Now()
	}
	return cmp.Or(disk.Pending, "CDI to finish DataVolume "+f.place.String()), nil
}

// Damaged is true of an error in what a file holds, and not of the system's failure to read it, which may pass.
func Damaged(err error) bool {
	_, reading := errors.AsType[*pump.ReadError](err)
	_, system := errors.AsType[*fs.PathError](err)
	return reading && !system
}

// final is true of an error that another try would only repeat.
func final(err error) bool {
	_, coded := errors.AsType[*api.Error](err)
	return coded || Damaged(err)
}

var errStalled = fmt.Errorf("no byte moved for %s", patience)

func (f *filling) send(parent context.Context) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	watchdog := time.AfterFunc(patience, func() { stop(errStalled) })
	defer watchdog.Stop()
	f.sent.Store(0)
	proxy, err := f.Proxy.Find(ctx, f.Kube)
	if err != nil {
		return err
	}
	disk, err := f.from.Open()
	if err != nil {
		return err
	}
	options := pump.Options{
		Limit: f.Limit,
		Progress: func(bytes int64) {
			// What follows the last byte, such as CDI converting an image, takes as long as it takes.
			if f.sent.Store(bytes); watchdog.Stop() && bytes < disk.Bytes {
				watchdog.Reset(patience)
			}
		},
		Seal: func(sum string) error {
			f.to.SHA256 = sum
			return insist(ctx, func() error { return f.Starter.VouchForDisk(ctx, f.Run, api.Checksum{Disk: f.to.Name, SHA256: sum}) })
		},
	}
	// A read of a file ends by itself, so there is nothing to interrupt.
	if err := proxy.Upload(ctx, f.place.Namespace, f.place.Name, func(to io.Writer) error { return pump.Send(ctx, to, disk, func() {}, options) }); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// insist outlasts a Temporal that is restarting.
func insist(ctx context.Context, do func() error) error {
	for began := time.Now(); ; {
		if err := do(); err == nil || time.Since(began) > patience || timing.Pause(ctx, pollEvery) != nil {
			return err
		}
	}
}
