// Package upload is an engine.
package upload

// Engine implements engine.Engine.
type Engine struct{}

// Name is what inputs and records call the engine.
func (Engine) Name() string { return "upload" }
