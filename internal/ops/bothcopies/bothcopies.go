// Package bothcopies finds imported VMs whose source and target both run. It only reads.
package bothcopies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Candidate is a VM that has two copies. It is small, since a worker keeps one for each record.
type Candidate struct{ Record, Source, VCenterUUID, VM string }

// CandidateOf returns the zero Candidate for a VM that has only one copy that could run. A rollback leaves two.
func CandidateOf(r *record.Record) Candidate {
	if !r.Committed() || r.Transfer.IsUpload() || r.Retirement.Destroyed() {
		return Candidate{}
	}
	return Candidate{Record: r.Name(), Source: r.Input.Source, VCenterUUID: r.VCenterUUID, VM: r.VM.ID}
}

// Pair is a source that is on, and the copies of it that run in the cluster.
type Pair struct {
	Record  *record.Record
	Targets []string
}

// Find asks each vCenter once, and the cluster only about the VMs whose sources are on. It returns what it has
// found even if it could not look everywhere. A source that has been removed is left out.
func Find(ctx context.Context, worker *execution.Worker, candidates []Candidate) (pairs []Pair, err error) {
	bySource := map[string][]Candidate{}
	for _, c := range candidates {
		if c != (Candidate{}) {
			bySource[c.Source] = append(bySource[c.Source], c)
		}
	}
	var faults []error
	for _, name := range slices.Sorted(maps.Keys(bySource)) {
		run := &execution.Run{Worker: worker}
		found, err := findInSource(ctx, run, name, bySource[name])
		pairs = append(pairs, found...)
		if coded, ok := errors.AsType[*api.Error](err); err != nil && (!ok || coded.Code != api.CodeSourceNotFound) {
			faults = append(faults, fmt.Errorf("source %s: %s", name, run.Scrub(err.Error())))
		}
	}
	slices.SortFunc(pairs, func(a, b Pair) int { return cmp.Compare(a.Record.ID, b.Record.ID) })
	return pairs, errors.Join(faults...)
}

func findInSource(ctx context.Context, run *execution.Run, name string, candidates []Candidate) (pairs []Pair, fault error) {
	vcenter, uuid, err := run.Login(ctx, name)
	if err != nil {
		return nil, err
	}
	running, err := vcenter.Running(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range candidates {
		if c.VCenterUUID != uuid || !running[c.VM] {
			continue
		}
		pair, err := examine(ctx, run, c)
		if fault = cmp.Or(fault, err); pair.Targets != nil {
			pairs = append(pairs, pair)
		}
	}
	return pairs, fault
}

// examine has no Targets unless the source is still on once they have been seen to run.
func examine(ctx context.Context, run *execution.Run, c Candidate) (Pair, error) {
	rec, err := run.Records().Get(ctx, c.Record)
	if rec == nil {
		return Pair{}, err
	}
	var volumes []cozystack.Volume
	for _, volume := range rec.Volumes {
		volumes = append(volumes, cozystack.Volume(volume))
	}
	imp, pair := run.On(rec), Pair{Record: rec}
	users, err := imp.Target().Users(ctx, volumes)
	for _, user := range users {
		// While the target is the active copy, what has its name may have been restored from its backup.
		if user.Runs && (user.OnCopy() || user.Ours || user.Namesake && rec.Active == api.SideTarget) {
			pair.Targets = append(pair.Targets, user.String())
		}
	}
	if pair.Targets == nil {
		return Pair{}, err
	}
	if _, power, err := imp.Power(ctx); power != machine.PoweredOn {
		return Pair{}, err
	}
	return pair, nil
}
