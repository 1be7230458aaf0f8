package wavefile

import (
	"fmt"
	"slices"

	"github.com/vmferry/vmferry/api"
)

// AwaitedBy names something that goes ahead because the member at this place has passed its checks, or returns "".
// starts reports whether a member's target is to be started: one that stays halted counts on nothing.
func AwaitedBy(wave api.Wave, members []Member, place int, starts func(place int) bool) string {
	own := members[place]
	if own.App == "" {
		return ""
	}
	hasHooks := len(AppOf(wave, own.App).Hooks.AfterStart) > 0
	for i, other := range members {
		switch {
		case other.App == "" || !starts(i):
		case other.App == own.App && other.Tier > own.Tier:
			return fmt.Sprintf("the next tier of app %.80q", own.App)
		case other.App == own.App && hasHooks:
			return fmt.Sprintf("the afterStart hook of app %.80q", own.App)
		case slices.Contains(AppOf(wave, other.App).After, own.App):
			return fmt.Sprintf("app %.80q", other.App)
		}
	}
	return ""
}
