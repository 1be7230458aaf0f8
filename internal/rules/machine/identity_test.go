package machine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

func TestWhichReadingsAreOfOneDisk(t *testing.T) {
	disk := func(datastore, file, uuid, content string) machine.Disk {
		return machine.Disk{Datastore: datastore, File: "[" + datastore + "] db/" + file + ".vmdk", UUID: uuid, ContentID: content}
	}
	running, off, old := disk("a", "db", "u", ""), disk("a", "db", "u", "c"), disk("a", "db", "", "")
	for name, c := range map[string]struct {
		was, now machine.Disk
		same     bool
	}{
		"written to":                       {off, disk("a", "db", "u", "d"), true},
		"under a snapshot":                 {running, disk("a", "db-000002", "u", ""), true},
		"moved while it runs":              {running, disk("b", "db_1", "u", ""), true},
		"moved while it is off":            {off, disk("b", "db_1", "u", "c"), true},
		"made anew under its name":         {running, disk("a", "db", "v", ""), false},
		"a clone beside it":                {running, disk("a", "db_1", "u", ""), false},
		"a clone elsewhere that has run":   {off, disk("b", "db", "u", "d"), false},
		"an old record, and the same file": {old, disk("a", "db-000001", "u", "c"), true},
		"an old record, and another file":  {old, disk("a", "db_1", "u", "c"), false},
		"an old record cannot tell a move": {old, disk("b", "db", "u", "c"), false},
	} {
		assert.Equal(t, c.same, c.was.Is(c.now), name)
		assert.Equal(t, c.same, c.now.Is(c.was), name)
	}
}
