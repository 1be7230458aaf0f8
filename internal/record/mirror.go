package record

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

// Mirror keeps a summary of every record until ctx ends. summarize gets nil for one that cannot be read.
func Mirror[S any](ctx context.Context, s Store, summarize func(*Record) S) *k8sclient.Mirror[S] {
	return k8sclient.NewMirror(ctx, s.configMaps(), recordLabel, func(stored *corev1.ConfigMap) S {
		r, _ := s.decode(stored) // its own import, and the report, say what is wrong with it
		return summarize(r)
	})
}
