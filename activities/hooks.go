package activities

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/hook"
	"github.com/vmferry/vmferry/internal/adapter/webhook"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/k8sclient"
)

// passed is a member of an app's last tier that has been verified, and waits for the app's own hooks.
const passed record.Mark = "pass its checks"

func (a *Activities) hooks() hook.Store { return hook.Store{Kube: a.Kube, Namespace: a.Namespace} }

func (a *Activities) webhooks() webhook.Store {
	return webhook.Store{Kube: a.Kube, Namespace: a.Namespace}
}

// checkHooks refuses a hook or a webhook that would not be there when it is needed.
func (j *job) checkHooks(ctx context.Context) error {
	names := j.rec.Input.Hooks.All()
	if j.rec.App != nil {
		names = append(names, j.rec.App.Hooks.All()...)
	}
	for _, name := range names {
		if err := j.hooks().Check(ctx, name); err != nil {
			return err
		}
	}
	// Once an import is under way, a webhook that has gone must not stop it.
	if j.rec.Timeline != nil {
		return nil
	}
	for _, name := range j.rec.Input.Notify {
		if _, err := j.webhooks().Get(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// HooksInput is the argument of RunHooks.
type HooksInput struct {
	Ref
	Point api.HookPoint `json:"point"`
	// Try tells the import's tries at a cutover apart.
	Try int `json:"turn,omitempty"`
	// OfApp runs the app's hooks in place of the VM's. Every member asks for them, and all get the same Jobs.
	OfApp bool `json:"ofApp,omitempty"`
}

// RunHooks runs the hooks of one point in turn, and stops at the first that fails. Its result is
// a failure that is not the hooks' own, which a retry policy must not hide.
func (a *Activities) RunHooks(ctx context.Context, in HooksInput) (*api.Error, error) {
	return onRecord(ctx, a, in.Ref, eitherWay, func(j *job) (*api.Error, error) {
		if in.Point != api.HookAfterRollback && j.rec.GoingBack {
			return errGoingBack, nil
		}
		// A hook that has failed may be tried for hours, in which someone may start the source.
		if in.Point == api.HookAfterStart {
			if _, power, err := j.power(ctx); err == nil && power == machine.PoweredOn {
				return errSourceOn, nil
			}
		}
		return nil, j.runHooks(ctx, in)
	})
}

func (j *job) runHooks(ctx context.Context, in HooksInput) error {
	run, names := hook.Run{Point: in.Point, Owner: j.rec.Key, Try: in.Try}, j.rec.Input.Hooks.At(in.Point)
	if in.OfApp {
		run.Owner, run.Try, names = j.rec.App.Record, 0, j.rec.App.Hooks.At(in.Point)
	}
	if due, err := j.hooksDue(ctx, in, run.Owner); !due {
		return err
	}
	if in.OfApp {
		if live, err := j.appIsLive(ctx, in.Point); !live {
			return err
		}
	}
	told, err := j.tellHook(ctx, in)
	if err != nil {
		return err
	}
	for _, run.Hook = range names {
		if err := j.runHook(ctx, run, told); err != nil {
			return err
		}
	}
	return nil
}

// appIsLive is false for an app whose sources were all off, and after the start for one whose targets all stay halted.
func (j *job) appIsLive(ctx context.Context, point api.HookPoint) (bool, error) {
	live := func(rec *record.Record) bool {
		return rec.WasRunning && (point != api.HookAfterStart || rec.StartsTarget())
	}
	if live(j.rec) {
		return true, nil
	}
	app, err := j.records().App(ctx, j.rec.App.Record)
	if err != nil {
		return false, err
	}
	records, err := j.memberRecords(ctx, app)
	return slices.ContainsFunc(records, live), err
}

// hooksDue waits for what must come before a point, and reports whether this import is then to run its hooks.
func (j *job) hooksDue(ctx context.Context, in HooksInput, owner string) (due bool, err error) {
	switch {
	case in.Point == api.HookAfterRollback:
		// A hook that was cut short must not go on beside the one that undoes it.
		err = j.wait(ctx, deadline{limit: j.Timing.Cleanup, code: api.CodeHookFailed, advice: "The afterRollback hooks were not run."},
			func() (string, error) { return j.hooks().Stop(ctx, owner) })
		return err == nil && (in.OfApp || j.wentOut()), err
	case in.Point == api.HookAfterStart && in.OfApp:
		return j.awaitLastTier(ctx)
	}
	return true, nil
}

// wentOut reports whether there is anything for an afterRollback hook to undo.
func (j *job) wentOut() bool {
	return j.rec.Shutdown != nil && j.rec.WasRunning || slices.ContainsFunc(j.rec.Timeline, func(e record.Event) bool { return strings.HasPrefix(e.What, string(api.HookBeforeShutdown)) })
}

// awaitLastTier lets the last tier run the app's afterStart hooks, when all of it is verified. The
// earlier tiers wait for that tier in any case, so a failure there holds or rolls back the whole app.
func (j *job) awaitLastTier(ctx context.Context) (last bool, err error) {
	app, err := j.changeApp(ctx, func(_ *record.App, member *record.Member) { member.Reach(passed) })
	if err != nil || slices.ContainsFunc(app.Members, func(m *record.Member) bool { return m.Tier > j.rec.App.Tier }) {
		return false, err
	}
	err = j.waitForApp(ctx, deadline{}, func(app *record.App) (string, error) { return pendingMembers(app, passed, nil), j.followApp(ctx, app) })
	return err == nil, err
}

func (j *job) tellHook(ctx context.Context, in HooksInput) ([]hook.Variable, error) {
	rec := j.rec
	pairs := []string{"HOOK_POINT", string(in.Point), "SOURCE", rec.Input.Source, "WAVE", rec.Wave, "APP", rec.Status().App}
	if in.OfApp {
		app, err := j.records().App(ctx, rec.App.Record)
		if err != nil {
			return nil, err
		}
		var vms []string
		for _, member := range slices.SortedStableFunc(slices.Values(app.Members), func(a, b *record.Member) int { return a.Tier - b.Tier }) {
			vms = append(vms, member.VM)
		}
		pairs = append(pairs, "APP_VMS", strings.Join(vms, "\n"))
	} else {
		pairs = append(pairs, "IMPORT_ID", rec.ID, "VM_ID", rec.VM.ID, "VM_NAME", rec.VM.Name, "VM_PATH", rec.VM.Path, "TARGET_NAMESPACE", rec.Target.Namespace, "TARGET_NAME", rec.Target.Name)
	}
	if in.Point == api.HookAfterStart && !in.OfApp {
		guest, err := j.target().Guest(ctx)
		if err != nil {
			return nil, err
		}
		pairs = append(pairs, "TARGET_ADDRESSES", strings.Join(guest.Addresses, " "))
	}
	var told []hook.Variable
	for pair := range slices.Chunk(pairs, 2) {
		told = append(told, hook.Variable{Name: "VMFERRY_" + pair[0], Value: pair[1]})
	}
	return told, nil
}

func (j *job) runHook(ctx context.Context, run hook.Run, told []hook.Variable) error {
	// Noted first: going back reads from this that there may be something to undo.
	if err := j.noteHook(ctx, run, "started"); err != nil {
		return err
	}
	if err := j.hooks().Start(ctx, run, told); err != nil {
		return err
	}
	var problem string
	if err := j.wait(ctx, deadline{watches: []k8sclient.Watch{j.hooks().Watch(run)}}, func() (pending string, err error) {
		var ended bool
		if ended, problem, err = j.hooks().Outcome(ctx, run, j.Timing.Step); !ended {
			pending = "hook " + run.Hook
		}
		return pending, err
	}); err != nil {
		return err
	}
	if problem == "" {
		return j.noteHook(ctx, run, "succeeded")
	}
	if err := j.noteHook(ctx, run, "failed"); err != nil {
		return err
	}
	advice := ""
	if run.Point == api.HookAfterStart {
		advice = " Deleting that Job runs the hook again."
	}
	return api.Errorf(api.CodeHookFailed, "Hook %q (%s) failed: %s. See `kubectl -n %s logs job/%s`.%s", run.Hook, run.Point, problem, j.Namespace, run.Job(), advice)
}

// noteHook adds nothing when a retry finds what is noted already.
func (j *job) noteHook(ctx context.Context, run hook.Run, did string) error {
	event := record.Event{What: fmt.Sprintf("%s hook %s %s", run.Point, run.Hook, did), Reason: "Job " + run.Job()}
	return j.update(ctx, func(rec *record.Record) {
		if !slices.ContainsFunc(rec.Timeline, func(e record.Event) bool { return e.What == event.What && e.Reason == event.Reason }) {
			rec.Log(event.What, api.Decision{Reason: event.Reason})
		}
	})
}

// DeliveryInput is the argument of Deliver.
type DeliveryInput struct {
	Webhook string    `json:"webhook"`
	Event   api.Event `json:"event"`
}

// Deliver sends an event to one webhook.
func (a *Activities) Deliver(ctx context.Context, in DeliveryInput) error {
	_, err := execute(ctx, a, Ref{}, func(j *job) (none struct{}, err error) {
		receiver, err := a.webhooks().Get(ctx, in.Webhook)
		if err != nil {
			return none, err
		}
		return none, receiver.Send(ctx, j.holder.WorkflowID, in.Event)
	})
	return err
}
