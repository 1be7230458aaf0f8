package wavefile

import (
	"cmp"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/mapping"
)

// apply returns the input with the options in place of its own. Maps are laid over its own.
func apply(o api.WaveOptions, in api.ImportInput) api.ImportInput {
	in.Namespace, in.Name = cmp.Or(o.Namespace, in.Namespace), cmp.Or(o.Name, in.Name)
	in.Warm, in.NoStart = *cmp.Or(o.Warm, &in.Warm), *cmp.Or(o.NoStart, &in.NoStart)
	in.Engine, in.Cutover, in.ForceStopAfter = cmp.Or(o.Engine, in.Engine), cmp.Or(o.Cutover, in.Cutover), cmp.Or(o.ForceStopAfter, in.ForceStopAfter)
	in.InstanceType, in.InstanceProfile = cmp.Or(o.InstanceType, in.InstanceType), cmp.Or(o.InstanceProfile, in.InstanceProfile)
	in.DiskBus, in.OnVerifyFailure = cmp.Or(o.DiskBus, in.DiskBus), cmp.Or(o.OnVerifyFailure, in.OnVerifyFailure)
	in.Adapt, in.DiskTag = cmp.Or(o.Adapt, in.Adapt), cmp.Or(o.DiskTag, in.DiskTag)
	in.Proof = cmp.Or(o.Proof, in.Proof)
	in.Fence, in.RequireRehearsal = cmp.Or(o.Fence, in.Fence), cmp.Or(o.RequireRehearsal, in.RequireRehearsal)
	if o.LeaveOutDisks != nil {
		in.LeaveOutDisks = o.LeaveOutDisks
	}
	if o.Checks != nil {
		in.Checks = o.Checks
	}
	if in.Hooks = *cmp.Or(o.Hooks, &in.Hooks); o.Notify != nil {
		in.Notify = o.Notify
	}
	return mapping.Over(in, api.Maps{Networks: o.Networks, Storage: o.Storage}, o.StorageClass)
}

// settleProof lets the nearer one win where a VM gets a proof from one level, and from another an engine that gives none.
// The levels are the nearest first. One that has both is left for Check to refuse.
func settleProof(in api.ImportInput, levels ...api.WaveOptions) api.ImportInput {
	if in.Proof == "" || in.Engine == "" || in.Engine == api.EngineMover {
		return in
	}
	nearest := levels[slices.IndexFunc(levels, func(o api.WaveOptions) bool { return o.Engine != "" || o.Proof != "" })]
	in.Engine, in.Proof = nearest.Engine, nearest.Proof
	return in
}
