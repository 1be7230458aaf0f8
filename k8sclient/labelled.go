package k8sclient

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Labelled is an object that carries OwnerLabel.
type Labelled struct {
	Kind, Namespace, Name string
	Owner                 Owner
}

// Labelled lists the objects of every owner. A cluster that does not have the kind has none.
func (o Objects[T]) Labelled(ctx context.Context) ([]Labelled, error) {
	return o.LabelledWith(ctx, OwnerLabel)
}

// LabelledWith is Labelled for the objects that match a label selector.
func (o Objects[T]) LabelledWith(ctx context.Context, selector string) (found []Labelled, err error) {
	objects, err := o.List(ctx, selector)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, object := range objects {
		meta := metaOf(object)
		found = append(found, Labelled{o.kind.Name, meta.GetNamespace(), meta.GetName(), Owner(meta.GetLabels()[OwnerLabel])})
	}
	return found, err
}
