package forklift

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vmferry/vmferry/k8sclient"
)

var (
	networkKinds  = []string{"Network", "DistributedVirtualPortgroup"}
	tokenReviews  = k8sclient.Kind[authenticationv1.TokenReview]{APIVersion: "authentication.k8s.io/v1", Name: "TokenReview", Resource: "tokenreviews"}
	accessReviews = k8sclient.Kind[authorizationv1.SubjectAccessReview]{APIVersion: "authorization.k8s.io/v1", Name: "SubjectAccessReview", Resource: "subjectaccessreviews"}
)

type inventoryVM struct {
	ID             string          `json:"id"`
	Name           string          `json:"name"`
	UUID           string          `json:"uuid"`
	IsTemplate     bool            `json:"isTemplate"`
	PowerState     string          `json:"powerState"`
	Firmware       string          `json:"firmware"`
	CPUCount       int32           `json:"cpuCount"`
	MemoryMB       int32           `json:"memoryMB"`
	GuestID        string          `json:"guestId"`
	Networks       []idRef         `json:"networks"`
	NICs           []inventoryNIC  `json:"nics"`
	Disks          []inventoryDisk `json:"disks"`
	Snapshot       idRef           `json:"snapshot"`
	ChangeTracking bool            `json:"changeTrackingEnabled"`
	ToolsRunning   string          `json:"toolsRunningStatus"`
	readAt         time.Time
}

type inventoryNIC struct {
	Network idRef  `json:"network"`
	MAC     string `json:"mac"`
}

type inventoryDisk struct {
	Key           int32  `json:"key"`
	UnitNumber    int32  `json:"unitNumber"`
	ControllerKey int32  `json:"controllerKey"`
	File          string `json:"file"`
	Datastore     idRef  `json:"datastore"`
	Capacity      int64  `json:"capacity"`
	Bus           string `json:"bus"`
}

// inventory returns a VM as it was up to one phase ago, or nil.
func (f *Forklift) inventory(ctx context.Context, id string) (*inventoryVM, error) {
	if seen, ok := f.seen.Load(id); ok && time.Since(seen.(*inventoryVM).readAt) < max(f.Delay, 200*time.Millisecond) {
		return seen.(*inventoryVM), nil
	}
	raw, err := f.vcenter.Properties(ctx, id)
	if fault.Is(err, &types.ManagedObjectNotFound{}) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	vm := collect(raw)
	f.seen.Store(id, vm)
	return vm, nil
}

func collect(raw mo.VirtualMachine) *inventoryVM {
	config := raw.Config
	vm := &inventoryVM{
		ID: raw.Self.Value, Name: raw.Name, UUID: config.Uuid, IsTemplate: config.Template, PowerState: string(raw.Runtime.PowerState),
		Firmware: config.Firmware, CPUCount: config.Hardware.NumCPU, MemoryMB: config.Hardware.MemoryMB, GuestID: config.GuestId,
		ChangeTracking: config.ChangeTrackingEnabled != nil && *config.ChangeTrackingEnabled, ToolsRunning: raw.Guest.ToolsRunningStatus,
		Networks: []idRef{}, NICs: []inventoryNIC{}, readAt: time.Now(),
	}
	if raw.Snapshot != nil && raw.Snapshot.CurrentSnapshot != nil {
		vm.Snapshot = idRef{Kind: "VirtualMachineSnapshot", ID: raw.Snapshot.CurrentSnapshot.Value}
	}
	for _, network := range raw.Network {
		vm.Networks = append(vm.Networks, idRef{Kind: "Network", ID: network.Value})
	}
	devices := object.VirtualDeviceList(config.Hardware.Device)
	for _, device := range devices {
		switch d := device.(type) {
		case types.BaseVirtualEthernetCard:
			nic := inventoryNIC{MAC: d.GetVirtualEthernetCard().MacAddress, Network: idRef{Kind: "Network"}}
			if backing, ok := device.GetVirtualDevice().Backing.(*types.VirtualEthernetCardNetworkBackingInfo); ok && backing.Network != nil {
				nic.Network.ID = backing.Network.Value
			}
			vm.NICs = append(vm.NICs, nic)
		case *types.VirtualDisk:
			file := d.Backing.(types.BaseVirtualDeviceFileBackingInfo).GetVirtualDeviceFileBackingInfo()
			bus := cmp.Or(map[string]string{"ahci": "sata", "nvme": "nvme", "ide": "ide"}[devices.Type(devices.FindByKey(d.ControllerKey))], "scsi")
			vm.Disks = append(vm.Disks, inventoryDisk{
				Key: d.Key, UnitNumber: *d.UnitNumber, ControllerKey: d.ControllerKey, File: file.FileName,
				Datastore: idRef{Kind: "Datastore", ID: file.Datastore.Value}, Capacity: d.CapacityInBytes, Bus: bus,
			})
		}
	}
	return vm
}

// indexedDisks is the order of Forklift's disk-index annotation, which is not the boot order.
func (vm *inventoryVM) indexedDisks() []inventoryDisk {
	buses := []string{"sata", "ide", "scsi", "nvme"}
	return slices.SortedFunc(slices.Values(vm.Disks), func(a, b inventoryDisk) int {
		return cmp.Or(cmp.Compare(slices.Index(buses, a.Bus), slices.Index(buses, b.Bus)), cmp.Compare(a.ControllerKey, b.ControllerKey), cmp.Compare(a.UnitNumber, b.UnitNumber))
	})
}

// ServeHTTP answers /providers/vsphere/{uid}/ with vms/{id}, networks and datastores.
func (f *Forklift) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	rest, _ := strings.CutPrefix(r.URL.Path, "/providers/vsphere/")
	uid, resource, _ := strings.Cut(rest, "/")
	found := f.providers.Select(func(p metav1.Object) bool { return string(p.GetUID()) == uid })
	if len(found) == 0 || f.away() > 0 {
		w.Header().Set("X-Reason", "ProviderNotFound")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	if code := f.authorize(r, found[0]); code != http.StatusOK {
		w.WriteHeader(code)
		return
	}
	if _, loaded := f.loaded.Load(found[0].UID); !loaded {
		w.WriteHeader(http.StatusPartialContent)
		return
	}
	var reply any
	if id, ok := strings.CutPrefix(resource, "vms/"); ok {
		if vm, err := f.inventory(r.Context(), id); err != nil {
			w.WriteHeader(http.StatusInternalServerError)
			return
		} else if vm != nil {
			reply = vm
		}
	} else if kinds := map[string][]string{"networks": networkKinds, "datastores": {"Datastore"}}[resource]; kinds != nil {
		reply = f.entities(kinds)
	}
	if reply == nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply) // the client sees a broken reply
}

type entity struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (f *Forklift) entities(kinds []string) (list []entity) {
	for id, name := range f.vcenter.Entities(kinds...) {
		list = append(list, entity{id, name})
	}
	return list
}

// authorize asks the API server whether the caller's token may get the provider.
func (f *Forklift) authorize(r *http.Request, p *provider) int {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	review, err := tokenReviews.In(f.Kube, "").Create(r.Context(), &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}})
	if err != nil || !review.Status.Authenticated {
		return http.StatusUnauthorized
	}
	access, err := accessReviews.In(f.Kube, "").Create(r.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: review.Status.User.Username, Groups: review.Status.User.Groups,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Group: "forklift.konveyor.io", Resource: "providers", Namespace: p.Namespace, Name: p.Name},
	}})
	if err != nil || !access.Status.Allowed {
		return http.StatusForbidden
	}
	return http.StatusOK
}
