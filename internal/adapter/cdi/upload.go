package cdi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/k8sclient"
)

const maxReply = 300

var tokenRequests = k8sclient.Kind[tokenRequest]{APIVersion: "upload.cdi.kubevirt.io/v1beta1", Name: "UploadTokenRequest", Resource: "uploadtokenrequests"}

type tokenRequest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Claim string `json:"pvcName"`
	} `json:"spec"`
	Status struct {
		Token string `json:"token"`
	} `json:"status,omitzero"`
}

// ProxyError is a failure of the proxy, or of the connection to it.
type ProxyError struct {
	URL, Reason string
	// Busy is true when the volume took nothing: it is not ready, is taking another upload, or is full.
	Busy bool
}

func (e *ProxyError) Error() string { return "CDI's upload proxy at " + e.URL + ": " + e.Reason }

// token lives five minutes, and is checked only as an upload begins.
func (p *Proxy) token(ctx context.Context, namespace, claim string) (string, error) {
	request := &tokenRequest{ObjectMeta: metav1.ObjectMeta{Name: claim}}
	request.Spec.Claim = claim
	issued, err := tokenRequests.In(p.kube, namespace).Create(ctx, request)
	if apierrors.IsNotFound(err) {
		return "", api.Errorf(api.CodeUploadProxyUnusable, "The cluster does not serve UploadTokenRequests (%s). Check that CDI is installed.", tokenRequests.APIVersion)
	}
	if err != nil {
		return "", err
	}
	return issued.Status.Token, nil
}

func (p *Proxy) do(request *http.Request) error {
	response, err := p.http.Do(request)
	if err != nil {
		return p.explain(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // the status is the answer, and this only explains it
	reason := string(body)
	if token, ok := strings.CutPrefix(request.Header.Get("Authorization"), "Bearer "); ok {
		reason = strings.ReplaceAll(reason, token, "[redacted]")
	}
	return &ProxyError{
		URL: p.url.String(), Reason: strings.TrimSpace(fmt.Sprintf("%s %.*s", response.Status, maxReply, strings.Join(strings.Fields(reason), " "))),
		Busy: response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusConflict,
	}
}

// Upload sends what write writes to a claim, and ends the request only if write
// returns nil. Raw data has no end marker, so any other end breaks the connection.
//
// The request begins with the first byte. Even success proves nothing until the DataVolume has succeeded.
func (p *Proxy) Upload(ctx context.Context, namespace, claim string, write func(io.Writer) error) error {
	u := &upload{begin: func(body io.Reader) error { return p.post(ctx, namespace, claim, body) }}
	err := write(u)
	if u.body == nil {
		return err
	}
	if err != nil {
		// The cause is not passed on, since net/http would take one that is io.EOF for the end.
		u.body.CloseWithError(errAbandoned)
	} else {
		_ = u.body.Close() // it cannot fail
	}
	answer := <-u.answer
	if err == nil || u.refused && answer != nil {
		return answer
	}
	return err
}

var errAbandoned = errors.New("the upload was abandoned")

func (p *Proxy) post(ctx context.Context, namespace, claim string, body io.Reader) error {
	token, err := p.token(ctx, namespace, claim)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url.JoinPath("v1beta1", "upload").String(), io.NopCloser(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/octet-stream")
	return p.do(request)
}

// upload is the body of a request that its first write begins.
type upload struct {
	begin  func(io.Reader) error
	body   *io.PipeWriter
	answer chan error
	// refused is true once the request has ended before its body.
	refused bool
}

func (u *upload) Write(p []byte) (int, error) {
	if u.body == nil {
		var from *io.PipeReader
		from, u.body = io.Pipe()
		u.answer = make(chan error, 1)
		go func() {
			u.answer <- u.begin(from)
			from.CloseWithError(errors.New("CDI's upload proxy answered before it had the whole disk"))
		}()
	}
	n, err := u.body.Write(p)
	u.refused = err != nil
	return n, err
}
