package cozystack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/internal/lab/control"
	"github.com/vmferry/vmferry/k8sclient"
)

// Where Cozystack has its apps API.
const (
	apiNamespace, apiName = "cozy-system", "cozystack-api"
	APIService            = apiName + "." + apiNamespace + ".svc"
)

// AdmissionVersion is that of two CRDs which hold nothing. A dry run on them puts an app through the cluster's admission policies.
const AdmissionVersion = "v1alpha0"

const (
	maxReleaseName = 53
	maxRequest     = 3 << 20
)

// AppsAPI follows pkg/registry/apps/application/rest.go. It reads from a cache, and no precondition of a write holds.
type AppsAPI struct {
	*control.Cluster
	admin    *rest.Config
	releases dynamic.NamespaceableResourceInterface
	view     *view
	// actions holds how each kind's releases are installed and upgraded.
	actions map[string]action
}

// NewAppsAPI reads the ApplicationDefinition once, as the real one does. timeout is how long Flux is to wait for a release.
func NewAppsAPI(ctx context.Context, c *control.Cluster, admin *rest.Config, timeout time.Duration) (*AppsAPI, error) {
	client, err := dynamic.NewForConfig(admin)
	if err != nil {
		return nil, err
	}
	instance, err := definitions.In(c.Kube, "").Get(ctx, "vm-instance")
	if err != nil {
		return nil, err
	}
	limit := metav1.Duration{Duration: timeout}
	return &AppsAPI{
		Cluster: c, admin: admin, view: newView(c),
		releases: client.Resource(schema.FromAPIVersionAndKind(releases.APIVersion, "").GroupVersion().WithResource(releases.Resource)),
		actions: map[string]action{
			Disks.Name:     {Timeout: limit},
			Instances.Name: {Timeout: limit, DisableWait: instance != nil && instance.Annotations[disableWaitAnnotation] == "true"},
		},
	}, nil
}

// Register tells the cluster of the API on a port of loopback.
func (s *AppsAPI) Register(ctx context.Context, port int, ca []byte) error {
	return s.Aggregate(ctx, control.AggregatedAPI{Group: appsGroup, Version: "v1alpha1", Namespace: apiNamespace, Service: apiName, Port: port, CA: ca})
}

// request is one for apps of a kind.
type request struct {
	*http.Request
	kind            k8sclient.Kind[App]
	namespace, name string
}

// Handler serves the API.
func (s *AppsAPI) Handler() http.Handler {
	const base = "/apis/" + appsVersion
	routes, served := http.NewServeMux(), metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: appsVersion}
	for _, kind := range []k8sclient.Kind[App]{Instances, Disks} {
		// Watches work. They are not announced, which keeps the garbage collector from following every release twice.
		served.APIResources = append(served.APIResources,
			metav1.APIResource{Name: kind.Resource, Kind: kind.Name, Namespaced: true, Verbs: []string{"get", "list", "create", "update", "patch", "delete"}})
		parse := func(r *http.Request) request { return request{r, kind, r.PathValue("namespace"), r.PathValue("name")} }
		handle := func(pattern string, serve func(request) (*App, error)) {
			routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
				app, err := serve(parse(r))
				reply(w, app, err)
			})
		}
		all := base + "/namespaces/{namespace}/" + kind.Resource
		for _, path := range []string{all, base + "/" + kind.Resource} {
			routes.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { s.listOrWatch(w, parse(r)) })
		}
		handle("POST "+all, s.create)
		handle("GET "+all+"/{name}", s.get)
		handle("PUT "+all+"/{name}", s.update)
		handle("PATCH "+all+"/{name}", s.update)
		handle("DELETE "+all+"/{name}", s.delete)
	}
	routes.HandleFunc("GET "+base, func(w http.ResponseWriter, _ *http.Request) { reply(w, served, nil) })
	return http.MaxBytesHandler(routes, maxRequest)
}

// reply gives any error that is not itself a status as a server error, even if it wraps one.
func reply(w http.ResponseWriter, document any, err error) {
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
		if own, ok := err.(apierrors.APIStatus); ok {
			status = own.Status()
		}
		status.APIVersion, status.Kind = "v1", "Status"
		w.WriteHeader(int(status.Code))
		document = status
	}
	_ = json.NewEncoder(w).Encode(document) // the API server reports a broken reply
}

