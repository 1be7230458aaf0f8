package forklift

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/engine"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/k8sclient"
)

// Leftovers finds attempts and providers.
func (Engine) Leftovers(kube *k8sclient.Client, controlNamespace string) engine.Leftovers {
	return leftovers{Client: forklift.Client{Kube: kube, Namespace: controlNamespace}, asked: new(sync.Map)}
}

// forkliftGrace is how long gc gives Forklift to clean up. It is well within gc's default timeout.
const forkliftGrace = time.Minute

// leftovers gets HoldsWholeCopy from the adapter.
type leftovers struct {
	forklift.Client
	// asked has the time at which each owner's copy was first abandoned.
	asked *sync.Map
}

func (l leftovers) Abandon(ctx context.Context, owner k8sclient.Owner) (pending string, err error) {
	if first, _ := l.asked.LoadOrStore(owner, time.Now()); time.Since(first.(time.Time)) > forkliftGrace {
		return l.DeleteAttemptsUnaided(ctx, owner)
	}
	pending, err = l.Client.Abandon(ctx, owner)
	if apierrors.IsInternalError(err) {
		// That is how the API server reports a webhook of Forklift's that does not answer.
		return "this error to pass: " + err.Error(), nil
	}
	return pending, err
}

func (l leftovers) Copies(ctx context.Context) ([]k8sclient.Labelled, error) { return l.Attempts(ctx) }

func (l leftovers) Shared(ctx context.Context) (shared []engine.Shared, err error) {
	found, err := l.SharedProviders(ctx)
	for _, p := range found {
		shared = append(shared, sharedProvider{l.Client, p})
	}
	return shared, err
}

type sharedProvider struct {
	client forklift.Client
	forklift.SharedProvider
}

func (p sharedProvider) Object() k8sclient.Labelled {
	return k8sclient.Labelled{Kind: "Provider", Namespace: p.client.Namespace, Name: p.Name}
}

// NeededBy goes by the record, because an import that waits for approval has no Plan, and counts on its provider all the same.
func (p sharedProvider) NeededBy(rec *record.Record) bool {
	return p.Source == "" || p.Source == rec.Input.Source
}

func (p sharedProvider) Users(ctx context.Context) ([]k8sclient.Labelled, error) {
	users, err := p.client.ProviderUsers(ctx)
	return users[p.Name], err
}

func (p sharedProvider) Delete(ctx context.Context) (pending string, err error) {
	return p.client.DeleteProvider(ctx, p.SharedProvider)
}

func (p sharedProvider) Restore(ctx context.Context) error {
	return p.client.RestoreProvider(ctx, p.SharedProvider)
}
