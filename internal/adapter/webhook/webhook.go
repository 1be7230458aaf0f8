// Package webhook tells the operator's receivers of events. Each is a labelled Secret in the
// control namespace, because the URL of one such as Slack's is itself a credential.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	label   = "vmferry.io/webhook"
	timeout = 15 * time.Second
)

// Webhook is one receiver.
type Webhook struct {
	name, url string
	slack     bool
	key       []byte
	roots     *x509.CertPool
}

// Store is the webhooks of one control namespace.
type Store struct {
	Kube      *k8sclient.Client
	Namespace string
}

// Get refuses a webhook that does not exist or cannot be used.
func (s Store) Get(ctx context.Context, name string) (Webhook, error) {
	secret, err := k8sclient.Secrets.In(s.Kube, s.Namespace).Get(ctx, "webhook-"+name)
	if err != nil {
		return Webhook{}, err
	}
	if secret == nil || secret.Labels[label] != name {
		return Webhook{}, api.Errorf(api.CodeWebhookInvalid, "There is no webhook %q. Create Secret %s/webhook-%s with the label %s=%s, and the keys url and secret.",
			name, s.Namespace, name, label, name)
	}
	w, problem := parse(name, secret.Data)
	if problem != "" {
		return w, api.Errorf(api.CodeWebhookInvalid, "Secret %s/%s cannot be used: %s.", s.Namespace, secret.Name, problem)
	}
	return w, nil
}

func parse(name string, data map[string][]byte) (w Webhook, problem string) {
	// A value that came from a file may end in a newline, or begin with a byte order mark.
	value := func(key string) string { return strings.TrimSpace(strings.TrimPrefix(string(data[key]), "\ufeff")) }
	format := strings.ToLower(cmp.Or(value("format"), "json"))
	w = Webhook{name: name, url: value("url"), slack: format == "slack", key: []byte(value("secret"))}
	if encoded, standard := strings.CutPrefix(value("secret"), "whsec_"); standard {
		w.key, _ = base64.StdEncoding.DecodeString(encoded)
		if base64.StdEncoding.EncodeToString(w.key) != encoded {
			return w, "a secret that starts with whsec_ must go on in base64"
		}
	}
	if ca := value("cacert"); ca != "" {
		if w.roots = x509.NewCertPool(); !w.roots.AppendCertsFromPEM([]byte(ca)) {
			return w, "its cacert is not a certificate in PEM form"
		}
	}
	switch address, err := url.Parse(w.url); {
	case err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http":
		return w, "its url must start with https:// or http://"
	case !w.slack && format != "json":
		return w, "its format must be json or slack"
	case !w.slack && len(w.key) == 0:
		return w, "it needs a secret, to sign with"
	}
	return w, ""
}

// slackText keeps a VM's name from being a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Send delivers an event, signed as the Standard Webhooks specification has it. id is the same in each
// try, so that a receiver can drop repeats. No error holds the URL or the receiver's words.
func (w Webhook) Send(ctx context.Context, id string, event api.Event) error {
	var document any = event
	if w.slack {
		document = struct {
			Text     string `json:"text"`
			Markdown bool   `json:"mrkdwn"`
			Unfurl   bool   `json:"unfurl_links"`
		}{Text: slackText.Replace(event.Message)}
	}
	body, err := json.Marshal(document)
	if err != nil {
		return fmt.Errorf("encode an event: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return api.Errorf(api.CodeWebhookInvalid, "The url of webhook %q cannot be used.", w.name)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "vmferry")
	w.sign(request.Header, id, time.Now(), body)
	client := http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: w.roots, MinVersion: tls.VersionTLS12}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("webhook %s %s", w.name, silence(err))
	}
	_ = response.Body.Close()
	switch status := response.StatusCode; {
	case status < http.StatusMultipleChoices:
		return nil
	case status < http.StatusInternalServerError && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return api.Errorf(api.CodeWebhookInvalid, "Webhook %q answered HTTP %d. Check its url and secret.", w.name, status)
	}
	return fmt.Errorf("webhook %s answered HTTP %d", w.name, response.StatusCode)
}

func (w Webhook) sign(header http.Header, id string, now time.Time, body []byte) {
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", fmt.Sprint(now.Unix()))
	if len(w.key) > 0 {
		mac := hmac.New(sha256.New, w.key)
		_, _ = fmt.Fprintf(mac, "%s.%d.%s", id, now.Unix(), body)
		header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
}

func silence(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch _, unknown := errors.AsType[*net.DNSError](err); {
	case untrusted:
		return "has a certificate that is not trusted: give its Secret a cacert"
	case unknown:
		return "has a host name that cannot be looked up"
	case errors.Is(err, context.DeadlineExceeded):
		return "did not answer within " + timeout.String()
	}
	return "cannot be reached"
}
