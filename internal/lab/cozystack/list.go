package cozystack

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/vmferry/vmferry/internal/lab/control"
)

// listOrWatch lists from the cache, whatever the limit, and watches the releases themselves.
func (s *AppsAPI) listOrWatch(w http.ResponseWriter, r request) {
	query := r.URL.Query()
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	matches := func(app *App) bool {
		return app.Kind == r.kind.Name && (r.namespace == "" || app.Namespace == r.namespace) && byLabel.Matches(labels.Set(app.Labels)) &&
			byField.Matches(fields.Set{"metadata.name": app.Name, "metadata.namespace": app.Namespace})
	}
	watching, _ := strconv.ParseBool(query.Get("watch")) // anything else is a list
	switch err := errors.Join(labelErr, fieldErr); {
	case err != nil:
		reply(w, nil, apierrors.NewBadRequest(err.Error()))
	case query.Has("sendInitialEvents"):
		reply(w, nil, apierrors.NewBadRequest("list first, and then watch"))
	case watching:
		s.watch(w, r, matches)
	default:
		found, version := s.view.list(matches)
		reply(w, struct {
			metav1.TypeMeta
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []*App          `json:"items"`
		}{metav1.TypeMeta{APIVersion: appsVersion, Kind: r.kind.Name + "List"}, metav1.ListMeta{ResourceVersion: version}, append([]*App{}, found...)}, nil)
	}
}

func (s *AppsAPI) watch(w http.ResponseWriter, r request, matches func(*App) bool) {
	changes, err := s.releases.Namespace(r.namespace).Watch(r.Context(),
		metav1.ListOptions{LabelSelector: kindLabel + "=" + r.kind.Name, ResourceVersion: r.URL.Query().Get("resourceVersion")})
	if err != nil {
		reply(w, nil, err)
		return
	}
	defer changes.Stop()
	w.Header().Set("Content-Type", "application/json")
	stream := http.NewResponseController(w)
	for stream.Flush() == nil {
		change, open := <-changes.ResultChan()
		if !open {
			return
		}
		event := struct {
			Type   watch.EventType `json:"type"`
			Object any             `json:"object"`
		}{change.Type, change.Object}
		if status, failed := change.Object.(*metav1.Status); failed {
			status.APIVersion, status.Kind = "v1", "Status"
		} else {
			var changed release
			if json.Unmarshal([]byte(control.JSON(change.Object)), &changed) != nil || !matches(changed.app()) {
				continue
			}
			event.Object = changed.app()
		}
		_ = json.NewEncoder(w).Encode(event) // the next flush fails too
	}
}
