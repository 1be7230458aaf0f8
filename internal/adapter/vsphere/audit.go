package vsphere

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/vmware/govmomi/vim25"
	"golang.org/x/sync/errgroup"

	"github.com/vmferry/vmferry/internal/rules/machine"
)

// Identity is what a vCenter says of itself.
type Identity struct {
	Version string
	// Expires is the end of its certificate.
	Expires time.Time
}

// Identity reads the vCenter's version and certificate.
func (v *VCenter) Identity(ctx context.Context) (found Identity, err error) {
	err = v.call(ctx, func(client *vim25.Client) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, client.URL().JoinPath("vimServiceVersions.xml").String(), nil)
		if err != nil {
			return err
		}
		return client.Do(ctx, request, func(response *http.Response) error {
			if response.TLS == nil {
				return fmt.Errorf("vCenter at %s answered without TLS", v.login.URL)
			}
			found = Identity{client.ServiceContent.About.Version, response.TLS.PeerCertificates[0].NotAfter}
			return nil
		})
	})
	return found, err
}

// Denials returns, for each of the privileges that the user lacks anywhere, the names of the VMs that it is lacked on.
func (v *VCenter) Denials(ctx context.Context, vms []machine.Entry, privileges []string) (map[string][]string, error) {
	var mu sync.Mutex
	denials := map[string][]string{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, vm := range vms {
		group.Go(func() error {
			lacking, err := v.lacking(ctx, vm.ID, privileges...)
			mu.Lock()
			defer mu.Unlock()
			for _, privilege := range lacking {
				denials[privilege] = append(denials[privilege], vm.Name)
			}
			return err
		})
	}
	return denials, group.Wait()
}
