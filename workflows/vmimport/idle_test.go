package vmimport_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"

	"github.com/vmferry/vmferry/activities"
	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

func TestOnlyAWaitWithNoVMDownGivesItsWorkerMinutes(t *testing.T) {
	s := newSite(t)
	s.env.RegisterActivityWithOptions(func(context.Context, activities.SlotsInput) (activities.Slots, error) {
		return activities.Slots{Pending: "free slots"}, nil
	}, activity.RegisterOptions{Name: activities.RequestSlots.Name})
	patient := map[string]time.Duration{}
	s.env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, _ converter.EncodedValues) {
		if info.HeartbeatTimeout != timing.Default().Heartbeat {
			patient[info.ActivityType.Name] = info.HeartbeatTimeout
		}
	})
	s.run(api.ImportInput{Cutover: api.CutoverAuto}, api.PhaseSucceeded)
	assert.Equal(t, map[string]time.Duration{"WaitForSlots": timing.Default().IdleHeartbeat}, patient)
}
