package forklift

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/vmferry/vmferry/api"
	"github.com/vmferry/vmferry/internal/rules/machine"
)

const maxReply = 8 << 20

// InventoryVM is a VM as Forklift knows it, which lags vCenter by seconds.
type InventoryVM struct {
	ID       string          `json:"id"`
	Networks []idRef         `json:"networks"`
	NICs     []inventoryNIC  `json:"nics"`
	Disks    []inventoryDisk `json:"disks"`
	Snapshot idRef           `json:"snapshot"`
}

type inventoryNIC struct {
	Network idRef `json:"network"`
}

type inventoryDisk struct {
	File      string `json:"file"`
	Capacity  int64  `json:"capacity"`
	Datastore idRef  `json:"datastore"`
}

func (vm InventoryVM) networkIDs() (ids []string) {
	for _, network := range vm.Networks {
		ids = append(ids, network.ID)
	}
	for _, nic := range vm.NICs {
		ids = append(ids, nic.Network.ID)
	}
	return distinct(ids)
}

func (vm InventoryVM) datastoreIDs() (ids []string) {
	for _, disk := range vm.Disks {
		ids = append(ids, disk.Datastore.ID)
	}
	return distinct(ids)
}

func distinct(ids []string) []string {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// Lag says how the inventory's view differs from the live VM, or returns "".
// Forklift copies the files that its inventory names, so a stale view could
// miss a disk, or read one from before its latest snapshot.
func (vm InventoryVM) Lag(live machine.VM) string {
	for _, disk := range live.Disks {
		if !slices.Contains(vm.Disks, inventoryDisk{File: disk.File, Capacity: disk.Bytes, Datastore: idRef{disk.Datastore}}) {
			return fmt.Sprintf("it does not have disk %q as vCenter has it", disk.Label)
		}
	}
	switch {
	case len(vm.Disks) != len(live.Disks):
		return "it has a disk that the VM no longer has"
	case live.Snapshots == 0 && vm.Snapshot.ID != "":
		return "it has a snapshot that the VM no longer has"
	}
	return ""
}

// Inventory is Forklift's inventory service.
type Inventory struct {
	URL string
	// Connect returns a client that verifies the service and logs in to it.
	Connect func(context.Context) (*http.Client, error)
}

// VM reads one VM. An *api.Error will not pass; any other error may.
func (i Inventory) VM(ctx context.Context, providerUID, id string) (InventoryVM, error) {
	client, err := i.Connect(ctx)
	if err != nil {
		return InventoryVM{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, i.URL+"/providers/vsphere/"+providerUID+"/vms/"+url.PathEscape(id), nil)
	if err != nil {
		return InventoryVM{}, fmt.Errorf("address Forklift's inventory: %w", err)
	}
	response, err := client.Do(request)
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return InventoryVM{}, api.Errorf(api.CodeInventoryFailed,
			"The certificate of Forklift's inventory at %s is not trusted (%v). Give the worker its CA with --inventory-ca-file.", i.URL, untrusted.Err)
	}
	if err != nil {
		return InventoryVM{}, fmt.Errorf("reach Forklift's inventory (see the worker's --inventory-url): %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	switch code := response.StatusCode; {
	case code == http.StatusOK:
		var vm InventoryVM
		if err := json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&vm); err != nil {
			return InventoryVM{}, fmt.Errorf("read the reply of Forklift's inventory: %w", err)
		}
		return vm, nil
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return InventoryVM{}, fmt.Errorf("%w (HTTP %d)", ErrInventoryRefused, code)
	case code == http.StatusPartialContent || response.Header.Get("X-Reason") == "ProviderNotFound":
		return InventoryVM{}, errors.New("the inventory has not loaded the provider")
	case code == http.StatusNotFound:
		return InventoryVM{}, fmt.Errorf("the inventory does not have %s", id)
	default:
		return InventoryVM{}, fmt.Errorf("the inventory answered HTTP %d", code)
	}
}

// ErrInventoryRefused is also what the inventory answers while it cannot reach the API server.
var ErrInventoryRefused = errors.New("the inventory refused the worker's token, which must be allowed to get Providers in the control namespace")
