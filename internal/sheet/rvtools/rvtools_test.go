package rvtools_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/sheet/rvtools"
	"github.com/vmferry/vmferry/internal/testkit/sampleestate"
)

// folder reads an export of the given files.
func folder(t *testing.T, files map[string]string) (machine.Estate, error) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name+".csv"), []byte(content), 0o600))
	}
	return rvtools.Read(t.Context(), dir, rvtools.Options{TagCategories: []string{"owner"}})
}

func read(t *testing.T, files map[string]string) machine.Estate {
	t.Helper()
	estate, err := folder(t, files)
	require.NoError(t, err)
	return estate
}

func TestAWorkbookAndAFolderReadAlike(t *testing.T) {
	export, dir := sampleestate.NewExport(sampleestate.Estate(40)), t.TempDir()
	require.NoError(t, export.WriteFolder(dir))
	require.NoError(t, export.WriteWorkbook(filepath.Join(dir, "all.xlsx")))
	files, err := rvtools.Read(t.Context(), dir, rvtools.Options{})
	require.NoError(t, err)
	book, err := rvtools.Read(t.Context(), filepath.Join(dir, "all.xlsx"), rvtools.Options{})
	require.NoError(t, err)
	assert.Equal(t, files, book)
	assert.Empty(t, files.Notes)

	db := files.VMs[30]
	assert.Equal(t, []any{"/North/vm/prod/warehouse/warehouse-db-01", "prod/warehouse", true, "Backup", []machine.Fact{machine.FactDevices}, []machine.Tag{{Category: "App", Name: "warehouse"}}},
		[]any{db.Path, db.Folder, db.Disks[1].RDM, db.NICs[1].Network, db.Unknown, db.Tags})
	assert.Equal(t, 2, files.VMs[2].Snapshots)
	assert.Equal(t, []string{`The mounted ISO "[iso] install.iso"`}, files.VMs[7].Removable)
}

func TestOldNamesOfSheetsAndColumns(t *testing.T) {
	vm := read(t, map[string]string{
		"site A RVTools_tabvInfo (1)": "vInfoVMName,vInfoPowerstate,vInfoCPUs,vInfoMemory,vInfoProvisioned,vInfoInUse,OS,vInfoNetwork1,Owner\na%2fb,poweredOn,2,512,900,100,Linux,LAN,\"x, y\"\n",
		"tabvDisk":                    "VM,Capacity MB\na%2fb,300\n",
	}).VMs[0]
	assert.Equal(t, []any{"a/b", 2, int64(512), int64(300 << 20), int64(100 << 20), "Linux", "LAN", "y"},
		[]any{vm.Name, vm.CPUs, vm.MemoryMiB, vm.Bytes(), vm.UsedBytes, vm.OS, vm.NICs[0].Network, vm.Tags[1].Name})
}

func TestWhatVInfoAloneDoesNotSayIsUnknown(t *testing.T) {
	estate := read(t, map[string]string{"vInfo": "VM,Powerstate,CPUs,Memory,CBT,Disks,Provisioned MiB\na,poweredOn,n/a,512,,3,900\n"})
	vm := estate.VMs[0]
	assert.Subset(t, vm.Unknown, []machine.Fact{machine.FactCPUs, machine.FactChangeTracking, machine.FactSnapshots, machine.FactDiskModes, machine.FactTools})
	assert.Equal(t, []any{3, int64(900 << 20)}, []any{len(vm.Disks), vm.Bytes()})
	assert.Regexp(t, "no Template column.*no vDisk, vSnapshot.*from Provisioned", strings.Join(estate.Notes, " "))
}

func TestADiskThatVDiskLacksLeavesTheModesUnknown(t *testing.T) {
	vm := read(t, map[string]string{
		"vInfo": "VM,CPUs,Memory,Disks,Total disk capacity MiB\na,1,1,2,500\n",
		"vDisk": "VM,Capacity MiB,Raw,Disk Mode,Sharing mode\na,200,False,persistent,sharingNone\n",
	}).VMs[0]
	assert.False(t, vm.Knows(machine.FactDiskModes))
	assert.Equal(t, int64(300<<20), vm.Disks[1].Bytes)
}

