package upgrade

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

// request is one of the released worker's to the API server.
type request struct {
	method string
	// text is its path and then its body.
	text string
}

func (r request) is(method string, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(r.text, part) {
			return false
		}
	}
	return r.method == method
}

// gate stands between the released worker and the API server. It keeps an import at a stage by never answering
// one of its requests, which therefore never lands. Today's worker does not go through it.
type gate struct {
	// config reaches the API server through the gate.
	config *rest.Config
	holds  sync.Map
}

func startGate(t *testing.T, worker *rest.Config) *gate {
	t.Helper()
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(worker.Host))(t))
	proxy.Transport, proxy.ErrorLog = must(rest.TransportFor(rest.AnonymousClientConfig(worker)))(t), log.New(io.Discard, "", 0)
	g := &gate{config: rest.CopyConfig(worker)}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || g.held(request{r.Method, r.URL.Path + " " + string(body)}) {
			<-r.Context().Done()
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, proxy.ErrorLog
	server.StartTLS()
	t.Cleanup(server.Close)
	g.config.Host, g.config.CAData = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return g
}

// hold leaves every request that matches unanswered.
func (g *gate) hold(matches func(request) bool) { g.holds.Store(&matches, matches) }

func (g *gate) held(r request) (held bool) {
	g.holds.Range(func(_, matches any) bool {
		held = matches.(func(request) bool)(r)
		return !held
	})
	return held
}
