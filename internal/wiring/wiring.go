// Package wiring carries what package worker gives to package activities, so that neither has to export it.
package wiring

import (
	"github.com/vmferry/vmferry/internal/adapter/cdi"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/rules/timing"
	"github.com/vmferry/vmferry/k8sclient"
)

// Dependencies are a worker's connections and settings.
type Dependencies struct {
	Kube *k8sclient.Client
	// Namespace is the control namespace.
	Namespace string
	// Allowed holds the patterns, as for path.Match, of the namespaces to import into.
	Allowed   []string
	Inventory forklift.Inventory
	VCenters  *vsphere.Pool
	Timing    timing.Timing
	// UploadProxy serves the direct engine.
	UploadProxy cdi.Access
}
