package vsphere

import (
	"errors"
	"sync"
	"time"

	"github.com/vmware/govmomi/vim25"

	"github.com/vmferry/vmferry/api"
)

// refusalMemory spaces out logins with a wrong password. By default vCenter locks an account after five
// in three minutes, so at one from each worker in a little more than that, four workers cannot lock it.
const refusalMemory = 3*time.Minute + 10*time.Second

// refusals knows each account and password that a pool has been given. Several sources may share one.
type refusals struct {
	// clock is nil for the real one.
	clock    func() time.Time
	accounts map[Login]*account
}

// of needs the pool's lock.
func (r *refusals) of(login Login) *account {
	key := Login{URL: login.URL, User: login.User, Password: login.Password}
	if r.accounts == nil {
		r.accounts = map[Login]*account{}
	}
	if r.accounts[key] == nil {
		r.accounts[key] = &account{now: time.Now}
		if r.clock != nil {
			r.accounts[key].now = r.clock
		}
	}
	return r.accounts[key]
}

// account is a user with one password.
type account struct {
	now func() time.Time

	mu           sync.Mutex
	refusal      error
	refusedUntil time.Time
}

// try logs in, unless vCenter has just refused the password.
func (a *account) try(login func() (*vim25.Client, error)) (*vim25.Client, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.now().Before(a.refusedUntil) {
		return nil, a.refusal
	}
	client, err := login()
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeLoginFailed {
		a.refusal, a.refusedUntil = err, a.now().Add(refusalMemory)
	}
	return client, err
}
