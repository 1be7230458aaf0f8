package forklift

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	servingSecret = "forklift-inventory-serving-cert"
	readerAccount = "vmferry-inventory"
	// clientLife is how long a CA and a token are used before they are read again.
	clientLife = 5 * time.Minute
	tokenLife  = 20 * time.Minute
)

var (
	accounts     = k8sclient.Kind[k8sclient.Meta]{APIVersion: "v1", Name: "ServiceAccount", Resource: "serviceaccounts"}
	roles        = k8sclient.Kind[rbacv1.Role]{APIVersion: "rbac.authorization.k8s.io/v1", Name: "Role", Resource: "roles"}
	roleBindings = k8sclient.Kind[rbacv1.RoleBinding]{APIVersion: "rbac.authorization.k8s.io/v1", Name: "RoleBinding", Resource: "rolebindings"}
)

// Access says how to reach the inventory. Only ForkliftNamespace and Config are required.
type Access struct {
	// ForkliftNamespace holds the inventory's Service, and its CA if there is no CAFile.
	ForkliftNamespace       string
	URL, CAFile, ServerName string
	Config                  *rest.Config
}

// Inventory returns the inventory. TLS is always verified, because the worker's token is sent to it.
func (c Client) Inventory(access Access) Inventory {
	if access.URL == "" {
		access.URL = "https://" + InventoryHost(access.ForkliftNamespace) + ":8443"
	}
	var (
		mu     sync.Mutex
		client *http.Client
		madeAt time.Time
	)
	return Inventory{URL: access.URL, Connect: func(ctx context.Context) (*http.Client, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(madeAt) > clientLife {
			fresh, err := c.connect(ctx, access)
			if err != nil {
				return nil, err
			}
			client, madeAt = fresh, time.Now()
		}
		return client, nil
	}}
}

// InventoryHost is the name of the inventory's Service, and the name in its certificate.
func InventoryHost(forkliftNamespace string) string {
	return "forklift-inventory." + forkliftNamespace + ".svc"
}

func (c Client) connect(ctx context.Context, access Access) (*http.Client, error) {
	roots, err := c.roots(ctx, access)
	if err != nil {
		return nil, err
	}
	var rt http.RoundTripper = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: access.ServerName, MinVersion: tls.VersionTLS12},
		IdleConnTimeout: time.Minute,
	}
	if access.Config.BearerToken != "" || access.Config.BearerTokenFile != "" {
		rt, err = transport.NewBearerAuthWithRefreshRoundTripper(access.Config.BearerToken, access.Config.BearerTokenFile, rt)
	} else {
		var token string
		token, err = c.readerToken(ctx)
		rt = transport.NewBearerAuthRoundTripper(token, rt)
	}
	if err != nil {
		return nil, fmt.Errorf("get a token for Forklift's inventory: %w", err)
	}
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: rt, Timeout: 30 * time.Second, CheckRedirect: noRedirects}, nil
}

func (c Client) roots(ctx context.Context, access Access) (*x509.CertPool, error) {
	var ca []byte
	from := access.CAFile
	if from != "" {
		var err error
		if ca, err = os.ReadFile(from); err != nil {
			return nil, api.Errorf(api.CodeInventoryFailed, "The worker cannot read its --inventory-ca-file: %v.", err)
		}
	} else {
		from = "Secret " + access.ForkliftNamespace + "/" + servingSecret
		secret, err := k8sclient.Secrets.In(c.Kube, access.ForkliftNamespace).Get(ctx, servingSecret)
		if apierrors.IsForbidden(err) {
			return nil, api.Errorf(api.CodeInventoryFailed,
				"The worker has no CA for Forklift's inventory. Give ca.crt of %s as the chart's forklift.inventoryCA, or with --inventory-ca-file.", from)
		}
		if err != nil {
			return nil, fmt.Errorf("the worker has no --inventory-ca-file: %w", err)
		}
		if secret != nil {
			ca = secret.Data["ca.crt"]
		}
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, api.Errorf(api.CodeInventoryFailed,
			"There is no CA certificate for Forklift's inventory in %s. Give the worker --inventory-ca-file, or the right --forklift-namespace.", from)
	}
	return roots, nil
}

// readerToken serves a kubeconfig that logs in with a certificate or a plugin.
// The inventory takes only tokens, so it gets one that can do nothing but get Providers.
func (c Client) readerToken(ctx context.Context) (string, error) {
	meta := shared.Meta(readerAccount)
	if _, err := accounts.In(c.Kube, c.Namespace).Ensure(ctx, &k8sclient.Meta{ObjectMeta: meta}); err != nil {
		return "", err
	}
	if _, err := roles.In(c.Kube, c.Namespace).Ensure(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{"forklift.konveyor.io"}, Resources: []string{"providers"}, Verbs: []string{"get"}},
	}}); err != nil {
		return "", err
	}
	if _, err := roleBindings.In(c.Kube, c.Namespace).Ensure(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: readerAccount},
		Subjects:   []rbacv1.Subject{{Kind: "ServiceAccount", Name: readerAccount, Namespace: c.Namespace}},
	}); err != nil {
		return "", err
	}
	return c.Kube.Token(ctx, c.Namespace, readerAccount, tokenLife)
}
