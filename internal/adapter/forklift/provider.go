package forklift

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/rules/naming"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	// shared owns the providers, which serve many imports.
	shared = k8sclient.Owner("shared")
	// Destination is the provider for the cluster that Forklift runs in.
	Destination = "vmferry-host"
	sourceLabel = "vmferry.io/source-name"
)

type provider struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              providerSpec `json:"spec"`
	Status            status       `json:"status,omitzero"`
}

type providerSpec struct {
	Type     string            `json:"type"`
	URL      string            `json:"url"`
	Secret   objectRef         `json:"secret"`
	Settings *providerSettings `json:"settings,omitempty"`
}

type providerSettings struct {
	SDKEndpoint string `json:"sdkEndpoint"`
	VDDKImage   string `json:"vddkInitImage"`
}

// Source is what a source provider is made from.
type Source struct{ Name, Secret, URL, VDDKImage string }

// EnsureProviders returns the name of the source's provider. Providers are
// never edited, since that cancels their Migrations: new settings make a new one.
func (c Client) EnsureProviders(ctx context.Context, source Source) (string, error) {
	name := fmt.Sprintf("vmferry-%.40s-%s", source.Name, naming.Hash(8, source.Secret, source.URL, source.VDDKImage))
	vcenter := &provider{ObjectMeta: shared.Meta(name), Spec: providerSpec{
		Type: "vsphere", URL: source.URL, Secret: c.ref(source.Secret),
		Settings: &providerSettings{SDKEndpoint: "vcenter", VDDKImage: source.VDDKImage},
	}}
	vcenter.Labels[sourceLabel] = source.Name
	for _, p := range []*provider{vcenter, {ObjectMeta: shared.Meta(Destination), Spec: providerSpec{Type: "openshift"}}} {
		if _, err := providers.In(c.Kube, c.Namespace).Ensure(ctx, p); err != nil {
			return "", err
		}
	}
	return name, nil
}

// ProviderState is how far a provider has come.
type ProviderState struct {
	// UID is the provider's address in the inventory.
	UID string
	// Unready is empty when the provider is ready, and otherwise says why it is not.
	Unready string
}

// Provider reads a provider.
func (c Client) Provider(ctx context.Context, name string) (ProviderState, error) {
	p, err := providers.In(c.Kube, c.Namespace).Get(ctx, name)
	if p == nil {
		return ProviderState{Unready: "it does not exist"}, err
	}
	state := ProviderState{UID: string(p.UID)}
	switch {
	case !p.Status.current(p.ObjectMeta):
		state.Unready = "Forklift's controller has not looked at it"
	case !p.Status.has("Ready"):
		state.Unready = cmp.Or(explain(p.Status.blockers()), "its inventory is loading")
	}
	return state, nil
}

// WatchProvider wakes a wait when the provider changes.
func (c Client) WatchProvider(name string) k8sclient.Watch {
	return providers.In(c.Kube, c.Namespace).Watch(k8sclient.OwnerLabel, c.Namespace, name)
}

// DeleteProviders removes a source's providers.
func (c Client) DeleteProviders(ctx context.Context, source string) error {
	all := providers.In(c.Kube, c.Namespace)
	if served, err := all.Served(ctx); !served {
		return err
	}
	_, err := all.DeleteAll(ctx, shared.Selector()+","+sourceLabel+"="+source)
	return err
}
