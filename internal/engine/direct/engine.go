// Package direct is an engine.
package direct

import "github.com/vmferry/vmferry/api"

// Engine implements engine.Engine.
type Engine struct{}

// Name is what inputs and records call the engine.
func (Engine) Name() string { return api.EngineDirect }
