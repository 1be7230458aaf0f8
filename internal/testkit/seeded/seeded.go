// Package seeded makes property tests repeatable. Import it for its effect, from tests only.
// Pass -rapid.seed=0 for a random seed.
package seeded

import (
	"flag"

	_ "pgregory.net/rapid" // It defines the flags.
)

func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
