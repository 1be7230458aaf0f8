package record

import (
	"context"
	"slices"

	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// QuotaLedger has the room in tenants' quotas that imports have been promised. A ResourceQuota
// counts only what exists, and an import stops its source long before its VM does.
type QuotaLedger struct {
	format
	Holds []QuotaHold `json:"holds,omitempty"`
}

// QuotaHold is one import's place in the quota ledger.
type QuotaHold struct {
	// Import is the import's key and ID its workflow's id. Record names its record, which says whether it still goes forward.
	Import string `json:"import"`
	ID     string `json:"id"`
	Record string `json:"record"`
	// Namespace is the tenant's. Pool is set if that shares a quota with others, and names the tenant that declares it.
	Namespace string           `json:"namespace"`
	Pool      string           `json:"pool,omitempty"`
	Demand    readiness.Demand `json:"demand"`
}

// Drop removes the holds of the imports with these keys.
func (l *QuotaLedger) Drop(keys ...string) {
	l.Holds = slices.DeleteFunc(l.Holds, func(h QuotaHold) bool { return slices.Contains(keys, h.Import) })
}

// Put adds a hold, in the place of any that its import has.
func (l *QuotaLedger) Put(hold QuotaHold) {
	if at := slices.IndexFunc(l.Holds, func(h QuotaHold) bool { return h.Import == hold.Import }); at >= 0 {
		l.Holds[at] = hold
	} else {
		l.Holds = append(l.Holds, hold)
	}
}

func (s Store) quotaLedger() shared[QuotaLedger] {
	return shared[QuotaLedger]{s, "quota", "quota-holds", "Delete it: the cutovers that are under way look at their quotas again before they commit."}
}

// QuotaLedger reads the quota ledger.
func (s Store) QuotaLedger(ctx context.Context) (*QuotaLedger, error) {
	return s.quotaLedger().get(ctx)
}

// SwapQuotaLedger changes the quota ledger by compare-and-swap. change runs again if another writer won, and its error stops the write.
func (s Store) SwapQuotaLedger(ctx context.Context, change func(*QuotaLedger) error) error {
	_, err := s.quotaLedger().swap(ctx, change)
	return err
}
