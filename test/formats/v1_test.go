package formats_test

import (
	"strings"
	"time"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/adapter/source"
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/internal/rules/machine"
	"github.com/vmferry/vmferry/internal/wave/schedule"
	"github.com/vmferry/vmferry/internal/wave/wavefile"
)

// What testdata/v1 must read as. The values set every field that they can, even where no one import would have them all.

const (
	vcenterUUID = "6f1c2a34-9b7e-4d10-8a55-0c3e7d9f1b22"
	appRecord   = "app-3f9a1c07be"
	key         = "d312ddf1a2"
)

func at(minute int) time.Time { return time.Date(2027, 3, 6, 22, minute, 0, 0, time.UTC) }

var (
	holder = record.Holder{Namespace: "default", WorkflowID: "import-prod-vm-42", FirstRunID: "0195f3a2-7c41-7b0e-9d26-5a8e1f4c3b70"}
	hooks  = api.Hooks{BeforeShutdown: []string{"drain"}, AfterStart: []string{"update-dns"}, AfterRollback: []string{"restore-dns"}}
	input  = api.ImportInput{
		Source: "prod", VM: "vm-42", Namespace: "tenant-shop", Name: "crm-db", StorageClass: "replicated", Warm: true, Engine: "forklift",
		Cutover: "2027-03-06 22:00 Europe/Berlin", ForceStopAfter: "10m", InstanceType: "u1.large", InstanceProfile: "rhel.9", DiskBus: "virtio",
		Networks: map[string]string{"VM Network": "backend"}, Checks: []api.Check{"agent", "tcp:5432", "http:8080/healthz"},
		OnVerifyFailure: "rollback", Hooks: hooks, Notify: []string{"chat"},
	}
)

func vmV1() machine.VM {
	return machine.VM{
		Entry:        machine.Entry{ID: "vm-42", Name: "CRM DB (Köln)", Path: "/dc1/vm/prod/CRM DB (Köln)"},
		InstanceUUID: "50124c1e-33aa-4f6b-b1d7-92e0a6c4d851", Host: "esx-1", GuestID: "rhel9_64Guest", Power: machine.PoweredOn, Connection: "connected",
		Template: true, ToolsRunning: true, CPUs: 8, Cores: 2, MemoryMiB: 32768, Firmware: machine.Firmware{EFI: true, SecureBoot: true}, TPM: true,
		Disks: []machine.Disk{
			{Key: 2000, Label: "Hard disk 1", File: "[ds-1] crm-db/crm-db.vmdk", Datastore: "ds-1", Bytes: 40 << 30, Bus: "scsi"},
			{
				Key: 32017, Label: "Hard disk 2", File: "[ds-2] crm-db/crm-db_1.vmdk", Datastore: "ds-2", Bytes: 2 << 40, Bus: "nvme", Controller: 1, Unit: 2,
				Independent: true, RDM: true, Shared: true, Encrypted: true,
			},
		},
		NICs:           []machine.NIC{{MAC: "00:50:56:9a:01:02", Network: "VM Network", NetworkID: "network-7"}},
		ChangeTracking: true, Snapshots: 1, NeedsConsolidation: true, FaultTolerance: true,
		PrecopySnapshots: []string{"snapshot-81"}, Passthrough: []string{"PCI device 0"}, Removable: []string{"CD/DVD drive 1"},
	}
}

