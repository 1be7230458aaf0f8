package quota

import (
	"context"
	"slices"

	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// Room returns what is left of a namespace's quotas, with what imports hold of it.
func Room(ctx context.Context, run *execution.Run, namespace string) ([]readiness.Allowance, error) {
	place, limited, err := placeIn(ctx, run, namespace)
	if !limited {
		return nil, err
	}
	ledger, err := run.Records().QuotaLedger(ctx)
	if err != nil {
		return nil, err
	}
	others := rivalsOf(place, ledger)
	if others, err = lookCloser(ctx, run, others, ledger); err != nil {
		return nil, err
	}
	return roomBeside(ctx, run, namespace, others)
}

// placeIn returns a hold with only its namespace and pool. limited is false on an error, and where there is no quota.
func placeIn(ctx context.Context, run *execution.Run, namespace string) (place record.QuotaHold, limited bool, err error) {
	place.Namespace = namespace
	allowances, err := run.Cluster().Allowances(ctx, namespace)
	if slices.ContainsFunc(allowances, func(a readiness.Allowance) bool { return a.Quota == cozystack.PoolQuota }) {
		place.Pool, err = run.Cluster().Pool(ctx, namespace)
	}
	return place, len(allowances) > 0 && err == nil, err
}

// rival is another import's hold on the same quotas, and how much of it the quotas have counted.
type rival struct {
	record.QuotaHold
	placed readiness.Placed
}

func rivalsOf(own record.QuotaHold, ledger *record.QuotaLedger) (others []rival) {
	for _, h := range ledger.Holds {
		if h.Import != own.Import && (h.Namespace == own.Namespace || own.Pool != "" && h.Pool == own.Pool) {
			others = append(others, rival{QuotaHold: h})
		}
	}
	return others
}

// fit reads the quotas last, so that whatever has left a hold since the ledger was read is in their use.
// It first counts the others' holds in full, which takes few reads and is most often enough.
func fit(ctx context.Context, imp *execution.Import, own record.QuotaHold, ledger *record.QuotaLedger) error {
	placed, err := imp.Target().Placed(ctx)
	if err != nil {
		return err
	}
	check := func(others []rival) error {
		allowances, err := roomBeside(ctx, imp.Run, own.Namespace, others)
		if err != nil {
			return err
		}
		return readiness.CheckQuota(own.Namespace, allowances, own.Demand, placed)
	}
	others := rivalsOf(own, ledger)
	if err := check(others); err == nil || len(others) == 0 {
		return err
	}
	if others, err = lookCloser(ctx, imp.Run, others, ledger); err != nil {
		return err
	}
	return check(others)
}

// lookCloser finds how far each import has come. It leaves out, and drops from the ledger, those that have turned back, ended or died.
func lookCloser(ctx context.Context, run *execution.Run, others []rival, ledger *record.QuotaLedger) (live []rival, err error) {
	for _, other := range others {
		rec, err := run.Records().Get(ctx, other.Record)
		if err != nil {
			return nil, err
		}
		gone := rec == nil || rec.Key != other.Import || rec.Holder == nil || rec.GoingBack
		if !gone {
			if gone, err = run.Abandoned(ctx, rec.Holder); err != nil {
				return nil, err
			}
		}
		if gone {
			ledger.Drop(other.Import)
			continue
		}
		if other.placed, err = run.About(rec).Target().Placed(ctx); err != nil {
			return nil, err
		}
		live = append(live, other)
	}
	return live, nil
}

func roomBeside(ctx context.Context, run *execution.Run, namespace string, others []rival) ([]readiness.Allowance, error) {
	allowances, err := run.Cluster().Allowances(ctx, namespace)
	for _, other := range others {
		toCome := other.Demand.Beyond(other.placed)
		for i := range allowances {
			if other.Namespace == namespace || allowances[i].Quota == cozystack.PoolQuota {
				allowances[i].Hold(other.ID, toCome)
			}
		}
	}
	return allowances, err
}
