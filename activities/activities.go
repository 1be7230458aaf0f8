// Package activities is the contract between workflows and activities: the activities' names, and
// the types of their arguments and results. All of these are stored in histories.
//
// The code is in the packages below, by the part of the path that it serves. Each activity reads what
// it needs from the VM's record, is safe to repeat, and may be cut short at any write.
//
// None of this is for other modules to import: see packages starter and worker.
package activities

import "github.com/vmferry/vmferry/api"

// WaitQueue is the task queue of the activities that wait, so that they never
// take the slot of one that acts.
const WaitQueue = api.TaskQueue + "-waits"

// Permanent is the type of an activity error that trying again will not cure.
// Its details are an api.Error. It is not marked non-retryable, because the
// steps that put a source back are retried whatever the error.
const Permanent = "Permanent"

// Ref names a record and the run that holds it. A step refuses to act on a
// record that another run holds.
type Ref struct {
	Record string `json:"record"`
	// Run is the workflow's first run id.
	Run string `json:"run"`
}

// Referrer is an argument that is a Ref, or embeds one.
type Referrer interface{ Reference() Ref }

// Reference returns the Ref itself.
func (r Ref) Reference() Ref { return r }
