package record

import (
	"context"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/internal/schedule"
	"github.com/vmferry/vmferry/k8sclient"
)

// Ledger is the slots of one vCenter: who holds them, and who waits. Every wave and single import goes through it.
type Ledger struct {
	format
	// Claims are oldest first.
	Claims []*Claim `json:"claims,omitempty"`
	// Samples are the latest whole copies from this vCenter.
	Samples schedule.Samples `json:"samples,omitempty"`
}

// Claim is an import's place in a ledger.
type Claim struct {
	schedule.Claim
	Holder Holder `json:"holder"`
	// Turn counts the import's claims, so that giving up one never takes away a later one.
	Turn int `json:"turn"`
}

// Claim returns the claim of the import with this key, or nil.
func (l *Ledger) Claim(key string) *Claim {
	if at := slices.IndexFunc(l.Claims, func(c *Claim) bool { return c.Import == key }); at >= 0 {
		return l.Claims[at]
	}
	return nil
}

// Drop removes claims.
func (l *Ledger) Drop(matches func(*Claim) bool) { l.Claims = slices.DeleteFunc(l.Claims, matches) }

func (s Store) ledger(vcenterUUID string) shared[Ledger] {
	return shared[Ledger]{s, "slots", "slots-" + strings.ToLower(vcenterUUID), "Delete it: only the copies that are under way will go uncounted."}
}

// Ledger reads a vCenter's ledger.
func (s Store) Ledger(ctx context.Context, vcenterUUID string) (*Ledger, error) {
	return s.ledger(vcenterUUID).get(ctx)
}

// WatchLedger wakes a wait when a vCenter's ledger changes.
func (s Store) WatchLedger(vcenterUUID string) k8sclient.Watch { return s.ledger(vcenterUUID).watch() }

// SwapLedger changes a ledger by compare-and-swap, and in the same write grants all that can then be granted.
func (s Store) SwapLedger(ctx context.Context, vcenterUUID string, change func(*Ledger)) (*Ledger, error) {
	return s.ledger(vcenterUUID).swap(ctx, func(l *Ledger) error {
		change(l)
		claims := make([]*schedule.Claim, len(l.Claims))
		for i, claim := range l.Claims {
			claims[i] = &claim.Claim
		}
		schedule.Grant(claims)
		return nil
	})
}
