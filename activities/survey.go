package activities

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

const parallelChecks = 8

// Surveyed is a wave as vCenter and the cluster have it.
type Surveyed struct {
	// VMs are the wave's, or those of its next batch.
	VMs []SurveyedVM `json:"vms"`
	// Imported counts the wave's VMs that are imported already, in this batch or not.
	Imported int `json:"imported,omitempty"`
	// Problems stop the wave as a whole.
	Problems []api.Problem    `json:"problems,omitempty"`
	Limits   schedule.Limits  `json:"limits"`
	Samples  schedule.Samples `json:"samples,omitempty"`
}

// SurveyedVM is one VM of a wave.
type SurveyedVM struct {
	// Member is its place in wavefile.Members.
	Member int `json:"member"`
	// VM has no id if it was not found.
	VM Resolved `json:"vm"`
	// Load has no id unless the VM is still to be imported.
	Load schedule.VM `json:"load,omitzero"`
	// Done is set if it is imported already.
	Done *api.ImportStatus `json:"done,omitempty"`
	// Problem is what its preflight would say now.
	Problem *api.Error `json:"problem,omitempty"`

	standing wavefile.Standing
	demand   readiness.Demand
}

// Survey finds a wave's VMs and runs the preflight of each, without taking a record or changing anything.
func (a *Activities) Survey(ctx context.Context, wave api.Wave) (Surveyed, error) {
	return execute(ctx, a, Ref{}, func(j *job) (result Surveyed, err error) {
		members := wavefile.Members(wave)
		all, err := j.surveyAll(ctx, wave.Source, members, &result)
		if err != nil {
			return result, err
		}
		ids, targets, standings := make([]string, len(all)), make([]string, len(all)), make([]wavefile.Standing, len(all))
		for i, vm := range all {
			if ids[i], targets[i], standings[i] = vm.VM.Source.ID, cmp.Or(members[i].Input.Name, vm.VM.Name), vm.standing; vm.Done != nil {
				result.Imported++
			}
		}
		if result.VMs = all; wave.Batch > 0 {
			result.VMs = []SurveyedVM{}
			for _, i := range wavefile.Batch(wave, members, standings) {
				result.VMs = append(result.VMs, all[i])
			}
		}
		result.Problems = wavefile.Clashes(members, ids, targets)
		return result, j.surveyQuota(ctx, members, &result)
	})
}