func recordV1() *record.Record {
	target := api.Target{
		Namespace: "tenant-shop", Name: "crm-db", StorageClass: "replicated", Profile: "rhel.9",
		Disks: []string{"crm-db-0", "crm-db-1"}, Node: "node-3", Addresses: []string{"192.0.2.17"},
	}
	approval := &api.Approval{By: "alice", Ticket: "CHG-1042", Reason: "quarterly window", GivenAt: at(1), At: at(10), Expires: at(50)}
	failure := &api.Error{Code: api.CodeVerificationFailed, Message: "Check tcp:5432 did not pass."}
	checks := []record.CheckResult{{Check: "agent", At: at(15)}, {Check: "tcp:5432", At: at(16), Failure: "connection refused"}}
	sums := []api.Checksum{{Disk: "crm-db-0", SHA256: strings.Repeat("0123abcd", 8)}}
	volumes := []record.Volume{{Disk: "crm-db-0", Namespace: "tenant-shop", Claim: "plan-vm-42-x7k2p", ClaimUID: "a1b2c3d4-0000-4000-8000-000000000001", Name: "pvc-a1b2c3d4", Size: "40Gi", ReclaimPolicy: "Delete"}}
	lacking := []string{"the contents of the TPM"}
	began := record.Event{At: at(10), What: record.ShutdownRequested, By: "alice", Ticket: "CHG-1042", Reason: "quarterly window"}
	return &record.Record{
		FormatVersion: 2, Stage: record.Committed, ID: holder.WorkflowID, Key: key, Holder: &holder, Input: input, Wave: "wave-01-2027-03-06",
		App:         &record.Membership{Record: appRecord, Name: "crm", Wave: "wave-01", Tier: 1, Size: 2, Hooks: hooks},
		VCenterUUID: vcenterUUID, VM: vmV1(), WasRunning: true, Target: target,
		Hardware: hardware.Spec{
			InstanceType: "u1.large", Sockets: 4, Cores: 2, MemoryMiB: 32768, Profile: "rhel.9",
			Firmware: machine.Firmware{EFI: true, SecureBoot: true}, FirmwareField: true, DiskBus: "virtio", Networks: []string{"backend"},
		},
		NotCarriedOver: lacking, Warnings: []string{"The guest may need virtio drivers."},
		Transfer: record.Transfer{Engine: "forklift", Reason: "the import is warm", Checksums: sums, Version: "2027-03-01T08:00:00Z", Exported: true, Files: "9c1185a5"},
		Approval: approval, Shutdown: &record.Shutdown{RequestedAt: at(10), Expected: "5m0s", Pending: true, RestoredAt: at(33)},
		Volumes: volumes, Active: api.SideSource, CommittedAt: at(13), GoingBack: true,
		Verification: record.Verification{StartedAt: at(14), RunningAt: at(15), VerifiedAt: at(16), Checks: checks},
		Retiring:     &record.Holder{Namespace: "default", WorkflowID: "retire-import-prod-vm-42", FirstRunID: "0195f3a2-7c41-7b0e-9d26-5a8e1f4c3b71"},
		Retirement: &record.Retirement{
			Quarantine:    machine.Quarantine{Name: "retired-CRM DB (Köln)", FormerName: "CRM DB (Köln)", Adapters: []int32{4000}},
			QuarantinedAt: at(20), DestroyAskedAt: at(21), DestroyedAt: at(22),
		},
		Outcome: api.PhaseRolledBack, Error: failure,
		Timeline: []record.Event{
			began, {At: at(11), What: record.SourceOff}, {At: at(11), What: record.BeganOff}, {At: at(14), What: record.TargetStarted},
			{At: at(16), What: record.TargetVerified}, {At: at(17), What: record.Accepted}, {At: at(30), What: record.RollbackRequested, By: "bob"},
			{At: at(33), What: record.SourceRestored}, {At: at(34), What: record.Ended + "RolledBack"},
		},
		Abridged: true, Forgotten: 3,
		Earlier: []record.Import{{
			ID: "first-try", Key: "5d41402abc", Wave: "pilot", App: "crm", Source: "prod", VM: vmV1().Entry, Target: target, Engine: "direct", Warm: true, Upload: true,
			Bytes: 40 << 30, Outcome: api.PhaseFailed, Error: failure, Approval: approval, Committed: true, StartedAt: at(-90), EndedAt: at(-60), Expected: "20m0s",
			Outages: []record.Outage{{From: at(-80), To: at(-61), Rollback: true}}, Checks: checks, Checksums: sums, NotCarriedOver: lacking, Volumes: volumes,
			Timeline: []record.Event{began}, Abridged: true,
		}},
	}
}

