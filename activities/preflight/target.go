package preflight

import (
	"context"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// checkTarget names the disks and picks their class, and makes sure that the tenant has room for them under those names.
func checkTarget(ctx context.Context, imp *execution.Import, footprint engine.Footprint, demand readiness.Demand) (api.Target, []string, error) {
	target := imp.Target()
	target.Disks = nil
	for i := range demand.Disks {
		target.Disks = append(target.Disks, naming.Disk(target.Name, i))
	}
	if err := target.CheckNamesFree(ctx); err != nil {
		return api.Target{}, nil, err
	}
	if err := imp.Records().CheckReservation(ctx, imp.Record); err != nil {
		return api.Target{}, nil, err
	}
	classes, err := imp.Cluster().Classes(ctx)
	if err != nil {
		return api.Target{}, nil, err
	}
	class, err := readiness.PickClass(classes, target.StorageClass, footprint.BindsAtOnce)
	if err != nil {
		return api.Target{}, nil, err
	}
	target.StorageClass = class.Name
	allowances, err := imp.Cluster().Allowances(ctx, target.Namespace)
	if err != nil {
		return api.Target{}, nil, err
	}
	demand.Class = target.StorageClass
	findings := readiness.CheckQuota(allowances, demand)
	return target.Target, findings.Warnings, findings.Err()
}