func (j *job) surveyAll(ctx context.Context, source string, members []wavefile.Member, result *Surveyed) ([]SurveyedVM, error) {
	vcenter, uuid, err := j.login(ctx, source)
	if err != nil {
		return nil, err
	}
	estate, err := j.estate(ctx, vcenter, uuid)
	if err != nil {
		return nil, err
	}
	places, err := vcenter.PlaceNames(ctx)
	if err != nil {
		return nil, err
	}
	ledger, err := j.records().Ledger(ctx, uuid)
	if err != nil {
		return nil, err
	}
	result.Samples, result.Limits = ledger.Samples, schedule.Limits{PerHost: j.source.MaxDisksPerHost, PerDatastore: j.source.MaxDisksPerDatastore}
	names, all := naming.Targets(estate.vms), make([]SurveyedVM, len(members))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelChecks)
	for i, member := range members {
		group.Go(func() error {
			vm := &all[i]
			vm.Member, vm.standing = i, wavefile.Troubled
			entry, err := estate.find(member.Input.VM)
			if err == nil {
				vm.VM = resolved(source, uuid, entry, names)
				err = j.surveyVM(ctx, member.Input, uuid, vm)
			}
			// Names repeat across datacenters, and ids tell people nothing.
			vm.Load.Host, vm.Load.Warm = place(places, vm.Load.Host), member.Input.Warm && vm.Load.ID != ""
			for d := range vm.Load.Disks {
				vm.Load.Disks[d].Datastore = place(places, vm.Load.Disks[d].Datastore)
			}
			if problem := j.permanent(err, 1); problem != nil {
				vm.Problem = (&api.Error{Code: problem.Code, Message: j.scrub(problem.Message)}).Brief()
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
func (j *job) surveyVM(ctx context.Context, in api.ImportInput, uuid string, vm *SurveyedVM) error {
	// Until its power has been read, it must be taken to need a window.
	vm.Load = schedule.VM{ID: vm.VM.Source.ID, Running: true}
	current, err := j.records().Get(ctx, vm.VM.Record)
	if err != nil {
		return err
	}
	if current != nil && current.Imported() {
		checked, err := j.about(nil).alreadyImported(ctx, current)
		vm.Load, vm.standing, vm.Done = schedule.VM{}, wavefile.Imported, new(api.ImportStatus{ID: current.ID}.Following(checked.Status))
		return err
	}
	trial := j.about(draft(in, uuid, vm.VM))
	apply, problem := trial.check(ctx, false)
	if apply != nil {
		apply(trial.rec)
	} else if trial.rec.VM, err = trial.liveVM(ctx); err != nil {
		return cmp.Or(problem, err)
	}
	vm.Load = load(trial.rec.VM)
	vm.demand = readiness.Demand{Class: cmp.Or(trial.rec.Target.StorageClass, in.StorageClass), Disks: trial.rec.VM.Disks}
	if vm.Load.Running && !in.NoStart {
		vm.demand.MemoryMiB = cmp.Or(trial.rec.Hardware.MemoryMiB, trial.rec.VM.MemoryMiB)
	}
	switch {
	case current != nil && current.Holder != nil:
		return trial.refuseHeld(ctx, current)
	case problem == nil && current == nil:
		vm.standing = wavefile.Fresh
	}
	return problem
}

// surveyQuota counts each quota for the wave as a whole, and makes what is left of it a limit on the copies in flight.
func (j *job) surveyQuota(ctx context.Context, members []wavefile.Member, result *Surveyed) error {
	// A VM that is too large by itself fails by itself, and so must not stop the others. One that
	// another import holds has its share in the quota's use already.
	var counted []*SurveyedVM
	var namespaces []string
	for i := range result.VMs {
		vm := &result.VMs[i]
		if vm.Load.ID != "" && (vm.Problem == nil || !slices.Contains([]api.Code{api.CodeQuotaExceeded, api.CodeNamespaceNotAllowed, api.CodeImportInProgress}, vm.Problem.Code)) {
			counted, namespaces = append(counted, vm), append(namespaces, members[vm.Member].Input.Namespace)
		}
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		allowances, err := j.cluster().Allowances(ctx, namespace)
		if err != nil {
			return err
		}
		for _, allowance := range allowances {
			resource := schedule.Resource{Kind: schedule.Quota, Name: namespace + "/" + allowance.Quota + " " + allowance.Resource}
			var shares []readiness.Share
			app := ""
			for _, vm := range counted {
				member, share := members[vm.Member], readiness.ShareOf(allowance, vm.demand)
				if member.Input.Namespace != namespace || share.Kept == 0 {
					continue
				}
				if member.App == "" || member.App != app {
					shares, app = append(shares, readiness.Share{}), member.App
				}
				shares[len(shares)-1].Kept += share.Kept
				if shares[len(shares)-1].Scratch += share.Scratch; share.Scratch > 0 {
					vm.Load.Scratch = append(vm.Load.Scratch, schedule.Use{Resource: resource, Amount: share.Scratch})
				}
			}
			if room, refusal := readiness.CheckWaveQuota(namespace, allowance, shares); refusal != nil {
				result.Problems = append(result.Problems, api.Problem{Code: refusal.Code, Message: refusal.Message})
			} else if shares != nil {
				result.Limits.Quotas = append(result.Limits.Quotas, schedule.Use{Resource: resource, Amount: room})
			}
		}
	}
	return nil
}
