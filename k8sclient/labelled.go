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
func (o Objects[T]) Labelled(ctx context.Context) (found []Labelled, err error) {
	objects, err := o.List(ctx, OwnerLabel)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	for _, object := range objects {
		meta := metaOf(object)
		found = append(found, Labelled{o.kind.Name, meta.GetNamespace(), meta.GetName(), Owner(meta.GetLabels()[OwnerLabel])})
	}
	return found, err
}
