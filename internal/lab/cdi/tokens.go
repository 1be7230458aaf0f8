package cdi

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// Where Cozystack has CDI's two servers.
const (
	Namespace    = "cozy-kubevirt-cdi"
	APIService   = "cdi-api." + Namespace + ".svc"
	ProxyService = "cdi-uploadproxy." + Namespace + ".svc"
)

const (
	uploadGroup = "upload.cdi.kubevirt.io"
	tokenLife   = 5 * time.Minute
)

var configs = k8sclient.Kind[config]{APIVersion: "cdi.kubevirt.io/v1beta1", Name: "CDIConfig", Resource: "cdiconfigs"}

type config struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		URL string `json:"uploadProxyURL"`
	} `json:"status,omitzero"`
}

// Claims is what a token says. As in the real one, anyone can read it.
type Claims struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Expires   int64  `json:"exp"`
}

// TokenPrefix begins every token.
const TokenPrefix = "eyJhbGciOiJIUzI1NiJ9."

func (s *CDI) sign(payload string) string {
	mac := hmac.New(sha256.New, []byte(s.key))
	mac.Write([]byte(payload))
	return TokenPrefix + payload + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// ReadToken returns the claims of a token that this CDI signed and that has not expired.
func (s *CDI) ReadToken(token string) (claims Claims, valid bool) {
	payload, _, _ := strings.Cut(strings.TrimPrefix(token, TokenPrefix), ".")
	data, err := base64.RawURLEncoding.DecodeString(payload)
	valid = err == nil && hmac.Equal([]byte(s.sign(payload)), []byte(token)) && json.Unmarshal(data, &claims) == nil
	return claims, valid && time.Now().Unix() < claims.Expires
}

// API serves UploadTokenRequests as an aggregated API, which stores nothing and signs for any claim.
func (s *CDI) API() http.Handler {
	const base = "/apis/" + uploadGroup + "/v1beta1"
	reply := func(w http.ResponseWriter, document any) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(document) // the API server reports a broken reply
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+base, func(w http.ResponseWriter, _ *http.Request) {
		reply(w, metav1.APIResourceList{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: uploadGroup + "/v1beta1",
			APIResources: []metav1.APIResource{{Name: "uploadtokenrequests", SingularName: "uploadtokenrequest", Namespaced: true, Kind: "UploadTokenRequest", Verbs: []string{"create"}}},
		})
	})
	routes.HandleFunc("POST "+base+"/namespaces/{namespace}/uploadtokenrequests", func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			metav1.TypeMeta
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Claim string `json:"pvcName"`
			} `json:"spec"`
			Status struct {
				Token string `json:"token"`
			} `json:"status"`
		}
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		claims := Claims{r.PathValue("namespace"), request.Spec.Claim, time.Now().Add(tokenLife).Unix()}
		request.Status.Token = s.sign(base64.RawURLEncoding.EncodeToString([]byte(control.JSON(claims))))
		reply(w, request)
	})
	return routes
}

// Register tells the cluster of the token API on a port of loopback, and publishes the proxy's address and CA.
func (s *CDI) Register(ctx context.Context, apiPort int, proxyURL string, ca []byte) error {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	published, err := configs.In(s.Kube, "").Create(ctx, &config{ObjectMeta: named("config")})
	if err != nil {
		return err
	}
	published.Status.URL = proxyURL
	_, err = configs.In(s.Kube, "").UpdateStatus(ctx, published)
	return errors.Join(err,
		s.Aggregate(ctx, control.AggregatedAPI{Group: uploadGroup, Version: "v1beta1", Namespace: Namespace, Service: "cdi-api", Port: apiPort, CA: ca}),
		control.IgnoreExists(control.ConfigMaps.In(s.Kube, Namespace).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: named("cdi-uploadproxy-signer-bundle"), Data: map[string]string{"ca-bundle.crt": string(ca)},
		})))
}
