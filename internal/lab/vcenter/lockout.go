package vcenter

import (
	"slices"
	"sync"
	"time"

	"github.com/vmware/govmomi/vim25/types"
)

// The default lockout policy of vCenter's single sign-on.
const (
	lockoutFailures = 5
	lockoutWindow   = 3 * time.Minute
	lockoutLasts    = 5 * time.Minute
)

type logins struct {
	mu sync.Mutex
	// now is nil while the account cannot be locked.
	now         func() time.Time
	failures    []time.Time
	lockedUntil time.Time
}

// EnforceLockout has wrong passwords lock the account, by the given clock. It is off at first, because tests share the account.
func (v *VCenter) EnforceLockout(now func() time.Time) {
	v.logins.mu.Lock()
	defer v.logins.mu.Unlock()
	v.logins.now = now
}

// admit refuses a login while the account is locked. The simulator refuses a wrong password itself.
func (l *logins) admit(v *VCenter, login *types.Login) types.BaseMethodFault {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.now == nil {
		return nil
	}
	now := l.now()
	if !v.Accepts(login.UserName, login.Password) {
		l.failures = append(slices.DeleteFunc(l.failures, func(at time.Time) bool { return now.Sub(at) > lockoutWindow }), now)
		if len(l.failures) >= lockoutFailures {
			l.lockedUntil = now.Add(lockoutLasts)
		}
	}
	if now.Before(l.lockedUntil) {
		return &types.InvalidLogin{}
	}
	return nil
}
