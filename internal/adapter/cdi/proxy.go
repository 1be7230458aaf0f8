// Package cdi sends bytes to a volume through the Containerized Data Importer's upload proxy.
package cdi

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	// DefaultNamespace is where Cozystack runs CDI.
	DefaultNamespace = "cozy-kubevirt-cdi"
	signerBundle     = "cdi-uploadproxy-signer-bundle"
	connectTimeout   = 15 * time.Second
)

var (
	configs    = k8sclient.Kind[config]{APIVersion: "cdi.kubevirt.io/v1beta1", Name: "CDIConfig", Resource: "cdiconfigs"}
	configMaps = k8sclient.Kind[corev1.ConfigMap]{APIVersion: "v1", Name: "ConfigMap", Resource: "configmaps"}
)

type config struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		URL string `json:"uploadProxyURL"`
		CA  string `json:"uploadProxyCA"`
	} `json:"status"`
}

// Access says how to find the proxy. Every field may be empty.
type Access struct {
	// Namespace is CDI's.
	Namespace string
	// URL replaces the address that the cluster gives, and CAFile adds to the CAs that it gives.
	URL, CAFile string
	// APIServer is the cluster's address as this program reaches it.
	APIServer string
}

// Validate checks the settings that are text.
func (a Access) Validate() error {
	if _, ok := parseURL(a.URL); a.URL != "" && !ok {
		return fmt.Errorf("the upload proxy's URL %q must look like https://cdi-uploadproxy.example.com, because a token is sent to it", a.URL)
	}
	_, err := a.readCA()
	return err
}

func (a Access) readCA() ([]byte, error) {
	if a.CAFile == "" {
		return nil, nil
	}
	ca, err := os.ReadFile(a.CAFile)
	if err != nil {
		return nil, fmt.Errorf("read the upload proxy's CA: %w", err)
	}
	if ca = []byte(strings.TrimPrefix(string(ca), "\ufeff")); !x509.NewCertPool().AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", a.CAFile)
	}
	return ca, nil
}

// parseURL takes a bare host too, which is what CDI publishes for an Ingress.
func parseURL(written string) (*url.URL, bool) {
	if !strings.Contains(written, "://") {
		written = "https://" + written
	}
	address, err := url.Parse(written)
	return address, err == nil && address.Scheme == "https" && address.Hostname() != "" && address.User == nil
}

// inCluster reports whether this is a pod of the cluster that it works on, and not merely of some cluster.
func (a Access) inCluster() bool {
	own := os.Getenv("KUBERNETES_SERVICE_HOST")
	server, ok := parseURL(a.APIServer)
	return own != "" && ok && (server.Hostname() == own || strings.HasPrefix(server.Hostname()+".", "kubernetes.default."))
}

func (a Access) service() string {
	return "cdi-uploadproxy." + cmp.Or(a.Namespace, DefaultNamespace) + ".svc"
}

func (a Access) address(published string) (*url.URL, error) {
	if a.inCluster() {
		published = a.service()
	}
	address, ok := parseURL(cmp.Or(a.URL, published))
	if !ok {
		return nil, api.Errorf(api.CodeUploadProxyUnusable,
			"The cluster publishes no https address for CDI's upload proxy (status.uploadProxyURL of CDIConfig config is %q). "+
				"Expose cdi-uploadproxy in Cozystack, or forward its port and give --upload-proxy-url.", published)
	}
	return address, nil
}

// Proxy is the upload proxy as it was when it was found. Find it anew for each
// upload: its address can change, and its CA changes every day.
type Proxy struct {
	kube *k8sclient.Client
	url  *url.URL
	http *http.Client
}

// Find reads the proxy's address and CAs from the cluster.
func (a Access) Find(ctx context.Context, kube *k8sclient.Client) (*Proxy, error) {
	found, err := configs.In(kube, "").Get(ctx, "config")
	if err != nil && (a.URL == "" || !apierrors.IsForbidden(err)) {
		return nil, err
	}
	status := cmp.Or(found, &config{}).Status
	address, err := a.address(status.URL)
	if err != nil {
		return nil, err
	}
	// A tenant may not read the bundle, and does not need it where a public CA signed the address.
	bundle, err := configMaps.In(kube, cmp.Or(a.Namespace, DefaultNamespace)).Get(ctx, signerBundle)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	given, err := a.readCA()
	if err != nil {
		return nil, err
	}
	own := strings.Join([]string{status.CA, cmp.Or(bundle, &corev1.ConfigMap{}).Data["ca-bundle.crt"], string(given)}, "\n")
	return newProxy(kube, address, a.service(), []byte(own)), nil
}

func newProxy(kube *k8sclient.Client, address *url.URL, service string, ownCAs []byte) *Proxy {
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: connectTimeout, DisableKeepAlives: true, WriteBufferSize: 64 << 10,
		// Go's own verification knows one name, so VerifyConnection takes its place.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: verifier(address.Hostname(), service, ownCAs)},
	}
	if address.Hostname() != service {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return &Proxy{kube: kube, url: address, http: &http.Client{
		Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// verifier also accepts the Service's certificate at another address, because
// Cozystack's ingress passes TLS through. Only the cluster's own CAs may vouch for that name.
func verifier(host, service string, ownCAs []byte) func(tls.ConnectionState) error {
	own := x509.NewCertPool()
	own.AppendCertsFromPEM(ownCAs)
	return func(state tls.ConnectionState) (err error) {
		chain := x509.NewCertPool()
		for _, certificate := range state.PeerCertificates[1:] {
			chain.AddCert(certificate)
		}
		for _, options := range []x509.VerifyOptions{{DNSName: service, Roots: own}, {DNSName: host, Roots: own}, {DNSName: host}} {
			options.Intermediates = chain
			if _, err = state.PeerCertificates[0].Verify(options); err == nil {
				return nil
			}
		}
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
}

// Check makes sure that the proxy answers and that a claim's token can be had. It sends no token.
func (p *Proxy) Check(ctx context.Context, namespace, claim string) error {
	if _, err := p.token(ctx, namespace, claim); err != nil {
		return err
	}
	return p.Ping(ctx)
}

// Ping makes sure that the proxy answers with a trusted certificate.
func (p *Proxy) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*connectTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url.JoinPath("healthz").String(), nil)
	if err != nil {
		return err
	}
	return p.do(request)
}

func (p *Proxy) explain(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return api.Errorf(api.CodeUploadProxyUnusable,
			"The certificate of CDI's upload proxy at %s does not check out (%v). Allow reading ConfigMap %s in CDI's namespace, or give its CA with --upload-proxy-ca-file.",
			p.url, untrusted.Err, signerBundle)
	}
	if transport, ok := errors.AsType[*url.Error](err); ok {
		err = transport.Err
	}
	return &ProxyError{URL: p.url.String(), Reason: err.Error()}
}
