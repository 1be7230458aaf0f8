package mover

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/snapshots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/mover"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/rules/passes"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/internal/view/text"
	"github.com/vmferry/vmferry/internal/wave/schedule"
)

// stretch is how long one activity works. The status is then brought up to date, and the next has all its retries again.
const stretch = time.Hour

var errStretchOver = errors.New("the activity has worked long enough")

// pass is one activity's work on a pass. A round is its part with one Pod and one connection to each disk.
type pass struct {
	*execution.Import
	in PassInput
	// room is nil for a pass with no snapshot.
	room  *snapshots.RoomWatch
	pod   pod
	files []string

	// mu guards what follows while a round runs.
	mu      sync.Mutex
	account passes.Copy
	// moved is when a disk last advanced, and unsaved is true if one has since the record was written.
	moved   time.Time
	unsaved bool
	// urgent asks for the record to be written at once.
	urgent chan struct{}
}

func newPass(imp *execution.Import, in PassInput) *pass {
	return &pass{Import: imp, in: in, account: imp.Record.Transfer.Passes.Clone(), moved: time.Now(), urgent: make(chan struct{}, 1)}
}

func coded(err error) *api.Error {
	failure, _ := errors.AsType[*api.Error](err)
	return failure
}

func hasCode(err error, code api.Code) bool { return coded(err) != nil && coded(err).Code == code }

// run makes rounds until the pass is done, or its stretch is over. open finds the disks, and begins the pass if need be.
func (p *pass) run(ctx context.Context, open func(context.Context) error) (done bool, err error) {
	const maxFruitless = 5
	ends, fruitless := time.Now().Add(stretch), 0
	for {
		began := time.Now()
		err := p.round(ctx, open, ends)
		if fruitless++; p.moved.After(began) {
			fruitless = 0
		}
		switch err = p.asOutage(err); {
		case err == nil:
			return true, nil
		case errors.Is(err, errStretchOver):
			return false, nil
		case ctx.Err() != nil, errors.Is(err, errMovedOn), p.Permanent(err, fruitless) != nil:
			return false, err
		case fruitless >= maxFruitless && time.Since(p.moved) > p.patience():
			return false, api.Errorf(api.CodeTransferFailed, "The mover could not read the source's disks: %s. Check the VM's tasks in vCenter, and its host.", text.Terminal(err.Error()))
		}
		p.Report(func(beat *api.Heartbeat) { beat.WaitingFor = p.Scrub("this error to pass: " + err.Error()) })
		if err := timing.Pause(ctx, min(time.Duration(fruitless), 10)*p.Timing.Retry); err != nil {
			return false, err
		}
	}
}

// asOutage takes the code off a fault of the Pod, or of its way to the host, once those have worked. The code would end the import, and delete its copy.
func (p *pass) asOutage(err error) error {
	// A source is stopped only after the Pod has been tried.
	worked := p.account.Begun > 0 || p.room == nil
	if worked && (hasCode(err, api.CodeHostUnreachable) || hasCode(err, api.CodeMoverUnusable)) {
		return errors.New(strings.TrimSuffix(coded(err).Message, "."))
	}
	return err
}

// patience is how long rounds may come to nothing. It is short while the source is off.
func (p *pass) patience() time.Duration {
	if p.room == nil {
		return p.Timing.Step
	}
	return p.Timing.Stall
}

// round saves how far it has come, however it ends.
func (p *pass) round(ctx context.Context, open func(context.Context) error, ends time.Time) (err error) {
	if p.pod, err = startPod(ctx, p.Import); err != nil {
		return err
	}
	defer p.pod.Close()
	if err := open(ctx); err != nil {
		return err
	}
	if err := p.shareBandwidth(ctx, false); err != nil {
		return err
	}
	err = p.work(ctx, ends)
	if err == nil {
		// An open disk keeps a snapshot from being merged, and a source from starting.
		err = p.pod.Release(ctx)
	}
	if failure, told := errors.AsType[*mover.Failure](err); told {
		err = explain(failure)
	}
	if err != nil {
		return errors.Join(err, p.save(ctx), p.replacePodAfter(ctx, err))
	}
	return nil
}

// replacePodAfter is for a Pod that may be at fault: its VM may be on another host by now, or it has seen a later pass than the record knows.
func (p *pass) replacePodAfter(ctx context.Context, err error) error {
	if _, told := errors.AsType[*mover.Failure](err); !told {
		return nil
	}
	if err := p.Refresh(ctx); err != nil || ctx.Err() != nil || !p.isCurrent(p.Record) {
		return err
	}
	return stopPod(ctx, p.Import, p.Timing.Cleanup)
}

