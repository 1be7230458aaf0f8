package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/lab"
	"github.com/vmferry/vmferry/internal/lab/estate"
	"github.com/vmferry/vmferry/internal/lab/vcenter"
	"github.com/vmferry/vmferry/internal/testkit/sampleestate"
)

// exported is what RVTools would say of a lab's VM. It is made from the estate's description, and not by vmferry.
func exported(vm *vcenter.VM) sampleestate.VM {
	row := sampleestate.VM{
		Name: vm.Name, ID: vm.ID, Datacenter: "DC0", Cluster: "DC0_C0", Folder: vm.Folder, Host: vm.Host, Datastore: "LocalDS_0", Template: vm.Template,
		Off: vm.Template || !estate.On(vm.PoweredOn), EFI: vm.Firmware == "efi", SecureBoot: vm.SecureBoot, NoTools: !estate.On(vm.Tools), CBT: estate.On(vm.CBT),
		CPUs: int(vm.CPUs), MemoryMiB: int(vm.MemoryMiB), Snapshots: vm.Snapshots, Networks: vm.Networks,
	}
	for _, disk := range vm.Disks {
		row.Disks = append(row.Disks, sampleestate.Disk{MiB: int(disk.SizeMiB), RDM: disk.RDM, Independent: disk.Independent, MultiWriter: disk.MultiWriter})
	}
	return row
}

// assessment has the fields that both a vCenter and its export give.
type assessment struct {
	Totals map[string]int
	VMs    []struct {
		Name, ID, Verdict, TargetName, Power, Folder, Host, Cluster string
		CPUs, MemoryMiB, StorageMiB, TransitMiB                     int
		Findings                                                    []struct{ Code, Severity, Fix string }
	}
}

func TestAnEstateIsAssessedPlannedAndMovedAsPlanned(t *testing.T) {
	t.Parallel()
	w, dir := sharedWorld(t), t.TempDir()
	var subjects []*subject
	var rows []sampleestate.VM
	for _, vm := range []estate.VM{
		{Name: "Planned DB", Firmware: "efi", SecureBoot: true, CPUs: 4, Disks: twoDisks},
		{Name: "planned-web", CBT: no, Snapshots: 1},
		{Name: "planned_web", PoweredOn: no, Networks: []string{"VM Network", "Backup"}},
		{Name: "planned-raw", Tools: no, Disks: []estate.Disk{{SizeMiB: 1}, {SizeMiB: 1, RDM: true}}},
		{Name: "planned-golden", Template: true},
	} {
		vm.Folder, vm.Host = "planned/shop", "esx-planned"
		s := w.subject(t, vm)
		subjects, rows = append(subjects, s), append(rows, exported(s.vm))
	}
	export := filepath.Join(dir, "export.xlsx")
	require.NoError(t, sampleestate.NewExport(rows).WriteWorkbook(export))
	run := func(stdin string, document any, args ...string) {
		t.Helper()
		o := w.command(t, stdin, vmferry, append(args, "-o", "json")...)
		require.Zero(t, o.exit, o)
		require.NoError(t, json.Unmarshal([]byte(o.stdout), document), o)
	}

	var live, direct, offline assessment
	run("", &live, "assess", "--source", lab.Source, "--folder", "planned")
	run(password, &direct, "assess", "--url", w.VCenter.URL, "--user", vcenter.User, "--password-stdin", "--ca-file", w.Path("ca.crt"), "--folder", "planned")
	run("", &offline, "assess", export)
	assert.Equal(t, offline, live)
	assert.Equal(t, offline, direct)
	assert.Subset(t, live.Totals, map[string]int{"vms": 4, "ready": 2, "coldOnly": 1, "blocked": 1, "templates": 1})

	// Each subject is watched in a tenant of its own.
	sheet := [][]string{{"Server name", "Application", "Tier", "Wave", "Namespace"}}
	for i, cells := range [][]string{{"shop", "db", "1"}, {"shop", "web", "1"}, {"", "", "2"}, {"", "", "2"}} {
		sheet = append(sheet, slices.Concat([]string{subjects[i].vm.Name}, cells, []string{subjects[i].tenant}))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "apps.csv"), sampleestate.CSV(sheet), 0o600))
	var plan struct {
		Waves   []struct{ File string }
		LeftOut []struct{ Name string }
	}
	now := time.Now().UTC()
	run("", &plan, "plan", "--source", lab.Source, "--folder", "planned", "--sheet", filepath.Join(dir, "apps.csv"), "--out", dir, "--prefix", subjects[0].tenant,
		"-n", subjects[0].tenant, "--storage-class", "replicated", "--cutover", "auto", "--from", "now",
		"--window", now.Add(-time.Hour).Format("Mon 15:04")+" 4h", "--time-zone", "UTC")
	require.Len(t, plan.Waves, 2)
	assert.Equal(t, "[{planned-raw}]", fmt.Sprint(plan.LeftOut))

	targets := map[string]string{}
	for _, wave := range plan.Waves {
		file := filepath.Join(dir, wave.File)
		valid := w.command(t, "", vmferry, "wave", "validate", file)
		require.Zero(t, valid.exit, valid)
		var status api.WaveStatus
		run("", &status, "wave", "start", file)
		for _, imported := range status.Imports {
			assert.Equal(t, api.PhaseSucceeded, imported.Phase)
			targets[imported.Source.ID] = imported.Target.Name
		}
	}
	for _, vm := range live.VMs {
		if vm.Verdict != "blocked" {
			assert.Equal(t, vm.TargetName, targets[vm.ID], vm.Name)
		}
	}
	subjects[0].assertImported()
	subjects[1].assertImported()
	subjects[2].assertTarget()
	subjects[3].assertUntouched()

	again := w.command(t, "", vmferry, "plan", "--source", lab.Source, "--folder", "planned", "--out", dir)
	assert.Equal(t, 3, strings.Count(again.stdout, "imported already"), again)
}
