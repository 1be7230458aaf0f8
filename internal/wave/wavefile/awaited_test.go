package wavefile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

func TestWhoWaitsForAMembersChecks(t *testing.T) {
	wave := read(t, `{apiVersion: vmferry.io/v1, name: w, source: lab, defaults: {namespace: tenant-a}, vms: [alone], apps: [
  {name: shop, tiers: [[db], [web, spare]]}, {name: reports, after: [shop], tiers: [[report]]}, {name: mail, hooks: {afterStart: [dns]}, tiers: [[mx1, mx2]]}]}`).Wave
	members := wavefile.Members(wave)
	for _, c := range []struct{ off, running, want string }{
		{"db", "web", `the next tier of app "shop"`},
		{"spare", "report", `app "reports"`},
		{"mx1", "mx2", `the afterStart hook of app "mail"`},
		{"spare", "web", ""},
		{"spare", "db", ""},
		{"db", "alone", ""},
		{"alone", "web", ""},
	} {
		for place, m := range members {
			if m.Input.VM == c.off {
				assert.Equal(t, c.want, wavefile.AwaitedBy(wave, members, place, func(i int) bool { return members[i].Input.VM == c.running }), c)
			}
		}
	}
}
