package k8sclient

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// request addresses the set. Replies are decoded straight into T, where the dynamic client would go through maps and back.
func (o Objects[T]) request(verb string) *rest.Request {
	resource := o.kind.resource()
	root := "/apis"
	if resource.Group == "" {
		root = "/api"
	}
	return o.client.api.Verb(verb).SetHeader("Accept", runtime.ContentTypeJSON).
		AbsPath(root, resource.Group, resource.Version).NamespaceIfScoped(o.namespace, o.namespace != "").Resource(resource.Resource)
}

// send makes a request, and reads its reply into a new R.
func send[R any](ctx context.Context, request *rest.Request) (*R, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	reply := new(R)
	body, _ := result.Raw() // its error is the one above, with less detail
	return reply, json.Unmarshal(body, reply)
}

// call is send for a request about one object.
func (o Objects[T]) call(ctx context.Context, verb, name string, request *rest.Request) (*T, error) {
	object, err := send[T](ctx, request)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", verb, o.describe(name), err)
	}
	return object, nil
}

// write sends an object, which need not name its own kind.
func (o Objects[T]) write(ctx context.Context, verb string, request *rest.Request, object *T) (*T, error) {
	var fields map[string]json.RawMessage
	if err := convert(object, &fields); err != nil {
		return nil, fmt.Errorf("encode %s: %w", o.kind.Name, err)
	}
	fields["apiVersion"], fields["kind"] = strconv.AppendQuote(nil, o.kind.APIVersion), strconv.AppendQuote(nil, o.kind.Name)
	return o.call(ctx, verb, metaOf(object).GetName(), withJSON(request, fields))
}

// withJSON sets a body that is known to be encodable.
func withJSON(request *rest.Request, body any) *rest.Request {
	encoded, _ := json.Marshal(body)
	return request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(encoded)
}

// strict has the server refuse a field that it does not know.
func strict(request *rest.Request) *rest.Request {
	return request.Param("fieldValidation", metav1.FieldValidationStrict)
}

func withOptions(request *rest.Request, options metav1.ListOptions) *rest.Request {
	return request.SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func convert(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}
