// Package naming turns vSphere names into names that Cozystack accepts.
package naming

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/gosimple/unidecode"
	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

const (
	maxDiskName  = 45
	suffixLength = 8
)

// Targets returns a distinct VMInstance name for each VM of an estate, by id.
// A VM gets the plain form of its name if no other VM has the same plain form,
// or if it alone is spelt exactly so. Otherwise a hash of its id is added.
func Targets(estate []machine.Entry) map[string]string {
	plain := make([]string, len(estate))
	sharing, exact := map[string]int{}, map[string]int{}
	for i, vm := range estate {
		plain[i] = slug(vm.Name)
		sharing[plain[i]]++
		exact[vm.Name]++
	}
	names := make(map[string]string, len(estate))
	for i, vm := range estate {
		name := plain[i]
		owns := sharing[name] == 1 || name == vm.Name && exact[name] == 1
		if owns && name != "vm" && len(name) <= api.MaxNameLength {
			names[vm.ID] = name
			continue
		}
		// Another VM may be named exactly like the hashed form.
		for seed := vm.ID; sharing[name] > 0; seed += "+" {
			name = withHash(plain[i], seed, api.MaxNameLength)
		}
		names[vm.ID] = name
	}
	return names
}

// Disk returns the name of an instance's VMDisk, counted from 0.
func Disk(instance string, index int) string {
	suffix := fmt.Sprintf("-disk-%d", index)
	if room := maxDiskName - len(suffix); len(instance) > room {
		instance = withHash(instance, instance, room)
	}
	return instance + suffix
}

// Hash returns n hexadecimal digits that depend on every part.
func Hash(n int, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:])[:n]
}

func withHash(name, seed string, limit int) string {
	name = name[:min(len(name), limit-suffixLength-1)]
	return strings.TrimRight(name, "-") + "-" + Hash(suffixLength, seed)
}

// slug is a DNS-1035 label of any length.
func slug(name string) string {
	words := strings.FieldsFunc(strings.ToLower(unidecode.Unidecode(norm.NFKC.String(name))), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
	if len(words) == 0 || words[0][0] <= '9' {
		words = append([]string{"vm"}, words...)
	}
	return strings.Join(words, "-")
}
