package machine

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/vmferry/vmferry/api"
)

const maxListed = 10

// Find picks the VM that query means: an id, a whole path, a name, or the end
// of a path. It never guesses between two.
func Find(estate []Entry, query string) (Entry, error) {
	want := norm.NFC.String(query)
	for _, matches := range []func(Entry) bool{
		func(e Entry) bool { return e.ID == strings.TrimSpace(want) },
		func(e Entry) bool { return norm.NFC.String(e.Path) == want },
		func(e Entry) bool { return strings.HasSuffix(norm.NFC.String(e.Path), "/"+want) },
	} {
		switch found := filter(estate, matches); len(found) {
		case 0:
		case 1:
			return found[0], nil
		default:
			return Entry{}, api.Errorf(api.CodeVMAmbiguous, "%d VMs match %q: %s. Name one by its path or id.", len(found), query, list(found))
		}
	}
	near := filter(estate, func(e Entry) bool { return strings.EqualFold(strings.TrimSpace(e.Name), strings.TrimSpace(want)) })
	if len(near) > 0 {
		return Entry{}, api.Errorf(api.CodeVMNotFound, "No VM is named exactly %q. Did you mean %s?", query, list(near))
	}
	return Entry{}, api.Errorf(api.CodeVMNotFound,
		"No VM has the id, name or path %q. Check the spelling, and that the source's user may see the VM.", query)
}

func filter(estate []Entry, keep func(Entry) bool) (found []Entry) {
	for _, entry := range estate {
		if keep(entry) {
			found = append(found, entry)
		}
	}
	return found
}

func list(entries []Entry) string {
	var texts []string
	for _, entry := range entries {
		texts = append(texts, fmt.Sprintf("%q (%s)", entry.Path, entry.ID))
	}
	slices.Sort(texts)
	if len(texts) > maxListed {
		texts = append(texts[:maxListed], fmt.Sprintf("and %d more", len(entries)-maxListed))
	}
	return strings.Join(texts, ", ")
}
