package forklift

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/url"
	"time"

	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// loadTime is the least that an inventory takes to load, so that Staging can be seen.
const loadTime = 300 * time.Millisecond

func (f *Forklift) reconcileProvider(ctx context.Context, namespace, name string) (time.Duration, error) {
	p := f.providers.Get(namespace, name)
	if p == nil {
		return 0, nil
	}
	status := providerStatus{ObservedGeneration: p.Generation}
	if p.Spec.Type == "vsphere" {
		secret, err := k8sclient.Secrets.In(f.Kube, p.Spec.Secret.Namespace).Get(ctx, p.Spec.Secret.Name)
		if secret == nil {
			return requeue, err
		}
		status.SecretResourceVersion = secret.ResourceVersion
		_, loaded := f.loaded.Load(p.UID)
		if loaded && p.Status.Phase == "Ready" && p.Status.ObservedGeneration == p.Generation && p.Status.SecretResourceVersion == secret.ResourceVersion {
			return 0, nil
		}
		status.Phase = testConnection(ctx, p.Spec.URL, secret, &status.Conditions)
	}
	again := requeue
	f.loaded.Delete(p.UID)
	if status.Phase == "" {
		status.Phase = "Staging"
		status.Conditions.add("Required", "ConnectionTestSucceeded", "Tested", "Connection test, succeeded.")
		status.Conditions.add("Advisory", "Validated", "Completed", "Validation has been completed.")
		if again = f.timers.Left(fmt.Sprint(p.UID, p.Generation, status.SecretResourceVersion), f.Delay+loadTime); again == 0 {
			f.loaded.Store(p.UID, true)
			status.Phase = "Ready"
			status.Conditions.add("Required", "InventoryCreated", "Completed", "The inventory has been loaded.")
			status.Conditions.add("Required", "Ready", "", "The provider is ready.")
		}
	}
	if status.Conditions.since(p.Status.Conditions); control.Same(status, p.Status) {
		return again, nil
	}
	p.Status = status
	_, err := providers.In(f.Kube, namespace).UpdateStatus(ctx, p)
	return again, err
}

// testConnection really logs in, and returns the phase of a provider that fails.
func testConnection(ctx context.Context, address string, secret *corev1.Secret, found *conditions) (phase string) {
	insecure, roots := string(secret.Data["insecureSkipVerify"]) == "true", x509.NewCertPool()
	if insecure {
		found.add("Warn", "ConnectionInsecure", "SkipTLSVerification", "TLS is susceptible to machine-in-the-middle attacks when certificate verification is skipped.")
	} else if !roots.AppendCertsFromPEM(secret.Data["cacert"]) {
		found.add("Critical", "SecretNotValid", "DataErr", "The `secret` is not valid.", "cacert")
		return "ValidationFailed"
	}
	parsed, err := url.Parse(address)
	if err == nil {
		transport := soap.NewClient(parsed, insecure)
		transport.DefaultTransport().TLSClientConfig.RootCAs, transport.UserAgent, transport.Timeout = roots, "forklift", 10*time.Second
		defer transport.CloseIdleConnections()
		var client *vim25.Client
		if client, err = vim25.NewClient(ctx, transport); err == nil {
			sessions := session.NewManager(client)
			if err = sessions.Login(ctx, url.UserPassword(string(secret.Data["user"]), string(secret.Data["password"]))); err == nil {
				err = sessions.Logout(ctx)
			}
		}
	}
	if err != nil {
		found.add("Critical", "ConnectionTestFailed", "Tested", "Connection test, failed: "+err.Error())
		return "ConnectionFailed"
	}
	return ""
}

// checkProviders adds the conditions of a map or a Plan whose providers are not ready.
func (f *Forklift) checkProviders(pair providerPair, found *conditions) (source, destination *provider) {
	source, destination = f.providers.Get(pair.Source.Namespace, pair.Source.Name), f.providers.Get(pair.Destination.Namespace, pair.Destination.Name)
	if source == nil || !source.Status.Conditions.has("Ready") {
		found.add("Critical", "SourceProviderNotReady", "", "The source provider does not have the Ready condition.")
	}
	if destination == nil || !destination.Status.Conditions.has("Ready") {
		found.add("Critical", "DestinationProviderNotReady", "", "The destination provider does not have the Ready condition.")
	}
	return source, destination
}

func (f *Forklift) mapReconciler(kind k8sclient.Kind[resourceMap], cache control.Cache[resourceMap]) control.Reconcile {
	return func(ctx context.Context, namespace, name string) (again time.Duration, err error) {
		m := cache.Get(namespace, name)
		if m == nil {
			return 0, nil
		}
		var found conditions
		if f.checkProviders(m.Spec.Provider, &found); !found.blocked() {
			if kind == networkMaps {
				f.checkNetworks(m, &found)
			} else if err := f.checkStorage(ctx, m, &found); err != nil {
				return 0, err
			}
		}
		if found.blocked() {
			again = loadTime
		}
		if control.Same(found.since(m.Status.Conditions), m.Status.Conditions) && m.Status.ObservedGeneration == m.Generation {
			return again, nil
		}
		m.Status.Conditions, m.Status.ObservedGeneration = found, m.Generation
		_, err = kind.In(f.Kube, namespace).UpdateStatus(ctx, m)
		return again, err
	}
}

func item(id, name string) string { return fmt.Sprintf(" id:%s name:'%s' ", id, name) }

func (f *Forklift) checkNetworks(m *resourceMap, found *conditions) {
	known := f.vcenter.Entities(networkKinds...)
	for _, entry := range m.Spec.Map {
		if _, ok := known[entry.Source.ID]; !ok {
			found.add("Critical", "SourceNetworkNotValid", "NotFound", "Source network not found.", item(entry.Source.ID, ""))
			return
		}
	}
	found.add("Required", "Ready", "", "The network map is ready.")
}

func (f *Forklift) checkStorage(ctx context.Context, m *resourceMap, found *conditions) error {
	known := f.vcenter.Entities("Datastore")
	for _, entry := range m.Spec.Map {
		if _, ok := known[entry.Source.ID]; !ok {
			found.add("Critical", "SourceStorageNotValid", "NotFound", "Source storage not found.", item(entry.Source.ID, ""))
			return nil
		}
		if class, err := control.Classes.In(f.Kube, "").Get(ctx, entry.Destination.StorageClass); class == nil {
			found.add("Critical", "DestinationStorageNotValid", "NotFound", "Destination storage not valid.", entry.Destination.StorageClass)
			return err
		}
	}
	found.add("Required", "Ready", "", "The storage map is ready.")
	return nil
}
