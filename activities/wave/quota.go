package wave

import (
	"context"
	"slices"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/readiness"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

// surveyQuota counts each quota for the wave as a whole, and makes what is left of it a limit on the copies in flight.
func surveyQuota(ctx context.Context, run *execution.Run, members []wavefile.Member, batch []surveyedVM, result *activities.Surveyed) error {
	// A VM that is too large by itself fails by itself, and so must not stop the others. One that
	// another import holds has its share in the quota's use already.
	var counted []*surveyedVM
	var namespaces []string
	for i := range batch {
		vm := &batch[i]
		if vm.Load.ID != "" && (vm.Problem == nil || !slices.Contains([]api.Code{api.CodeQuotaExceeded, api.CodeNamespaceNotAllowed, api.CodeImportInProgress}, vm.Problem.Code)) {
			counted, namespaces = append(counted, vm), append(namespaces, members[vm.Member].Input.Namespace)
		}
	}
	slices.Sort(namespaces)
	for _, namespace := range slices.Compact(namespaces) {
		allowances, err := run.Cluster().Allowances(ctx, namespace)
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
