// Package wave holds the activities of a wave. They only read.
package wave

import (
	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/activities/execution"
	"github.com/vmferry/vmferry/activities/preflight"
)

// Register adds the package's activities.
func Register(r *execution.Registry, checker preflight.Checker) {
	execution.Define(r, activities.Survey, surveyor{checker}.survey)
	execution.Define(r, activities.WaitForNews, waitForNews)
}