func (s *AppsAPI) get(r request) (*App, error) {
	app := s.view.get(r.kind.Name, r.namespace, r.name)
	if app == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: appsGroup, Resource: r.kind.Resource}, r.name)
	}
	return app, nil
}

// create makes the release even for a dry run.
func (s *AppsAPI) create(r request) (*App, error) {
	var app App
	if err := json.NewDecoder(r.Body).Decode(&app); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if longest := maxReleaseName - len(prefixes[r.kind.Name]); len(validation.IsDNS1035Label(app.Name)) > 0 || len(app.Name) > longest {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: appsGroup, Kind: r.kind.Name}, app.Name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "name"), app.Name, fmt.Sprintf("must be a DNS-1035 label of at most %d characters", longest)),
		})
	}
	if err := s.admit(r, app); err != nil {
		return nil, err
	}
	made, err := releases.In(s.Kube, r.namespace).Create(r.Context(), app.release(r.kind.Name, s.actions[r.kind.Name]))
	if err != nil {
		return nil, fmt.Errorf("failed to create HelmRelease: %w", err)
	}
	return made.app(), nil
}

// admit asks in the name of the request's author. The real API, from 1.5 on, also asks about updates and deletions.
func (s *AppsAPI) admit(r request, app App) error {
	config := rest.CopyConfig(s.admin)
	config.Impersonate = rest.ImpersonationConfig{UserName: r.Header.Get("X-Remote-User"), Groups: r.Header.Values("X-Remote-Group")}
	author, err := dynamic.NewForConfig(config)
	app.APIVersion, app.Kind = appsGroup+"/"+AdmissionVersion, r.kind.Name
	var object unstructured.Unstructured
	if err := errors.Join(err, object.UnmarshalJSON([]byte(control.JSON(app)))); err != nil {
		return err
	}
	_, err = author.Resource(schema.GroupVersionResource{Group: appsGroup, Version: AdmissionVersion, Resource: r.kind.Resource}).
		Namespace(r.namespace).Create(r.Context(), &object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

// update applies a patch, with its tests, to the cached app, and writes the result over whatever is there by now.
func (s *AppsAPI) update(r request) (*App, error) {
	cached, err := s.get(r)
	if err != nil {
		return nil, err
	}
	app, err := r.applyTo(cached)
	if err != nil {
		return nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
	}
	all, next := releases.In(s.Kube, r.namespace), app.release(r.kind.Name, s.actions[r.kind.Name])
	for {
		live, err := all.Get(r.Context(), next.Name)
		if live == nil || live.UID != cached.UID {
			return nil, errors.Join(errors.New("failed to update HelmRelease: it is gone"), err)
		}
		next.ResourceVersion = live.ResourceVersion
		switch written, err := all.Update(r.Context(), next); {
		case err == nil:
			return written.app(), nil
		case !apierrors.IsConflict(err):
			return nil, fmt.Errorf("failed to update HelmRelease: %w", err)
		}
	}
}

func (r request) applyTo(cached *App) (*App, error) {
	body, err := io.ReadAll(r.Body)
	switch before := []byte(control.JSON(cached)); {
	case err != nil || r.Method == http.MethodPut:
	case r.Header.Get("Content-Type") == string(types.JSONPatchType):
		var patch jsonpatch.Patch
		if patch, err = jsonpatch.DecodePatch(body); err == nil {
			body, err = patch.Apply(before)
		}
	default:
		body, err = jsonpatch.MergePatch(before, body)
	}
	if err != nil {
		return nil, err
	}
	app := &App{}
	err = json.Unmarshal(body, app)
	app.Name, app.UID = cached.Name, cached.UID
	return app, err
}

// delete goes by the name alone.
func (s *AppsAPI) delete(r request) (*App, error) {
	app, err := s.get(r)
	if err != nil {
		return nil, err
	}
	if err := s.releases.Namespace(r.namespace).Delete(r.Context(), prefixes[r.kind.Name]+r.name, metav1.DeleteOptions{}); err != nil {
		return nil, fmt.Errorf("failed to delete HelmRelease: %w", err)
	}
	return app, nil
}
