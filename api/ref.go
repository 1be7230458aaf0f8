package api

import (
	"errors"
	"strings"
)

// VMRef names a VM of a source.
type VMRef struct {
	Source string `json:"source"`
	// VM is an id (vm-42), a name or an inventory path.
	VM string `json:"vm"`
}

// Validate reports every problem that can be seen without a server.
func (r VMRef) Validate() *Error { return joinProblems(r.problems()) }

func (r VMRef) problems() []error {
	return []error{
		required("source", r.Source), label.validate("source", r.Source),
		required("vm", strings.TrimSpace(r.VM)), bounded("vm", r.VM),
	}
}

// ImportRef names an import that has closed, by its id or by its VM.
type ImportRef struct {
	ID     string `json:"id,omitempty"`
	Source string `json:"source,omitempty"`
	VM     string `json:"vm,omitempty"`
	// By, Ticket and Reason go into the record.
	By     string `json:"by,omitempty"`
	Ticket string `json:"ticket,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Validate reports every problem that can be seen without a server.
func (r ImportRef) Validate() *Error {
	problems := Decision{By: r.By, Ticket: r.Ticket, Reason: r.Reason}.problems()
	switch {
	case r.ID == "":
		problems = append(problems, VMRef{Source: r.Source, VM: r.VM}.problems()...)
	case r.Source != "" || r.VM != "":
		problems = append(problems, errors.New("give id, or source and vm, but not both"))
	}
	return joinProblems(problems)
}

// RecoverInput is the input of WorkflowRecover.
type RecoverInput struct {
	ImportRef
	// Keep names the copy that counts. It is needed only where the record and the two copies disagree.
	Keep Side `json:"keep,omitempty"`
}

// Validate reports every problem that can be seen without a server.
func (in RecoverInput) Validate() *Error {
	if failure := in.ImportRef.Validate(); failure != nil {
		return failure
	}
	return joinProblems([]error{oneOf("keep", string(in.Keep), string(SideSource), string(SideTarget))})
}

// ValidateSourceName checks the name of a source.
func ValidateSourceName(name string) *Error {
	return joinProblems([]error{required("source", name), label.validate("source", name)})
}

// AppRef names an app that a wave has moved.
type AppRef struct {
	// Wave is the wave's id or its name.
	Wave string `json:"wave"`
	App  string `json:"app"`
	// By, Ticket and Reason go into the records.
	By     string `json:"by,omitempty"`
	Ticket string `json:"ticket,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Validate reports every problem that can be seen without a server.
func (r AppRef) Validate() *Error {
	return joinProblems(append(Decision{App: r.App, By: r.By, Ticket: r.Ticket, Reason: r.Reason}.problems(),
		required("wave", r.Wave), bounded("wave", r.Wave), required("app", r.App)))
}