func TestVMsThatShareANameOrAnIDStayApart(t *testing.T) {
	snapshots := func(info, snapshot string) (counts []int) {
		for _, vm := range read(t, map[string]string{"vInfo": info, "vSnapshot": snapshot}).VMs {
			if counts = append(counts, vm.Snapshots); !vm.Knows(machine.FactSnapshots) {
				counts[len(counts)-1] = -1
			}
		}
		return counts
	}
	assert.Equal(t, []int{0, 1}, snapshots("VM,Memory,VM ID\nweb,1,vm-1\nweb,1,vm-2\n", "VM,VM ID\nweb,vm-2\n"))
	assert.Equal(t, []int{1, 0}, snapshots("VM,Memory,VM ID,VI SDK Server\nweb,1,vm-1,a\nweb,1,vm-1,b\n", "VM,VM ID,VI SDK Server\nweb,vm-1,a\n"))
	assert.Equal(t, []int{0, 1}, snapshots("VM,Memory,Folder\nweb,1,a\nweb,1,b\n", "VM,Folder\nweb,b\n"))
	assert.Equal(t, []int{-1, -1, 0}, snapshots("VM,Memory\nweb,1\nweb,1\ndb,1\n", "VM\nweb\n"))
	assert.Equal(t, []int{0}, snapshots("VM,Memory,VM ID\nweb,1,vm-1\n", "VM,VM ID\nweb,vm-2\n"), "the other web was filtered out of vInfo")
}

func TestNoRowIsDroppedSilently(t *testing.T) {
	estate := read(t, map[string]string{
		"vInfo": "VM,Powerstate,Template,Memory,VM ID\n,,,MiB,\ntotal,poweredOn,False,1,vm-1\ntotal,poweredOn,False,1,vm-1\nTotal,,,2,\nExported on Monday\n",
		"vDisk": "VM,Capacity MiB\n" + strings.Repeat("gone,1\n", 12),
	})
	assert.Len(t, estate.VMs, 1)
	for _, says := range []string{"row 2 was skipped: it is a sum", "row 4 was skipped: it repeats row 3", "row 5 was", "row 6 was", `vInfo has no VM "gone"`, "2 more rows were skipped"} {
		assert.True(t, slices.ContainsFunc(estate.Notes, func(note string) bool { return strings.Contains(note, says) }), says)
	}
}

func TestAnExportThatCannotBeTrustedIsRefused(t *testing.T) {
	for says, files := range map[string]map[string]string{
		"row 3: VM ID vm-1 is also in row 2": {"vInfo": "VM,Memory,VM ID\na,1,vm-1\nb,1,vm-1\n"},
		"row 2: the VM has no name":          {"vInfo": "VM,Memory,Powerstate\n,1,poweredOn\n"},
		`row 2: Powerstate is "up"`:          {"vInfo": "VM,Memory,Powerstate\na,1,up\n"},
		"row 2: CPUs.*reads as 4000":         {"vInfo": "VM,Memory,CPUs\na,1,4.000\n"},
		"vDisk.csv, row 2: Disk Mode":        {"vInfo": "VM,Memory\na,1\n", "vDisk": "VM,Disk Mode\na,odd\n"},
		"has no VMs below its header":        {"vInfo": "VM,Memory\n"},
		"has no vInfo":                       {"vDisk": "VM,Capacity MiB\na,1\n"},
		"both .* look like vInfo":            {"a_vInfo": "VM,Memory\na,1\n", "b_vInfo": "VM,Memory\na,1\n"},
		"limit of 100,000 rows":              {"vInfo": "VM,Memory\n" + strings.Repeat("a,1\n", machine.MaxVMs+1)},
	} {
		_, err := folder(t, files)
		assert.Regexp(t, says, err)
	}
}
