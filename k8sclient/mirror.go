package k8sclient

import (
	"context"
	"fmt"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Mirror is a summary of each object of a set, kept up to date by a watch.
// It can lag, so it never decides which copy runs, or what is deleted.
type Mirror[S any] struct {
	store    cache.Store
	informer cache.Controller
	// watching is true while a watch is open.
	watching atomic.Bool
}

type summarized[S any] struct {
	metav1.ObjectMeta
	summary S
}

// notedWatch notes its own end. An informer stops each watch that it is done with, also one that has broken.
type notedWatch struct {
	watch.Interface
	open *atomic.Bool
}

func (w *notedWatch) Stop() {
	w.open.Store(false)
	w.Interface.Stop()
}

// NewMirror follows the objects that match a label selector until ctx ends, and keeps only what summarize makes of each.
func NewMirror[T, S any](ctx context.Context, o Objects[T], selector string, summarize func(*T) S) *Mirror[S] {
	m := &Mirror[S]{}
	source := o.client.listWatch(feedKey{o.kind.resource(), o.namespace, selector})
	open := source.WatchFuncWithContext
	source.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		opened, err := open(ctx, options)
		if m.watching.Store(err == nil); err != nil {
			return nil, err
		}
		return &notedWatch{opened, &m.watching}, nil
	}
	m.store, m.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{}, Handler: cache.ResourceEventHandlerFuncs{},
		ListerWatcher: source,
		Transform: func(object any) (any, error) {
			whole, ok := object.(*unstructured.Unstructured)
			if !ok {
				return object, nil
			}
			typed := new(T)
			if err := convert(whole.Object, typed); err != nil {
				return nil, fmt.Errorf("read %s: %w", o.describe(whole.GetName()), err)
			}
			return &summarized[S]{identityOf(whole), summarize(typed)}, nil
		},
	})
	go m.informer.RunWithContext(ctx)
	return m
}

// SharedMirror is the client's one mirror of a set. The first call starts it, and all must summarize alike.
func SharedMirror[T, S any](o Objects[T], selector string, summarize func(*T) S) *Mirror[S] {
	c, key := o.client, feedKey{o.kind.resource(), o.namespace, selector}
	c.mu.Lock()
	defer c.mu.Unlock()
	m, started := c.mirrors[key].(*Mirror[S])
	if !started {
		m = NewMirror(c.watching, o, selector, summarize)
		c.mirrors[key] = m
	}
	return m
}

// Loaded reports whether the whole set has been read once.
func (m *Mirror[S]) Loaded() bool { return m.informer.HasSynced() }

// Current reports whether the set has been read and is being watched, so that it lags only by what is on its way.
func (m *Mirror[S]) Current() bool { return m.Loaded() && m.watching.Load() }

// List returns the summaries, in no order.
func (m *Mirror[S]) List() (summaries []S) {
	for _, item := range m.store.List() {
		summaries = append(summaries, item.(*summarized[S]).summary)
	}
	return summaries
}
