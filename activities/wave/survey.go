package wave

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/preflight"
	"github.com/vmferry/vmferry/activities/slots"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

const parallelChecks = 8

type surveyor struct{ checker preflight.Checker }

// surveyedVM is a VM's entry in the result, with what only the survey itself needs to know of it.
type surveyedVM struct {
	activities.SurveyedVM
	standing wavefile.Standing
	// trial is the import as its preflight would begin it. It is nil if the VM could not be read.
	trial *execution.Import
}

// survey finds a wave's VMs and runs the preflight of each, without taking a record or changing anything.
func (s surveyor) survey(ctx context.Context, run *execution.Run, wave api.Wave) (result activities.Surveyed, err error) {
	members := wavefile.Members(wave)
	all, err := s.surveyAll(ctx, run, wave.Source, members, &result)
	if err != nil {
		return result, err
	}
	ids, targets, standings := make([]string, len(all)), make([]string, len(all)), make([]wavefile.Standing, len(all))
	for i, vm := range all {
		if ids[i], targets[i], standings[i] = vm.VM.Source.ID, cmp.Or(members[i].Input.Name, vm.VM.Name), vm.standing; vm.Done != nil {
			result.Imported++
		}
	}
	batch := all
	if wave.Batch > 0 {
		batch = nil
		for _, i := range wavefile.Batch(wave, members, standings) {
			batch = append(batch, all[i])
		}
	}
	result.Problems = wavefile.Clashes(members, ids, targets)
	err = s.surveyQuota(ctx, run, members, batch, &result)
	result.VMs = make([]activities.SurveyedVM, len(batch))
	for i, vm := range batch {
		result.VMs[i] = vm.SurveyedVM
	}
	return result, err
}

func (s surveyor) surveyAll(ctx context.Context, run *execution.Run, source string, members []wavefile.Member, result *activities.Surveyed) ([]surveyedVM, error) {
	vcenter, uuid, err := run.Login(ctx, source)
	if err != nil {
		return nil, err
	}
	estate, err := preflight.ReadEstate(ctx, run, vcenter, uuid)
	if err != nil {
		return nil, err
	}
	places, err := vcenter.PlaceNames(ctx)
	if err != nil {
		return nil, err
	}
	ledger, err := run.Records().Ledger(ctx, uuid)
	if err != nil {
		return nil, err
	}
	result.Samples, result.Limits = ledger.Samples, schedule.Limits{PerHost: run.Source.MaxDisksPerHost, PerDatastore: run.Source.MaxDisksPerDatastore}
	all := make([]surveyedVM, len(members))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelChecks)
	for i, member := range members {
		group.Go(func() error {
			vm := &all[i]
			vm.Member, vm.standing = i, wavefile.Troubled
			var err error
			if vm.VM, err = estate.Resolve(member.Input.VM); err == nil {
				err = s.surveyVM(ctx, run, member.Input, uuid, vm)
			}
			// Names repeat across datacenters, and ids tell people nothing.
			vm.Load.Host, vm.Load.Warm = place(places, vm.Load.Host), member.Input.Warm && vm.Load.ID != ""
			for d := range vm.Load.Disks {
				vm.Load.Disks[d].Datastore = place(places, vm.Load.Disks[d].Datastore)
			}
			if problem := run.Permanent(err, 1); problem != nil {
				vm.Problem = (&api.Error{Code: problem.Code, Message: run.Scrub(problem.Message)}).Brief()
				return nil //nolint:nilerr // it is this VM's problem, and not the survey's
			}
			return err
		})
	}
	return all, group.Wait()
}

func place(names map[string]string, id string) string {
	if names[id] == "" {
		return id
	}
	return names[id] + " (" + id + ")"
}

// surveyVM fills in all that it can before it returns an error.
func (s surveyor) surveyVM(ctx context.Context, run *execution.Run, in api.ImportInput, uuid string, vm *surveyedVM) error {
	// Until its power has been read, it must be taken to need a window.
	vm.Load = schedule.VM{ID: vm.VM.Source.ID, Running: true}
	current, err := run.Records().Get(ctx, vm.VM.Record)
	if err != nil {
		return err
	}
	if current != nil && current.Imported() {
		checked, err := preflight.AlreadyImported(ctx, run.About(current))
		vm.Load, vm.standing, vm.Done = schedule.VM{}, wavefile.Imported, new(api.ImportStatus{ID: current.ID}.Following(checked.Status))
		return err
	}
	trial := run.About(preflight.Draft(in, uuid, vm.VM))
	apply, problem := s.checker.Check(ctx, trial, preflight.AtStart)
	if apply != nil {
		apply(trial.Record)
	} else {
		if trial.Record.VM, err = trial.LiveVM(ctx); err != nil {
			return cmp.Or(problem, err)
		}
		trial.Record.WasRunning = trial.Record.VM.Power == machine.PoweredOn
	}
	vm.Load, vm.trial = slots.Load(trial.Record.VM), trial
	switch {
	case current != nil && current.Holder != nil:
		return trial.RefuseHeld(ctx, current)
	case problem == nil && current == nil:
		vm.standing = wavefile.Fresh
	}
	return problem
}
