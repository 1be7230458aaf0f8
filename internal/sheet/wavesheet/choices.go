package wavesheet

import (
	"strings"
	"unicode"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/estate/plan"
	"github.com/vmferry/vmferry/internal/sheet"
)

// readChoices takes a row's cells apart. Whether their values are valid is for the plan to say.
func readChoices(row sheet.Row) (plan.Choices, error) {
	choices := plan.Choices{StorageClass: row.Value(colClass), LeaveOutDisks: listIn(row.Value(colLeaveOut))}
	for check := range strings.FieldsFuncSeq(row.Value(colChecks), func(c rune) bool { return c == ';' || c == ',' || unicode.IsSpace(c) }) {
		choices.Checks = append(choices.Checks, api.Check(check))
	}
	entries := listIn(row.Value(colNetworks))
	if len(entries) == 1 && !strings.Contains(entries[0], "=") {
		choices.OnlyNetwork = entries[0]
		return choices, nil
	}
	for _, entry := range entries {
		// The last "=", since a vSphere name may hold one and a Kubernetes name may not.
		at := strings.LastIndex(entry, "=")
		if at <= 0 {
			return choices, row.Errorf("the networks have %.80q: write each as FROM=TO, as in VM Network=backend; Backup=none", entry)
		}
		from, to := strings.TrimSpace(entry[:at]), strings.TrimSpace(entry[at+1:])
		if _, twice := choices.Networks[from]; twice {
			return choices, row.Errorf("network %.80q is mapped twice: keep one entry", from)
		}
		if choices.Networks == nil {
			choices.Networks = map[string]string{}
		}
		choices.Networks[from] = to
	}
	return choices, nil
}

// listIn splits a cell at semicolons and line ends.
func listIn(cell string) (entries []string) {
	for entry := range strings.FieldsFuncSeq(cell, func(c rune) bool { return c == ';' || c == '\n' }) {
		if entry = strings.TrimSpace(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}
