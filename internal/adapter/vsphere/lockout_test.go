package vsphere_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/adapter/vsphere"
	"github.com/vmferry/vmferry/internal/lab/estate"
)

func TestFourWorkersWithAWrongPasswordDoNotLockTheAccount(t *testing.T) {
	f := start(t, estate.VM{Name: "any"})
	var seconds atomic.Int64
	now := func() time.Time { return time.Unix(seconds.Load(), 0) }
	f.simulator.EnforceLockout(now)
	wrong, workers := f.login, make([]vsphere.Pool, 4)
	wrong.Password = "wrong"
	for i := range workers {
		workers[i].SetClock(now)
	}
	for ; seconds.Load() < 400; seconds.Add(10) {
		for i := range workers {
			for _, source := range []string{"east", "west"} {
				_, err := workers[i].VCenter(t.Context(), source, wrong).UUID(t.Context())
				require.ErrorContains(t, err, "LoginFailed")
			}
		}
	}
	_, err := workers[0].VCenter(t.Context(), "east", f.login).UUID(t.Context())
	require.NoError(t, err, "a corrected password is tried at once, and the account is open")
}
