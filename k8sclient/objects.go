package k8sclient

import (
	"context"
	"encoding/json"
	"fmt"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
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

func (o Objects[T]) api() dynamic.ResourceInterface {
	return o.client.api.Resource(o.kind.resource()).Namespace(o.namespace)
}

func (o Objects[T]) describe(name string) string {
	return o.kind.Name + " " + path.Join(o.namespace, name)
}

// Get reads an object from the server. It returns nil if there is none.
func (o Objects[T]) Get(ctx context.Context, name string) (*T, error) {
	found, err := o.api().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return o.decode("read", name, found, err)
}

// List reads the objects that match a label selector. Its error is NotFound
// when the cluster does not have the kind.
func (o Objects[T]) List(ctx context.Context, selector string) ([]*T, error) {
	return o.list(ctx, metav1.ListOptions{LabelSelector: selector})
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
	list, err := o.api().List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", o.describe(""), err)
	}
	items := make([]*T, len(list.Items))
	for i := range list.Items {
		if items[i], err = o.decode("read", list.Items[i].GetName(), &list.Items[i], nil); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Create makes an object. A field that the server does not know is an error.
func (o Objects[T]) Create(ctx context.Context, object *T) (*T, error) {
	body, err := o.encode(object)
	if err != nil {
		return nil, err
	}
	made, err := o.api().Create(ctx, body, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	return o.decode("create", body.GetName(), made, err)
}

// Update replaces an object, if its resource version is still current.
// T must hold all of the object's fields.
func (o Objects[T]) Update(ctx context.Context, object *T) (*T, error) { return o.update(ctx, object) }

// UpdateStatus replaces an object's status, if its resource version is still current.
func (o Objects[T]) UpdateStatus(ctx context.Context, object *T) (*T, error) {
	return o.update(ctx, object, "status")
}

func (o Objects[T]) update(ctx context.Context, object *T, subresource ...string) (*T, error) {
	body, err := o.encode(object)
	if err != nil {
		return nil, err
	}
	updated, err := o.api().Update(ctx, body, metav1.UpdateOptions{}, subresource...)
	return o.decode("update", body.GetName(), updated, err)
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
	patched, err := o.api().Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict})
	return o.decode("patch", name, patched, err)
}

// Merge applies a JSON merge patch.
func (o Objects[T]) Merge(ctx context.Context, name, patch string) (*T, error) {
	patched, err := o.api().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict})
	return o.decode("patch", name, patched, err)
}

// Delete removes the very object that was read, and not a later one of the
// same name. Absence is success.
func (o Objects[T]) Delete(ctx context.Context, object *T, propagation metav1.DeletionPropagation) error {
	meta := metaOf(object)
	if meta.GetDeletionTimestamp() != nil {
		return nil
	}
	err := o.api().Delete(ctx, meta.GetName(), metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(meta.GetUID())),
		PropagationPolicy: &propagation,
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete %s: %w", o.describe(meta.GetName()), err)
	}
	return nil
}

func metaOf[T any](object *T) metav1.Object {
	return any(object).(metav1.ObjectMetaAccessor).GetObjectMeta()
}

func (o Objects[T]) encode(object *T) (*unstructured.Unstructured, error) {
	body := &unstructured.Unstructured{}
	if err := convert(object, &body.Object); err != nil {
		return nil, fmt.Errorf("encode %s: %w", o.kind.Name, err)
	}
	body.SetAPIVersion(o.kind.APIVersion)
	body.SetKind(o.kind.Name)
	return body, nil
}

func (o Objects[T]) decode(verb, name string, body *unstructured.Unstructured, err error) (*T, error) {
	object := new(T)
	if err == nil {
		err = convert(body.Object, object)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", verb, o.describe(name), err)
	}
	return object, nil
}

func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