func appV1() *record.App {
	app := &record.App{
		Name: "crm", WaveID: "wave-01-2027-03-06", WaveName: "wave-01", Begun: true, Down: true, CommittedAt: at(13),
		Members: []*record.Member{
			{
				ID: holder.WorkflowID, Key: key, Record: "record-" + vcenterUUID + "-vm-42", VM: "crm-db", Tier: 1, Ready: 2, Until: at(12), Left: 1,
				Reached: []record.Mark{record.Off, record.HandedOff, record.Checked, record.Up, record.Halted, record.Back},
			},
			{ID: "import-prod-vm-43", Key: "7e240de74f", Record: "record-" + vcenterUUID + "-vm-43", VM: "crm-cache"},
		},
		Abort:    &record.Abort{VM: "crm-cache", Code: api.CodeTransferFailed},
		Rollback: &api.Decision{By: "bob", Ticket: "INC-7", Reason: "slow queries", App: "crm", VM: "crm-db", At: "2027-03-06T22:30:00Z", Expires: "1h"},
	}
	app.FormatVersion = 1
	app.SetDoomed(key, true)
	return app
}

func ledgerV1() *record.Ledger {
	host, datastore := schedule.Resource{Kind: schedule.Host, Name: "esx-1"}, schedule.Resource{Kind: schedule.Datastore, Name: "ds-1"}
	slots := []schedule.Use{{Resource: host, Amount: 2}, {Resource: datastore, Amount: 1}}
	ledger := &record.Ledger{
		Requests: []*record.SlotRequest{
			{SlotRequest: schedule.SlotRequest{Import: key, Together: appRecord, Size: 1, Slots: slots, PerHost: 3, PerDatastore: 6, Granted: true}, Holder: holder, Number: 2},
			{
				SlotRequest: schedule.SlotRequest{Import: "7e240de74f", Slots: slots, PerHost: 3, PerDatastore: 6, Lacking: host},
				Holder:      record.Holder{Namespace: "default", WorkflowID: "import-prod-vm-43", FirstRunID: "0195f3a2-7c41-7b0e-9d26-5a8e1f4c3b72"}, Number: 1,
			},
		},
		Samples: schedule.Samples{{Bytes: 40 << 30, Seconds: 412.5}},
	}
	ledger.FormatVersion = 1
	return ledger
}

const certificate = `-----BEGIN CERTIFICATE-----
MIIBUzCCAQWgAwIBAgIUCOkBur83rR8ZqTOT/ZokCtzqtcwwBQYDK2VwMB4xHDAa
BgNVBAMME3ZjZW50ZXIuZXhhbXBsZS5jb20wIBcNMjYxMjI1MTIzMjQxWhgPMjEy
NjEyMDExMjMyNDFaMB4xHDAaBgNVBAMME3ZjZW50ZXIuZXhhbXBsZS5jb20wKjAF
BgMrZXADIQDn7AJxajT5xm/ZUfl1kjMxXN9KQfztUx9bS0w+Smd0oqNTMFEwHQYD
VR0OBBYEFIDko8YaYAUUJku04Z0B8EjG6PuLMB8GA1UdIwQYMBaAFIDko8YaYAUU
Jku04Z0B8EjG6PuLMA8GA1UdEwEB/wQFMAMBAf8wBQYDK2VwA0EA6NlTfJRtvG4B
XEbphdVlFN2esJ2gPCdSu7nMcfv+usw5IxxRxshdx1z5xCB4RX+Hrd+NkqOCjcTH
1BkjrnDBCQ==
-----END CERTIFICATE-----
`

