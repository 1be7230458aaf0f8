package record_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

func TestAnOldImportKeepsItsCopyKeyUntilADiskIsSwapped(t *testing.T) {
	vm := func(file, uuid string) machine.VM {
		return machine.VM{Disks: []machine.Disk{{Key: 2000, Bytes: 10, Datastore: "ds", File: file, UUID: uuid}}}
	}
	keyAfter := func(rec *record.Record, now machine.VM) string {
		rec.NoteSwaps(now)
		return rec.CopyKey(now)
	}
	const inHistory = "2000:10:ds"
	rec := &record.Record{VM: vm("db.vmdk", "")}
	assert.Equal(t, inHistory, keyAfter(rec, vm("db-000001.vmdk", "u")))
	swapped := keyAfter(rec, vm("other.vmdk", "v"))
	assert.NotEqual(t, inHistory, swapped)
	assert.Equal(t, swapped, keyAfter(rec, vm("other.vmdk", "v")), "a check that is repeated")
	assert.NotEqual(t, swapped, keyAfter(rec, vm("db.vmdk", "u")), "the first disk is back, and the copy is of the second")
}
