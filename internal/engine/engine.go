// Package engine says what an engine is: the part of an import that fills one staged volume for each disk.
// Everything else on the path is the same for all engines, and reaches them only through Engine.
package engine

import (
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
)

// Engine is one way to copy disks. Each side is used by another part of vmferry.
type Engine interface {
	// Name is what inputs and records call the engine.
	Name() string
	WorkflowSide
	ActivitySide
	CollectorSide
}

// ForUploads is the name of the engine that the Upload workflow uses. Its driver is a ReceivingDriver.
const ForUploads = record.UploadEngine

// Set is the engines that a program knows.
type Set []Engine

// Find refuses a name that no engine has, as a record of a later release may hold.
func (s Set) Find(name string) (Engine, *api.Error) {
	var known []string
	for _, e := range s {
		if e.Name() == name {
			return e, nil
		}
		known = append(known, e.Name())
	}
	return nil, api.Errorf(api.CodeInvalidInput, "This vmferry has no engine %q, only %s. Upgrade it, or choose one of those.", name, strings.Join(known, ", "))
}
