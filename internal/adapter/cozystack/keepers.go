package cozystack

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/hardware"
	"github.com/vmferry/vmferry/k8sclient"
)

const (
	// ovnMACSuffix follows a network's provider, in the annotation by which a Pod asks kube-ovn for a MAC (pkg/util/const.go).
	ovnMACSuffix = ".kubernetes.io/mac_address"
	// ovnMACLabel is followed by the digits of a MAC that the VM asks kube-ovn for, so that its holder can be looked up.
	ovnMACLabel = "ovn-mac.vmferry.io/"
)

var (
	ovnAddresses       = k8sclient.Kind[k8sclient.Meta]{APIVersion: "kubeovn.io/v1", Name: "IP", Resource: "ips"}
	attachmentsWithCNI = k8sclient.Kind[attachmentCNI](attachments)
)

type attachmentCNI struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Config string `json:"config"`
	} `json:"spec"`
}

func (a *attachmentCNI) isOVN() bool {
	type plugin struct{ Type string }
	var config struct {
		Type    string
		Plugins []plugin
	}
	return json.Unmarshal([]byte(a.Spec.Config), &config) == nil && slices.Contains(append(config.Plugins, plugin{config.Type}), plugin{"kube-ovn"})
}

// keptMAC is an adapter that is to keep its MAC, and how.
type keptMAC struct {
	network, mac string
	// adapter is its place among the source's.
	adapter int
	// ovnKey is the template's annotation that asks kube-ovn for the MAC. It is empty where the mutation holds it.
	//
	// kube-ovn's port security drops frames from any MAC but the one that it gave, so there the interface itself is left alone.
	// Helm leaves the annotation, or writes the same from kube-ovn's record, so it needs no mutation.
	ovnKey string
}

func (k keptMAC) ovnLabel() string { return ovnMACLabel + strings.ReplaceAll(k.mac, ":", "") }

// keptMACs works out how each adapter that has a MAC would keep it.
func (t Target) keptMACs(ctx context.Context, hw hardware.Spec) (kept []keptMAC, err error) {
	var networks []*attachmentCNI
	if len(hw.Networks) > 0 {
		if networks, err = attachmentsWithCNI.In(t.Kube, t.Namespace).List(ctx, ""); err != nil {
			return nil, err
		}
	}
	for i, adapter := range hw.Adapters {
		one := keptMAC{network: adapter.Network, mac: strings.ToLower(adapter.MAC), adapter: i}
		switch {
		case adapter.MAC == "" || adapter.Network == api.NetworkNone:
			continue
		case adapter.Network == api.NetworkPod:
			one.ovnKey = "ovn" + ovnMACSuffix
		case slices.ContainsFunc(networks, func(a *attachmentCNI) bool { return a.Name == adapter.Network && a.isOVN() }):
			one.ovnKey = adapter.Network + "." + t.Namespace + ".ovn" + ovnMACSuffix
		}
		kept = append(kept, one)
	}
	return kept, nil
}

// LostMAC is a MAC that the target cannot keep.
type LostMAC struct {
	// Adapter is a place in hardware.Spec.Adapters.
	Adapter int
	// Warning says which MAC changes, why, and what to do.
	Warning string
}

func (k keptMAC) lost(why string) LostMAC {
	return LostMAC{k.adapter, fmt.Sprintf("MAC %s will change on network %s: %s", k.mac, k.network, why)}
}

// LostMACs returns the MACs that this cluster cannot keep. control is the control namespace.
func (t Target) LostMACs(ctx context.Context, hw hardware.Spec, control string) (lost []LostMAC, err error) {
	kept, err := t.keptMACs(ctx, hw)
	if err != nil {
		return nil, err
	}
	for _, k := range kept {
		var why string
		switch {
		case !usableMAC.MatchString(k.mac):
			why = "it is not one that an adapter may have."
		case k.ovnKey != "":
			why, err = t.whyNotOVN(ctx, k)
		default:
			why, err = t.whyNotMutation(ctx, k, control)
		}
		if err != nil {
			return nil, err
		}
		if why != "" {
			lost = append(lost, k.lost(why))
		}
	}
	return lost, nil
}

func (t Target) whyNotMutation(ctx context.Context, k keptMAC, control string) (string, error) {
	if validation.IsQualifiedName(macAnnotation+k.network) != nil {
		return "the network's name is too long for the annotation that would hold it. Give the network one of at most 63 characters.", nil
	}
	if has, err := (Cluster{t.Kube}).HasMACWebhook(ctx, control); has || err != nil {
		return "", err
	}
	return "the cluster lacks vmferry's webhook, so the adapter gets a new MAC at each start, and DHCP reservations will not match. Install the chart to keep it.", nil
}

func (t Target) whyNotOVN(ctx context.Context, k keptMAC) (string, error) {
	if served, err := ovnAddresses.In(t.Kube, "").Served(ctx); !served {
		return "only kube-ovn can be asked for a MAC there, and the cluster lacks it.", err
	}
	return t.otherHolder(ctx, k, "")
}

// otherHolder says which other imported VM has the MAC in the same subnet, or returns "".
// kube-ovn holds a halted VM's MAC for it, and gives no address at all to a second VM that asks for the same (pkg/ipam/subnet.go).
// It sees every write up to the VirtualMachine's resource version since, if that is given.
func (t Target) otherHolder(ctx context.Context, k keptMAC, since string) (string, error) {
	found, err := identifiedVMs.In(t.Kube, "").ListCached(ctx, k.ovnLabel(), since)
	for _, vm := range found {
		if (vm.Namespace != t.Namespace || vm.Name != t.renderedName()) && vm.Spec.Template.Metadata.Annotations[k.ovnKey] == k.mac {
			return fmt.Sprintf("VMInstance %s/%s has it, and kube-ovn gives a MAC to one VM only. To keep it, delete that VMInstance before the cutover.",
				vm.Namespace, strings.TrimPrefix(vm.Name, instancePrefix)), nil
		}
	}
	return "", err
}
