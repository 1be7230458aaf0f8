// Package worker wires and runs a vmferry worker.
package worker

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/worker"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/cdi"
	"github.com/vmferry/vmferry/internal/forklift"
	"github.com/vmferry/vmferry/internal/timing"
	"github.com/vmferry/vmferry/internal/vsphere"
	"github.com/vmferry/vmferry/k8sclient"
	"github.com/vmferry/vmferry/workflows"
)

// The defaults of Options.
const (
	DefaultControlNamespace  = "vmferry"
	DefaultForkliftNamespace = "cozy-forklift"
	DefaultCDINamespace      = cdi.DefaultNamespace
	DefaultAllowedNamespace  = "tenant-*"
)

const (
	// waitSlots is high because a waiting activity costs little more than a goroutine.
	waitSlots   = 10_000
	stopTimeout = 5 * time.Second
)

// Options configures a worker. Temporal and Kube are required.
type Options struct {
	Temporal client.Client
	// TemporalNamespace is the one that Temporal was dialled with.
	TemporalNamespace string
	Kube              *rest.Config
	Logger            *zap.Logger

	// ControlNamespace holds sources, records and Forklift's objects.
	ControlNamespace string
	// AllowedNamespaces holds patterns, as for path.Match, of the namespaces to import into.
	AllowedNamespaces []string
	ForkliftNamespace string
	// InventoryURL replaces the address of the Service in ForkliftNamespace, and
	// InventoryCAFile the CA in its Secret. InventoryServerName is the name to
	// expect in its certificate, when that is not the URL's host.
	InventoryURL, InventoryCAFile, InventoryServerName string
	// UploadProxyURL replaces the address of CDI's upload proxy, which is otherwise its Service in CDINamespace
	// for a worker in the cluster, and its published one for any other. UploadProxyCAFile adds to the cluster's CAs for it.
	CDINamespace, UploadProxyURL, UploadProxyCAFile string
	// Deadlines changes the defaults, as in "shutdown=5m,stall=1h".
	Deadlines string
}

// Validate checks the settings that are text.
func (o Options) Validate() error {
	for _, pattern := range o.AllowedNamespaces {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("the namespace pattern %q is not valid: write a name, or one with * such as tenant-*", pattern)
		}
	}
	if address, err := url.Parse(o.InventoryURL); o.InventoryURL != "" && (err != nil || address.Scheme != "https" || address.Host == "") {
		return fmt.Errorf("the inventory URL %q must start with https://, because a token is sent to it", o.InventoryURL)
	}
	_, err := timing.Parse(o.Deadlines)
	return cmp.Or(err, o.uploadProxy().Validate())
}

func (o Options) uploadProxy() cdi.Access {
	return cdi.Access{Namespace: o.CDINamespace, URL: o.UploadProxyURL, CAFile: o.UploadProxyCAFile}
}

// Run works until ctx ends. Imports that are under way go on in the next worker.
func Run(ctx context.Context, o Options) error {
	if err := o.Validate(); err != nil {
		return err
	}
	logger := cmp.Or(o.Logger, zap.NewNop())
	kube, err := k8sclient.New(o.Kube)
	if err != nil {
		return err
	}
	defer kube.Close()
	steps := o.activities(kube)
	defer steps.VCenters.Close(context.WithoutCancel(ctx))

	fatal := make(chan error, 2)
	options := sdk.Options{
		// A cancel reaches an activity only in the reply to a heartbeat.
		MaxHeartbeatThrottleInterval: time.Second,
		WorkerStopTimeout:            stopTimeout,
		OnFatalError:                 func(err error) { fatal <- err },
	}
	acting := sdk.New(o.Temporal, api.TaskQueue, options)
	options.DisableWorkflowWorker, options.MaxConcurrentActivityExecutionSize, options.WorkerStopTimeout = true, waitSlots, time.Second
	waiting := sdk.New(o.Temporal, activities.WaitQueue, options)
	searchable := ensureSearchAttributes(ctx, o.Temporal, cmp.Or(o.TemporalNamespace, client.DefaultNamespace), logger)
	workflows.Workflows{Timing: steps.Timing, SearchAttributes: searchable}.Register(acting)
	for _, w := range []sdk.Worker{waiting, acting} {
		w.RegisterActivity(steps)
		if err := w.Start(); err != nil {
			return fmt.Errorf("start the worker: %w", err)
		}
		defer w.Stop()
	}
	logger.Info("vmferry worker is ready", zap.String("cluster", o.Kube.Host), zap.String("controlNamespace", steps.Namespace),
		zap.Strings("allowedNamespaces", steps.Allowed), zap.String("inventory", steps.Inventory.URL))
	select {
	case <-ctx.Done():
		return nil
	case err := <-fatal:
		return fmt.Errorf("the worker stopped: %w", err)
	}
}

func (o Options) activities(kube *k8sclient.Client) *activities.Activities {
	a := &activities.Activities{
		Kube: kube, Namespace: cmp.Or(o.ControlNamespace, DefaultControlNamespace), Allowed: o.AllowedNamespaces, VCenters: &vsphere.Pool{},
	}
	a.UploadProxy = o.uploadProxy()
	a.UploadProxy.APIServer = o.Kube.Host
	a.Timing, _ = timing.Parse(o.Deadlines) // Validate has read it
	if len(a.Allowed) == 0 {
		a.Allowed = []string{DefaultAllowedNamespace}
	}
	a.Inventory = forklift.Client{Kube: kube, Namespace: a.Namespace}.Inventory(forklift.Access{
		ForkliftNamespace: cmp.Or(o.ForkliftNamespace, DefaultForkliftNamespace), Config: o.Kube,
		URL: strings.TrimSuffix(o.InventoryURL, "/"), CAFile: o.InventoryCAFile, ServerName: o.InventoryServerName,
	})
	return a
}