// sourcesV1 has two, because a Secret holds either a CA or the word that there is none.
func sourcesV1() map[string]source.Source {
	return map[string]source.Source{
		"source.yaml": {
			Name: "prod", URL: "https://vcenter.example.com/sdk", User: "ferry@vsphere.local", Password: "not a real pässword", CA: certificate,
			VDDKImage: "registry.example.com/vddk:8", MaxDisksPerHost: 3, MaxDisksPerDatastore: 6,
			BandwidthLimit: "400Mbit/s", HostAddresses: "esx-1=192.0.2.1,esx-2=192.0.2.2:8443",
		},
		"source-insecure.yaml": {Name: "test", URL: "https://test.example.com/sdk", User: "ferry", Password: "not a real password", Insecure: true},
	}
}

func waveV1() api.Wave {
	return api.Wave{
		APIVersion: "vmferry.io/v1", Name: "wave-01", Source: "prod", Cutover: "auto", MaxConcurrent: 8, FailureBudget: new(2), Paused: true, Batch: 25,
		RollbackMargin: "30m", DiskMiBPerSecond: 80, Notify: []string{"pager"}, TimeZone: "Europe/Berlin",
		Defaults: api.WaveOptions{Namespace: "tenant-demo", StorageClass: "local", Networks: map[string]string{"DMZ": "public"}, Checks: []api.Check{"agent"}},
		Windows: []api.Window{
			{Days: []string{"Sat"}, Start: "22:00", Duration: "6h", TimeZone: "America/New_York"},
			{Days: []string{"Mon-Fri", "Sunday"}, Start: "01:00", End: "04:00"},
			{From: "2027-04-02 20:00", To: "2027-04-04"},
		},
		Freezes: []api.Freeze{{From: "2027-03-26", To: "2027-03-29", TimeZone: "UTC"}, {From: "2027-05-01"}},
		Apps: []api.App{
			{Name: "crm", After: []string{"directory"}, Defaults: api.WaveOptions{Warm: new(true)}, Hooks: hooks, Tiers: [][]api.WaveVM{{{VM: "crm-cache"}}, {{VM: "/dc1/vm/crm-web"}}}},
			{Name: "directory", Tiers: [][]api.WaveVM{{{VM: "ldap-01"}}}},
		},
		VMs: []api.WaveVM{
			{VM: "vm-42", WaveOptions: api.WaveOptions{
				Namespace: "tenant-shop", Name: "crm-db", StorageClass: "replicated", Warm: new(true), Engine: "forklift", Cutover: "2027-03-06 22:00 Europe/Berlin",
				NoStart: new(false), ForceStopAfter: "10m", InstanceType: "u1.large", InstanceProfile: "rhel.9", DiskBus: "virtio",
				Networks: map[string]string{"VM Network": "backend"}, Checks: input.Checks, OnVerifyFailure: "rollback", Hooks: &hooks, Notify: []string{"chat"},
			}},
			{VM: "Build Agent 02", WaveOptions: api.WaveOptions{NoStart: new(true), Checks: []api.Check{}, Notify: []string{}}},
		},
	}
}

// membersV1 is what the wave asks of each VM.
func membersV1() []wavefile.Member {
	plain := func(vm string, warm bool) api.ImportInput {
		return api.ImportInput{
			Source: "prod", VM: vm, Namespace: "tenant-demo", StorageClass: "local", Warm: warm, Cutover: "auto",
			Networks: map[string]string{"DMZ": "public"}, Checks: []api.Check{"agent"}, Notify: []string{"pager"},
		}
	}
	database, agent := input, plain("Build Agent 02", false)
	database.Networks = map[string]string{"DMZ": "public", "VM Network": "backend"}
	agent.NoStart, agent.Checks, agent.Notify = true, []api.Check{}, []string{}
	return []wavefile.Member{
		{Path: "apps[0].tiers[0][0]", App: "crm", Input: plain("crm-cache", true)},
		{Path: "apps[0].tiers[1][0]", App: "crm", Tier: 1, Input: plain("/dc1/vm/crm-web", true)},
		{Path: "apps[1].tiers[0][0]", App: "directory", Input: plain("ldap-01", false)},
		{Path: "vms[0]", Input: database},
		{Path: "vms[1]", Input: agent},
	}
}
