// Package probe tests whether a guest answers on a port.
package probe

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/vmferry/vmferry/api"
)

const timeout = 3 * time.Second

// Run makes a TCP or HTTP probe of one address. It uses no proxy and follows no
// redirect, so that a guest cannot send the worker anywhere else. As for a
// Kubernetes probe, an HTTP status from 200 to 399 passes.
func Run(ctx context.Context, address netip.Addr, p api.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	endpoint := netip.AddrPortFrom(address, uint16(p.Port)).String()
	if p.Kind == api.CheckTCP {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", endpoint)
		if err != nil {
			return err
		}
		return connection.Close()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+endpoint+p.Path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("it answers HTTP %d", response.StatusCode)
	}
	return nil
}
