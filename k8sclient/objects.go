package k8sclient

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Kind is a type of object, read into T. T embeds metav1.ObjectMeta, and may
// hold only the fields that its user needs.
type Kind[T any] struct {
	APIVersion, Name, Resource string
}

// Meta is an object of which only the metadata matters.
type Meta struct {
	metav1.ObjectMeta `json:"metadata"`
}

// Objects is the objects of one kind in one namespace.
type Objects[T any] struct {
	kind      Kind[T]
	client    *Client
	namespace string
}

// In selects a namespace. It is empty for all namespaces, and for kinds that have none.
func (k Kind[T]) In(client *Client, namespace string) Objects[T] {
	return Objects[T]{kind: k, client: client, namespace: namespace}
}

func (k Kind[T]) resource() schema.GroupVersionResource {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Name).GroupVersion().WithResource(k.Resource)
}

func (o Objects[T]) describe(name string) string {
	return o.kind.Name + " " + path.Join(o.namespace, name)
}

// Get reads an object from the server. It returns nil if there is none.
func (o Objects[T]) Get(ctx context.Context, name string) (*T, error) {
	found, err := o.call(ctx, "read", name, o.request(http.MethodGet).Name(name))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return found, err
}

// List reads the objects that match a label selector. Its error is NotFound
// when the cluster does not have the kind.
func (o Objects[T]) List(ctx context.Context, selector string) ([]*T, error) {
	return o.list(ctx, metav1.ListOptions{LabelSelector: selector})
}

// ListCached is List from the API server's own cache, which can lag by a moment. Some servers answer List by decoding every object
// of the kind, whatever the selector. With the resource version of an object of this kind, the answer is at least as new as that.
func (o Objects[T]) ListCached(ctx context.Context, selector, notOlderThan string) ([]*T, error) {
	return o.list(ctx, metav1.ListOptions{
		LabelSelector: selector, ResourceVersion: cmp.Or(notOlderThan, "0"), ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	})
}

// Served reports whether the cluster has the kind.
func (o Objects[T]) Served(ctx context.Context) (bool, error) {
	_, err := o.list(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (o Objects[T]) list(ctx context.Context, options metav1.ListOptions) ([]*T, error) {
	list, err := send[struct{ Items []*T }](ctx, withOptions(o.request(http.MethodGet), options))
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", o.describe(""), err)
	}
	return list.Items, nil
}

// Create makes an object. A field that the server does not know is an error.
func (o Objects[T]) Create(ctx context.Context, object *T) (*T, error) {
	return o.write(ctx, "create", strict(o.request(http.MethodPost)), object)
}

// DryRun returns the object that a manifest in JSON would make, once admitted. Nothing is stored.
func (o Objects[T]) DryRun(ctx context.Context, manifest string) (*T, error) {
	return o.call(ctx, "try out", "", withJSON(strict(o.request(http.MethodPost)).Param("dryRun", metav1.DryRunAll), json.RawMessage(manifest)))
}

// Update replaces an object, if its resource version is still current.
// T must hold all of the object's fields.
func (o Objects[T]) Update(ctx context.Context, object *T) (*T, error) { return o.update(ctx, object) }

// UpdateStatus replaces an object's status, if its resource version is still current.
func (o Objects[T]) UpdateStatus(ctx context.Context, object *T) (*T, error) {
	return o.update(ctx, object, "status")
}

func (o Objects[T]) update(ctx context.Context, object *T, subresource ...string) (*T, error) {
	return o.write(ctx, "update", o.request(http.MethodPut).Name(metaOf(object).GetName()).SubResource(subresource...), object)
}

// Edit is one operation of a JSON patch. A "test" makes the rest conditional.
type Edit struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Edit applies a JSON patch.
func (o Objects[T]) Edit(ctx context.Context, name string, edits ...Edit) (*T, error) {
	patch, err := json.Marshal(edits)
	if err != nil {
		return nil, fmt.Errorf("encode a patch for %s: %w", o.describe(name), err)
	}
	return o.patch(ctx, name, types.JSONPatchType, patch)
}

// Merge applies a JSON merge patch.
func (o Objects[T]) Merge(ctx context.Context, name, patch string) (*T, error) {
	return o.patch(ctx, name, types.MergePatchType, []byte(patch))
}

func (o Objects[T]) patch(ctx context.Context, name string, kind types.PatchType, patch []byte) (*T, error) {
	return o.call(ctx, "patch", name, strict(o.request(http.MethodPatch)).Name(name).SetHeader("Content-Type", string(kind)).Body(patch))
}

// Delete removes the very object that was read, and not a later one of the
// same name. Absence is success.
func (o Objects[T]) Delete(ctx context.Context, object *T, propagation metav1.DeletionPropagation) error {
	meta := metaOf(object)
	if meta.GetDeletionTimestamp() != nil {
		return nil
	}
	err := withJSON(o.request(http.MethodDelete).Name(meta.GetName()), metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:     metav1.NewUIDPreconditions(string(meta.GetUID())),
		PropagationPolicy: &propagation,
	}).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", o.describe(meta.GetName()), err)
	}
	return nil
}

func metaOf[T any](object *T) metav1.Object {
	return any(object).(metav1.ObjectMetaAccessor).GetObjectMeta()
}
