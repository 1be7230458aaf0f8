package k8sclient

import (
	"context"
	"path"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Watch names an object whose changes wake a wait.
type Watch struct {
	feed   feedKey
	object string
}

// Watch returns a Watch on one object of the set. Waits that use the same set
// and label selector share one informer.
func (o Objects[T]) Watch(selector, namespace, name string) Watch {
	return Watch{feedKey{o.kind.resource(), o.namespace, selector}, path.Join(namespace, name)}
}

// Subscribe returns a channel that is ready after any of the objects changes.
// It is only a hint: decisions rest on a fresh read. Call stop when done.
func (c *Client) Subscribe(watches ...Watch) (changed <-chan struct{}, stop func()) {
	wake := make(chan struct{}, 1)
	for _, w := range watches {
		c.feed(w.feed).add(w.object, wake)
	}
	return wake, func() {
		for _, w := range watches {
			c.feed(w.feed).remove(w.object, wake)
		}
	}
}

type feedKey struct {
	resource            schema.GroupVersionResource
	namespace, selector string
}

type feed struct {
	mu      sync.Mutex
	waiting map[string]map[chan struct{}]bool
}

func (c *Client) feed(key feedKey) *feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.feeds[key]; f != nil {
		return f
	}
	f := &feed{waiting: map[string]map[chan struct{}]bool{}}
	c.feeds[key] = f
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType:    &unstructured.Unstructured{},
		ListerWatcher: c.listWatch(key),
		Transform:     keepIdentity,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: f.notify, DeleteFunc: f.notify, UpdateFunc: func(_, object any) { f.notify(object) },
		},
	})
	go informer.RunWithContext(c.watching)
	return f
}

func (c *Client) listWatch(key feedKey) *cache.ListWatch {
	resource := c.streams.Resource(key.resource).Namespace(key.namespace)
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = key.selector
			return resource.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = key.selector
			return resource.Watch(ctx, options)
		},
	}
}

// keepIdentity drops an object's content, which nobody reads from the cache.
func keepIdentity(object any) (any, error) {
	whole, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	return &Meta{identityOf(whole)}, nil
}

// identityOf keeps only what names an object. The worker holds one for every watched object, and a small struct costs the garbage collector less than maps.
func identityOf(whole *unstructured.Unstructured) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: whole.GetNamespace(), Name: whole.GetName(), ResourceVersion: whole.GetResourceVersion()}
}

func (f *feed) add(object string, wake chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.waiting[object] == nil {
		f.waiting[object] = map[chan struct{}]bool{}
	}
	f.waiting[object][wake] = true
}

func (f *feed) remove(object string, wake chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.waiting[object], wake); len(f.waiting[object]) == 0 {
		delete(f.waiting, object)
	}
}

func (f *feed) notify(object any) {
	key, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
	if err != nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for wake := range f.waiting[key] {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}
