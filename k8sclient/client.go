// Package k8sclient reads and writes Kubernetes objects as small typed structs,
// with the habits that an import needs: writes that are safe to repeat, deletes
// that touch only our own objects, and waits that are woken by watches.
package k8sclient

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const requestTimeout = 30 * time.Second

// Client is a connection to one cluster.
type Client struct {
	api rest.Interface
	// streams has no time limit on a request.
	streams dynamic.Interface

	watching     context.Context
	stopWatching context.CancelFunc
	mu           sync.Mutex
	feeds        map[feedKey]*feed
	// mirrors has a *Mirror of some type for each key.
	mirrors map[feedKey]any
}

// New returns a client. Close it to stop its watches.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	// The server's own priority and fairness limits us; a second limit here would add downtime.
	config.QPS = -1
	streams, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("configure the Kubernetes client: %w", err)
	}
	config.Timeout = requestTimeout
	api, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, fmt.Errorf("configure the Kubernetes client: %w", err)
	}
	c := &Client{api: api, streams: streams, feeds: map[feedKey]*feed{}, mirrors: map[feedKey]any{}}
	c.watching, c.stopWatching = context.WithCancel(context.Background())
	return c, nil
}

// Close stops the client's watches.
func (c *Client) Close() { c.stopWatching() }
