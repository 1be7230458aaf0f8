package vsphere_test

import (
	"fmt"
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
			// Each try is through another source with the same account, so only the pool can remember the refusal.
			_, err := workers[i].VCenter(t.Context(), fmt.Sprint("source-", seconds.Load()), wrong).UUID(t.Context())
			require.ErrorContains(t, err, "LoginFailed")
		}
	}
	_, err := workers[0].VCenter(t.Context(), "source-0", f.login).UUID(t.Context())
	require.NoError(t, err, "a corrected password is tried at once, and the account is open")
}
