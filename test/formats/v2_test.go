package formats_test

import (
	"github.com/vmferry/vmferry/internal/record"
	"github.com/vmferry/vmferry/internal/rules/readiness"
)

// recordV2 sets every field that format 2 has added.
func recordV2() *record.Record {
	r := recordV1()
	r.Transfer.Staging, r.Transfer.InPlace, r.ShutdownHookRan = "vmferry-staging", true, true
	r.Volumes[0].Namespace, r.Earlier[0].Staging = "vmferry-staging", "vmferry-staging"
	return r
}

func quotaHoldV1() record.QuotaHold {
	return record.QuotaHold{
		Import: key, ID: holder.WorkflowID, Record: record.Name(vcenterUUID, "vm-42"), Namespace: "tenant-shop-eu", Pool: "tenant-shop",
		Demand: readiness.Demand{Class: "replicated", Disks: []int64{40 << 30, 2 << 40}, Launcher: &readiness.Launcher{
			CPUs: 8, MemoryMiB: 32768, TPM: true, StateClass: "local", DedicatedCPUs: true, IsolatedEmulator: true, HugePages: "2Mi", OvercommitPercent: 25,
		}},
	}
}
