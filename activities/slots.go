package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/k8sclient"
)

// maxRequests keeps a ledger well within a ConfigMap's size. Imports beyond it wait for a place in the queue.
const maxRequests = 1000

var workerStarted = time.Now()

// SlotsInput is the argument of the activities that take slots.
type SlotsInput struct {
	Ref
	// Number counts the import's requests.
	Number int `json:"turn"`
	// Round, if set, joins the request to those that the app's other members make in that round.
	Round int `json:"round,omitempty"`
	// Patience ends WaitForSlots without them. The request keeps its place.
	Patience time.Duration `json:"patience,omitempty"`
}

// Slots is how a request stands.
type Slots struct {
	// Pending is empty once the slots are in hand.
	Pending string `json:"pending,omitempty"`
	// Largest is the size of the VM's largest disk.
	Largest int64 `json:"largest,omitempty"`
	// Downtime is what a cutover of this VM alone is expected to take.
	Downtime time.Duration `json:"downtime,omitempty"`
}

func load(vm machine.VM) schedule.VM {
	load := schedule.VM{ID: vm.ID, Host: vm.Host, Running: vm.Power == machine.PoweredOn}
	for _, disk := range vm.Disks {
		load.Disks = append(load.Disks, schedule.Disk{Datastore: disk.Datastore, Bytes: disk.Bytes})
	}
	return load
}

// ClaimSlots asks for a slot for each disk, on the VM's host and on its datastore, and does not wait.
func (a *Activities) ClaimSlots(ctx context.Context, in SlotsInput) (Slots, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (Slots, error) { return j.requestSlots(ctx, in) })
}

// requestSlots reads the VM and the limits afresh: DRS moves VMs, and people raise limits in the night.
func (j *job) requestSlots(ctx context.Context, in SlotsInput) (Slots, error) {
	live, err := j.liveVM(ctx)
	if err != nil {
		return Slots{}, err
	}
	want := schedule.SlotRequest{Import: j.rec.Key, Slots: load(live).Slots(), PerHost: j.source.MaxDisksPerHost, PerDatastore: j.source.MaxDisksPerDatastore}
	if in.Round > 0 {
		want.Together, want.Size = fmt.Sprint(j.rec.App.Record, "/", in.Round), j.rec.App.Size
	}
	ledger, err := j.records().SwapLedger(ctx, j.rec.VCenterUUID, func(l *record.Ledger) {
		l.Drop(func(c *record.SlotRequest) bool { return c.Import == want.Import && c.Number < in.Number })
		switch request := l.RequestOf(want.Import); {
		case request == nil && (len(l.Requests) < maxRequests || in.Round > 0):
			l.Requests = append(l.Requests, &record.SlotRequest{SlotRequest: want, Holder: j.holder, Number: in.Number})
		// An app's slots were granted together, and one member cannot queue again alone.
		case request != nil && request.Number == in.Number && (!request.Granted || in.Round == 0 && !slices.Equal(request.Slots, want.Slots)):
			request.SlotRequest = want
		}
	})
	if err != nil {
		return Slots{}, err
	}
	vm := load(live)
	vm.Warm = j.rec.Input.Warm
	expected := schedule.New([]schedule.Group{{Tiers: [][]schedule.VM{{vm}}}}, schedule.Settings{DiskRate: ledger.Samples.Rate()}).Estimate(0)
	return Slots{Pending: j.slotsPending(ctx, ledger), Largest: vm.Largest(), Downtime: expected.Downtime}, nil
}

func (j *job) slotsPending(ctx context.Context, ledger *record.Ledger) string {
	request := ledger.RequestOf(j.rec.Key)
	switch {
	case request == nil:
		return "a place in the queue for slots"
	case request.Granted:
		return ""
	case request.Lacking.Name == "":
		return "the other VMs of its app to be ready"
	}
	var names map[string]string
	if vcenter, err := j.vcenter(ctx); err == nil {
		names, _ = vcenter.PlaceNames(ctx) // the id will do
	}
	return fmt.Sprintf("free slots on %s %s", request.Lacking.Kind, cmp.Or(names[request.Lacking.Name], request.Lacking.Name))
}

// WaitForSlots waits until a request is granted. Meanwhile it takes back the slots of imports that have died.
func (a *Activities) WaitForSlots(ctx context.Context, in SlotsInput) (Slots, error) {
	return onRecord(ctx, a, in.Ref, forward, func(j *job) (slots Slots, err error) {
		began, looked := time.Now(), time.Time{}
		err = j.wait(ctx, deadline{watches: []k8sclient.Watch{a.records().WatchLedger(j.rec.VCenterUUID)}}, func() (string, error) {
			ledger, err := a.records().Ledger(ctx, j.rec.VCenterUUID)
			if err != nil {
				return "", err
			}
			request := ledger.RequestOf(j.rec.Key)
			// Those far back in the queue look seldom. If all ahead of them are dead, they still do.
			ahead := slices.DeleteFunc(slices.Clone(ledger.Requests[:slices.Index(append(ledger.Requests, nil), request)]), func(c *record.SlotRequest) bool { return c.Granted })
			due := time.Since(looked) > a.Timing.Heartbeat*time.Duration(1+len(ahead))
			if due && time.Since(began) > a.Timing.Retry*time.Duration(len(ahead)) {
				if err := j.rerequestSlots(ctx, ledger); err != nil {
					return "", err
				}
				looked = time.Now()
			} else if slots.Pending != "" && (request == nil || !request.Granted) {
				return in.keepWaiting(slots, began), nil
			}
			if slots, err = j.requestSlots(ctx, in); err != nil {
				return "", err
			}
			return in.keepWaiting(slots, began), nil
		})
		return slots, err
	})
}

func (in SlotsInput) keepWaiting(slots Slots, began time.Time) string {
	if in.Patience > 0 && time.Since(began) > in.Patience {
		return ""
	}
	return slots.Pending
}

func (j *job) rerequestSlots(ctx context.Context, ledger *record.Ledger) error {
	var dead []record.Holder
	for _, request := range ledger.Requests {
		if gone, err := j.abandoned(ctx, &request.Holder); err != nil {
			return err
		} else if gone {
			dead = append(dead, request.Holder)
		}
	}
	if dead == nil {
		return nil
	}
	_, err := j.records().SwapLedger(ctx, j.rec.VCenterUUID, func(l *record.Ledger) {
		l.Drop(func(c *record.SlotRequest) bool { return slices.Contains(dead, c.Holder) })
	})
	return err
}

// ReleaseInput is the argument of ReleaseSlots.
type ReleaseInput struct {
	Ref
	Number int `json:"turn"`
	// Sample is the copy that was made with the slots, if it was a whole one.
	Sample schedule.Sample `json:"sample,omitzero"`
}

// ReleaseSlots gives up a request, granted or not.
func (a *Activities) ReleaseSlots(ctx context.Context, in ReleaseInput) error {
	// A copy that is older than this worker may have ended long before any worker noticed.
	if in.Sample.Seconds > time.Since(workerStarted).Seconds() {
		in.Sample = schedule.Sample{}
	}
	return act(ctx, a, in.Ref, eitherWay, func(j *job) error { return j.releaseSlots(ctx, in.Number, in.Sample) })
}

func (j *job) releaseSlots(ctx context.Context, turn int, sample schedule.Sample) error {
	_, err := j.records().SwapLedger(ctx, j.rec.VCenterUUID, func(l *record.Ledger) {
		l.Drop(func(c *record.SlotRequest) bool { return c.Import == j.rec.Key && c.Number <= turn })
		l.Samples = l.Samples.With(sample)
	})
	return err
}