// work moves all disks side by side, until none has anything left to do.
func (p *pass) work(ctx context.Context, ends time.Time) error {
	login, err := p.login()
	if err != nil {
		return err
	}
	vcenter, err := p.VCenter(ctx)
	if err != nil {
		return err
	}
	for !p.account.IsDone() {
		group, working := errgroup.WithContext(ctx)
		var disks sync.WaitGroup
		for i := range p.account.Disks {
			job := &diskJob{pass: p, index: i, vcenter: vcenter, base: p.order(i, login), warm: p.Record.Input.Warm && p.Record.WasRunning}
			disks.Add(1)
			group.Go(func() error {
				defer disks.Done()
				return job.run(working)
			})
		}
		finished := make(chan struct{})
		group.Go(func() error {
			disks.Wait()
			close(finished)
			return nil
		})
		group.Go(func() error { return p.oversee(ctx, finished, ends) })
		if err := group.Wait(); err != nil {
			return err
		}
	}
	p.account.Finish()
	return p.save(ctx)
}

// oversee saves the account while the disks move, and ends the round if they stand still or a datastore fills.
// Only it uses the record meanwhile.
func (p *pass) oversee(ctx context.Context, finished <-chan struct{}, ends time.Time) error {
	began := time.Now()
	look := time.NewTicker(5 * p.Timing.Retry)
	defer look.Stop()
	for {
		select {
		case <-finished:
			return nil
		case <-p.urgent:
		case <-look.C:
		}
		p.mu.Lock()
		unsaved, rested := p.unsaved, min(time.Since(p.moved), time.Since(began))
		p.mu.Unlock()
		var err error
		if unsaved {
			err = p.save(ctx)
		}
		if p.room != nil {
			err = errors.Join(err, p.room.CheckDuring(ctx))
		}
		err = errors.Join(err, p.shareBandwidth(ctx, true))
		switch {
		case coded(err) != nil, errors.Is(err, errMovedOn):
			return err // any other is left to the next look
		case rested > p.Timing.Stall:
			return api.Errorf(api.CodeTransferFailed, "No byte of the disks has moved for %s. Check the source's host and datastores, and the storage class.", p.Timing.Stall)
		case time.Now().After(ends):
			return errStretchOver
		}
	}
}

// shareBandwidth gives each mover of the source an equal part of its limit.
func (p *pass) shareBandwidth(ctx context.Context, again bool) error {
	limit, _ := source.ParseBandwidth(p.Source.BandwidthLimit) // logging in has validated the source
	if limit == 0 && again {
		return nil
	}
	if limit > 0 {
		movers, err := p.Tools().Movers(ctx, p.Source.Name)
		if err != nil {
			return err
		}
		limit /= int64(max(movers, 1))
	}
	return p.pod.Limit(ctx, limit)
}

// findDisks notes the file of each of the account's disks, and returns their change ids. fit is false if those are not the disks.
func (p *pass) findDisks(found map[int32]vsphere.TrackedDisk) (changeIDs []string, fit bool) {
	p.files = nil
	for _, copied := range p.account.Disks {
		disk := found[copied.Source.Key]
		if disk.Bytes != copied.Source.Bytes {
			return nil, false
		}
		p.files, changeIDs = append(p.files, disk.File), append(changeIDs, disk.ChangeID)
	}
	leftOut := slices.DeleteFunc(slices.Clone(p.Record.VM.LeftOut), func(d machine.Disk) bool { _, attached := found[d.Key]; return !attached })
	return changeIDs, len(found) == len(changeIDs)+len(leftOut)
}

// save writes the account, unless another attempt has gone further.
func (p *pass) save(ctx context.Context) error {
	p.mu.Lock()
	account := p.account.Clone()
	p.unsaved = false
	p.mu.Unlock()
	var current bool
	err := p.Update(ctx, func(rec *record.Record) {
		if current = p.isCurrent(rec); current {
			rec.NotePasses(account)
		}
	})
	if err == nil && !current {
		return errMovedOn
	}
	if err != nil {
		p.mu.Lock()
		p.unsaved = true
		p.mu.Unlock()
	}
	return err
}

func (p *pass) isCurrent(rec *record.Record) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return rec.Stage == record.Copying && p.account.MayReplace(&rec.Transfer.Passes)
}

// cutoverOverhead allows for the shutdown, the handoff and the start.
const cutoverOverhead = 45 * time.Second

func (p *pass) result(done bool) Passed {
	account := &p.account
	// A refresh just before the cutover copies at most what has changed in one interval.
	lead := max(2*account.TimeToCatchUp(p.Timing.Refresh), p.Timing.Step)
	passed := Passed{Done: done, Proven: done && account.Proven(), Progress: account.Progress(), Proof: account.Proof(), Lead: lead, Notes: account.NotesAfter(p.in.Told), Noted: account.Noted}
	if account.Finished > 0 {
		downtime := account.TimeForLast(2*lead, p.Record.Input.Proof == api.ProofFull) + cutoverOverhead
		if p.Record.Adapting.Mode != "" {
			downtime += schedule.AdaptTime
		}
		passed.Precopy = &api.Precopy{Copies: account.Finished, LastAt: account.LastAt, ExpectedDowntime: api.Duration(downtime.Round(time.Second).String())}
	}
	return passed
}
