package cdi

import (
	"crypto/x509/pkix"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab/pki"
	"github.com/vmferry/vmferry/k8sclient"
)

func TestTheAddressSuitsWhereTheProgramRuns(t *testing.T) {
	const inside, outside = "https://cdi-uploadproxy.cozy-kubevirt-cdi.svc", "https://upload.example.com"
	for _, c := range []struct {
		pod       string
		access    Access
		published string
		want      string
	}{
		{"", Access{APIServer: "https://api.example.com"}, "upload.example.com", outside},
		{"10.96.0.1", Access{APIServer: "https://10.96.0.1:443"}, "", inside},
		{"10.96.0.1", Access{APIServer: "https://kubernetes.default.svc"}, outside, inside},
		{"10.96.0.1", Access{APIServer: "https://another.example.com"}, outside, outside},
		{"10.96.0.1", Access{APIServer: "https://10.96.0.1", URL: outside}, "", outside},
		{"", Access{}, "", ""},
		{"", Access{}, "http://upload.example.com", ""},
	} {
		t.Setenv("KUBERNETES_SERVICE_HOST", c.pod)
		got, err := c.access.address(c.published)
		if c.want == "" {
			require.ErrorContains(t, err, "--upload-proxy-url")
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, c.want, got.String())
	}
}

const token = "a-token-that-must-not-leak"

// serve returns a proxy whose certificate has one name, from a CA that is trusted or not.
func serve(t *testing.T, name string, trusted bool, handler http.HandlerFunc) *Proxy {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion":"upload.cdi.kubevirt.io/v1beta1","kind":"UploadTokenRequest","status":{"token":"`+token+`"}}`)
	}))
	t.Cleanup(tokens.Close)
	kube, err := k8sclient.New(&rest.Config{Host: tokens.URL})
	require.NoError(t, err)
	ca, err := pki.NewCA()
	require.NoError(t, err)
	identity, err := ca.IssueFor(pkix.Name{}, name)
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = identity.ServerConfig(), log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	if !trusted {
		ca.CertPEM = nil
	}
	return newProxy(kube, address, Access{}.service(), ca.CertPEM)
}

func forever(to io.Writer) (err error) {
	for err == nil {
		_, err = to.Write(make([]byte, 64<<10))
	}
	return err
}

func TestOnlyCDIsOwnCertificateGetsAToken(t *testing.T) {
	for name, trusted := range map[string]bool{Access{}.service(): false, "other.example.com": true} {
		proxy := serve(t, name, trusted, func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
		refusal, _ := errors.AsType[*api.Error](proxy.Upload(t.Context(), "tenant", "claim", forever))
		require.NotNil(t, refusal)
		assert.Equal(t, api.CodeUploadProxyUnusable, refusal.Code)
	}
}

func TestAWriterThatFailsBreaksTheConnection(t *testing.T) {
	received := make(chan error, 1)
	proxy := serve(t, Access{}.service(), true, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		received <- err
	})
	for _, outcome := range []error{nil, io.EOF, errors.New("corrupt")} {
		assert.Equal(t, outcome, proxy.Upload(t.Context(), "tenant", "claim", func(to io.Writer) error {
			_, err := to.Write(make([]byte, 1<<20))
			require.NoError(t, err)
			return outcome
		}))
		assert.Equal(t, outcome == nil, <-received == nil)
	}
}

func TestARefusalIsReportedWithoutTheToken(t *testing.T) {
	for status, busy := range map[int]bool{http.StatusServiceUnavailable: true, http.StatusBadRequest: false} {
		proxy := serve(t, Access{}.service(), true, func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "no to "+r.Header.Get("Authorization"), status)
		})
		refusal, _ := errors.AsType[*ProxyError](proxy.Upload(t.Context(), "tenant", "claim", forever))
		require.NotNil(t, refusal)
		assert.Equal(t, busy, refusal.Busy)
		assert.Contains(t, refusal.Reason, "no to Bearer [redacted]")
	}
}
