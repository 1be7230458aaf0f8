package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

var (
	services    = k8sclient.Kind[corev1.Service]{APIVersion: "v1", Name: "Service", Resource: "services"}
	apiServices = k8sclient.Kind[apiService]{APIVersion: "apiregistration.k8s.io/v1", Name: "APIService", Resource: "apiservices"}
)

type apiService struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

// AggregatedAPI is a server on a port of loopback, with a certificate for the name of its Service.
type AggregatedAPI struct {
	Group, Version     string
	Namespace, Service string
	Port               int
	CA                 []byte
}

// Aggregate has the API server pass an API's requests on, and returns when it does.
func (c *Cluster) Aggregate(ctx context.Context, api AggregatedAPI) (err error) {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	aggregated := &apiService{ObjectMeta: named(api.Version + "." + api.Group), Spec: fmt.Appendf(nil,
		`{"group":%q,"version":%q,"groupPriorityMinimum":1000,"versionPriority":1000,"caBundle":%s,"service":{"namespace":%q,"name":%q,"port":%d}}`,
		api.Group, api.Version, JSON(api.CA), api.Namespace, api.Service, api.Port)}
	if err := errors.Join(
		IgnoreExists(k8sclient.Namespaces.In(c.Kube, "").Create(ctx, &k8sclient.Meta{ObjectMeta: named(api.Namespace)})),
		IgnoreExists(services.In(c.Kube, api.Namespace).Create(ctx, &corev1.Service{
			ObjectMeta: named(api.Service), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
		})),
		IgnoreExists(apiServices.In(c.Kube, "").Create(ctx, aggregated))); err != nil {
		return err
	}
	for range 1200 {
		if aggregated, err = apiServices.In(c.Kube, "").Get(ctx, aggregated.Name); aggregated == nil || meta.IsStatusConditionTrue(aggregated.Status.Conditions, "Available") {
			return err
		}
		time.Sleep(25 * time.Millisecond)
	}
	return fmt.Errorf("the API server does not reach %s: %v", api.Service, aggregated.Status.Conditions)
}

// Go runs a task of a stand-in, which must return when its context ends.
func (c *Cluster) Go(task func(context.Context)) { c.running.Go(func() { task(c.ctx) }) }

// Log is where a stand-in reports what it cannot do.
func (c *Cluster) Log() *slog.Logger { return c.log }
