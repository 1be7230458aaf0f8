package webhook

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
)

func webhookOf(pairs ...string) (Webhook, string) {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return parse("ops", data)
}

// The signature is that of: printf 'id-1.1800000000.{}' | openssl dgst -sha256 -hmac ferry -binary | base64
func TestASecretSignsTheSameHoweverItIsWritten(t *testing.T) {
	for _, secret := range []string{"ferry", "\ufeffferry\r\n", "whsec_ZmVycnk="} {
		w, problem := webhookOf("url", "https://example.invalid/\n", "secret", secret)
		require.Empty(t, problem)
		header := http.Header{}
		w.sign(header, "id-1", time.Unix(1_800_000_000, 0), []byte("{}"))
		assert.Equal(t, "v1,9UtibiLuUvdZleMchxsSKAbSE1x5/xnRXFmju3Yfvf8=", header.Get("Webhook-Signature"))
	}
}

func TestBadWebhooksAreRefused(t *testing.T) {
	for words, pairs := range map[string][]string{
		"must start with": {"url", "example.invalid", "secret", "x"}, "needs a secret": {"url", "https://example.invalid"}, "json or slack": {"url", "https://example.invalid", "format", "teams"},
		"base64": {"url", "https://example.invalid", "secret", "whsec_!"}, "PEM": {"url", "https://example.invalid", "secret", "x", "cacert", "x"},
	} {
		_, problem := webhookOf(pairs...)
		assert.Contains(t, problem, words)
	}
}

func TestSlackGetsTextAndErrorsKeepTheURLToThemselves(t *testing.T) {
	statuses, bodies := make(chan int, 1), make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(<-statuses)
	}))
	w, problem := webhookOf("url", server.URL+"/token-in-path", "format", "Slack")
	require.Empty(t, problem)
	send := func() error { return w.Send(t.Context(), "id", api.Event{Message: "<!channel> & *x*"}) }
	for status, final := range map[int]bool{http.StatusOK: false, http.StatusFound: true, http.StatusForbidden: true, http.StatusTooManyRequests: false, http.StatusBadGateway: false} {
		statuses <- status
		err := send()
		assert.JSONEq(t, `{"text":"&lt;!channel&gt; &amp; *x*","mrkdwn":false,"unfurl_links":false}`, <-bodies)
		_, coded := errors.AsType[*api.Error](err)
		assert.Equal(t, []bool{status == http.StatusOK, final}, []bool{err == nil, coded}, "HTTP %d", status)
	}
	server.Close()
	assert.EqualError(t, send(), "webhook ops cannot be reached")
}
