// Package activities holds the steps of an import. Each reads what it needs from
// the VM's record, is safe to repeat, and may be cut short at any write.
//
// Programs start vmferry's workflows through package starter and run them
// through package worker; they have no need to call an activity.
package activities

import (
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/cozystack"
	"github.com/vmferry/vmferry/internal/adapter/forklift"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/disk/pump"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/wiring"
)

// WaitQueue is the task queue of the activities that wait, so that they never
// take the slot of one that acts.
const WaitQueue = api.TaskQueue + "-waits"

// Activities is what the steps share. Its exported methods are the activities,
// and their names are stored in histories.
type Activities struct {
	dependencies
	bandwidth pump.Limits
}

type dependencies = wiring.Dependencies

// New returns the activities of one worker. Only package worker can call it.
func New(d wiring.Dependencies) *Activities { return &Activities{dependencies: d} }

func (a *Activities) sources() source.Store {
	return source.Store{Kube: a.Kube, Namespace: a.Namespace}
}
func (a *Activities) records() record.Store {
	return record.Store{Kube: a.Kube, Namespace: a.Namespace}
}
func (a *Activities) cluster() cozystack.Cluster { return cozystack.Cluster{Kube: a.Kube} }

func (a *Activities) forklift() forklift.Client {
	return forklift.Client{Kube: a.Kube, Namespace: a.Namespace}
}

// Ref names a record and the run that holds it. A step refuses to act on a
// record that another run holds.
type Ref struct {
	Record string `json:"record"`
	// Run is the workflow's first run id.
	Run string `json:"run"`
}

// AttemptRef names one try at the transfer.
type AttemptRef struct {
	Ref
	Attempt int `json:"attempt"`
}
