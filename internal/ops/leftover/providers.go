package leftover

import (
	"context"
	"errors"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/k8sclient"
)

// needs goes by the records, because an import that waits for approval has no Plan, and counts on its provider all the same.
func needs(records []*record.Record, p forklift.SharedProvider) bool {
	return slices.ContainsFunc(records, func(rec *record.Record) bool {
		return rec.Holder != nil && rec.Transfer.EngineName() == api.EngineForklift && (p.Source == "" || p.Source == rec.Input.Source)
	})
}

// judgeProviders does not count the Plans and maps of the owners that are going.
func (c Collector) judgeProviders(ctx context.Context, f *Findings, all owners, providers []forklift.SharedProvider, going map[k8sclient.Owner]bool) error {
	if len(providers) == 0 || all.blind {
		return nil
	}
	users, err := c.forklift().ProviderUsers(ctx)
	if err != nil {
		return err
	}
	for _, p := range providers {
		if needs(all.records, p) || slices.ContainsFunc(users[p.Name], func(user k8sclient.Labelled) bool { return !going[user.Owner] }) {
			continue
		}
		items := f.add([]k8sclient.Labelled{{Kind: "Provider", Namespace: c.Namespace, Name: p.Name}}, "", Delete, "nothing uses it; the next import makes it again")
		f.providerRemovals = append(f.providerRemovals, removal{items, func(ctx context.Context) (string, error) { return "", c.deleteProvider(ctx, p) }})
	}
	return nil
}

const errProviderInUse = inUse("an import or a Plan uses it")

// deleteProvider looks for users again afterwards. An import takes its record and then looks for the
// provider, so one that found it just before it went is seen here, and gets it back.
func (c Collector) deleteProvider(ctx context.Context, p forklift.SharedProvider) error {
	if err := c.checkUnused(ctx, p); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	deleting := c.converge(ctx, func(ctx context.Context) (string, error) { return c.forklift().DeleteProvider(ctx, p) })
	used := c.checkUnused(ctx, p)
	if used == nil {
		return deleting
	}
	if err := c.forklift().RestoreProvider(ctx, p); err != nil {
		return errors.New("an import may need it, and it could not be made again: " + err.Error())
	}
	return used
}

func (c Collector) checkUnused(ctx context.Context, p forklift.SharedProvider) error {
	records, unreadable, err := c.records().All(ctx)
	if err != nil {
		return err
	}
	users, err := c.forklift().ProviderUsers(ctx)
	if err == nil && (unreadable != nil || needs(records, p) || users[p.Name] != nil) {
		return errProviderInUse
	}
	return err
}
