package cozystack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	firmwarePath        = "/spec/template/spec/domain/firmware"
	templateAnnotations = "/spec/template/metadata/annotations"
)

// EnsureIdentity gives the rendered VM the source's MACs, UUID and serial number in one write, and checks that it has them.
// It returns the MACs that another VM has taken since LostMACs was asked. Call it again without those.
func (t Target) EnsureIdentity(ctx context.Context, hw hardware.Spec) (lost []LostMAC, err error) {
	kept, err := t.keptMACs(ctx, hw)
	if err != nil {
		return nil, err
	}
	all := identifiedVMs.In(t.Kube, t.Namespace)
	vm, err := all.Get(ctx, t.renderedName())
	if vm == nil {
		return nil, errors.Join(fmt.Errorf("find VirtualMachine %s", t.renderedName()), err)
	}
	if edits := vm.identityEdits(hw, kept); edits != nil {
		if vm, err = all.Edit(ctx, vm.Name, slices.Concat([]k8sclient.Edit{sameObject(vm)}, vm.missingMaps(), edits)...); err != nil {
			return nil, err
		}
	}
	if left := vm.identityEdits(hw, kept); left != nil {
		last := left[len(left)-1]
		return nil, api.Errorf(api.CodeTargetMismatch,
			"VirtualMachine %s did not take %v as its %s. Check the cluster's other mutating webhooks and policies.", vm.Name, last.Value, last.Path)
	}
	// This look follows the write, so that of two imports with one MAC at least one sees the other.
	for _, k := range kept {
		if k.ovnKey == "" {
			continue
		}
		why, err := t.otherHolder(ctx, k, vm.ResourceVersion)
		if err != nil {
			return nil, err
		}
		if why != "" {
			lost = append(lost, k.lost(why))
		}
	}
	return lost, nil
}

// identityEdits returns what is yet to be changed. The chart keeps a UUID that it finds, and writes no serial number (templates/_helpers.tpl).
func (vm *identifiedVM) identityEdits(hw hardware.Spec, kept []keptMAC) (edits []k8sclient.Edit) {
	set := func(parent, key, got, want string) {
		if want != "" && got != want {
			edits = append(edits, k8sclient.Edit{Op: "add", Path: entryPath(parent, key), Value: want})
		}
	}
	template := vm.Spec.Template
	set(firmwarePath, "uuid", template.Spec.Domain.Firmware.UUID, hw.UUID)
	set(firmwarePath, "serial", template.Spec.Domain.Firmware.Serial, hw.Serial)
	for _, k := range kept {
		if k.ovnKey != "" {
			set("/metadata/labels", k.ovnLabel(), vm.Labels[k.ovnLabel()], "true")
			set(templateAnnotations, k.ovnKey, template.Metadata.Annotations[k.ovnKey], k.mac)
			continue
		}
		set("/metadata/labels", keepMACsLabel, vm.Labels[keepMACsLabel], "true")
		set("/metadata/annotations", macAnnotation+k.network, vm.Annotations[macAnnotation+k.network], k.mac)
		for i, nic := range vm.interfaces() {
			if nic.Name == k.network && nic.MAC != k.mac {
				edits = append(edits, setMAC(i, nic.Name, k.mac)...)
			}
		}
	}
	return append(edits, vm.withdrawals(kept)...)
}

// withdrawals take back the requests to kube-ovn that an earlier try made, for MACs that have been given up since.
func (vm *identifiedVM) withdrawals(kept []keptMAC) (edits []k8sclient.Edit) {
	for key, mac := range vm.Spec.Template.Metadata.Annotations {
		asked := vm.Labels[keptMAC{mac: mac}.ovnLabel()] != ""
		if asked && strings.HasSuffix(key, ovnMACSuffix) && !slices.ContainsFunc(kept, func(k keptMAC) bool { return k.ovnKey == key }) {
			edits = append(edits, k8sclient.Edit{Op: "remove", Path: entryPath(templateAnnotations, key)})
		}
	}
	return edits
}

// missingMaps makes the maps that the VM lacks, since a JSON patch cannot add to one that is not there.
func (vm *identifiedVM) missingMaps() (edits []k8sclient.Edit) {
	for path, entries := range map[string]map[string]string{"/metadata/labels": vm.Labels, "/metadata/annotations": vm.Annotations, templateAnnotations: vm.Spec.Template.Metadata.Annotations} {
		if entries == nil {
			edits = append(edits, k8sclient.Edit{Op: "add", Path: path, Value: struct{}{}})
		}
	}
	return edits
}

// entryPath addresses a key of a map in a JSON patch.
func entryPath(parent, key string) string { return parent + "/" + strings.ReplaceAll(key, "/", "~1") }
