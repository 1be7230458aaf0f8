package execution

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/timing"
)

// One disk of a handoff can be refused while the others' progress keeps waking the wait.
func TestAWaitThatIsWokenOftenStillGivesARefusalTimeToPass(t *testing.T) {
	refusedFor := func(t *testing.T, span time.Duration) (took time.Duration, err error) {
		run := (&Worker{Timing: timing.Default()}).newRun(record.Holder{}, "")
		hint, began := make(chan struct{}, 1), time.Now()
		err = run.Wait(t.Context(), Deadline{Hint: hint}, func() (string, error) {
			if time.Since(began) >= span {
				return "", nil
			}
			time.Sleep(10 * time.Millisecond)
			hint <- struct{}{}
			return "", apierrors.NewForbidden(schema.GroupResource{Resource: "persistentvolumeclaims"}, "disk", errors.New("exceeded quota"))
		})
		return time.Since(began), err
	}
	synctest.Test(t, func(t *testing.T) {
		_, err := refusedFor(t, 4*time.Second)
		require.NoError(t, err)

		took, err := refusedFor(t, time.Hour)
		coded, ok := errors.AsType[*api.Error](err)
		require.True(t, ok, err)
		assert.Equal(t, api.CodeQuotaExceeded, coded.Code)
		assert.Equal(t, 5*time.Second, took.Truncate(time.Second))
	})
}
