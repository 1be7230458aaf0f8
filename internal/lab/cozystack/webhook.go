package cozystack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

const maxReleaseName = 53

var webhooks = k8sclient.Kind[registrationv1.MutatingWebhookConfiguration]{
	APIVersion: "admissionregistration.k8s.io/v1", Name: "MutatingWebhookConfiguration", Resource: "mutatingwebhookconfigurations",
}

// Webhook gives the lab's CRDs the habits of the real apps API, which is an aggregated one.
type Webhook struct{ Kube *k8sclient.Client }

// Register points the API server at the webhook.
func (h Webhook) Register(ctx context.Context, url string, ca []byte) error {
	_, err := webhooks.In(h.Kube, "").Create(ctx, &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "cozystack-apps"},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "apps.lab.vmferry.io", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{URL: &url, CABundle: ca},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"apps.cozystack.io"}, APIVersions: []string{"*"}, Resources: []string{"*"}},
			}},
		}},
	})
	return err
}

func (h Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var app App
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &app) != nil {
		http.Error(w, "not an admission review", http.StatusBadRequest)
		return
	}
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID}
	if response.Result = h.refusal(r.Context(), review.Request, app.Name); response.Result == nil {
		finalizers := []string{finalizer}
		if app.DeletionTimestamp != nil {
			finalizers = app.Finalizers
		}
		response.Allowed, response.PatchType = true, new(admissionv1.PatchTypeJSONPatch)
		response.Patch = []byte(control.JSON([]k8sclient.Edit{
			{Op: "add", Path: "/metadata/ownerReferences", Value: []string{}},
			{Op: "add", Path: "/metadata/finalizers", Value: append([]string{}, finalizers...)},
		}))
	}
	review.Request, review.Response = nil, response
	_ = json.NewEncoder(w).Encode(review) // the API server reports a broken reply
}

func (h Webhook) refusal(ctx context.Context, request *admissionv1.AdmissionRequest, name string) *metav1.Status {
	if request.Operation != admissionv1.Create {
		return nil
	}
	prefix := prefixes[request.Kind.Kind]
	if len(validation.IsDNS1035Label(name)) > 0 || len(prefix+name) > maxReleaseName {
		return &metav1.Status{Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
			Message: fmt.Sprintf("name %q must be a DNS-1035 label of at most %d characters", name, maxReleaseName-len(prefix))}
	}
	kind := k8sclient.Kind[App]{APIVersion: appsVersion, Name: request.Kind.Kind, Resource: request.Resource.Resource}
	if found, _ := kind.In(h.Kube, request.Namespace).Get(ctx, name); found != nil {
		return &metav1.Status{Code: http.StatusInternalServerError, Message: fmt.Sprintf("failed to create HelmRelease: %q already exists", prefix+name)}
	}
	return nil
}
