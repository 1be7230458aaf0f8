package qemu

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// The pod network is a hub with three things on it: the guest's adapter, QEMU's user-mode network, which
// serves DHCP and carries forwarded connections, and a portFinder. No guest can hold an address of loopback,
// so each is offered guestAddress, and the pod's address is translated to that.
const podHub = 0

var (
	gatewayAddress = netip.MustParseAddr("10.244.0.1")
	guestAddress   = netip.MustParseAddr("10.244.0.10")
)

// podNetworkArguments plugs in all but the guest's adapter. wire is the descriptor of the portFinder's socket.
func podNetworkArguments(wire int) []string {
	var c commandLine
	c.add("-netdev", "user,id=pod,restrict=on,ipv6=off,net=%s/24,host=%[1]s,dhcpstart=%s", gatewayAddress, guestAddress)
	c.add("-netdev", "hubport,id=pod-port,hubid=%d,netdev=pod", podHub)
	c.add("-netdev", "socket,id=finder,fd=%d", wire)
	c.add("-netdev", "hubport,id=finder-port,hubid=%d,netdev=finder", podHub)
	return c.args
}

// forwardOpenPorts keeps a port of the pod's address open for just as long as the guest's is.
// A forward that was always there would make every TCP check pass: the host accepts a connection before QEMU asks the guest.
func (g *Guest) forwardOpenPorts(ctx context.Context, finder *portFinder, o Options) {
	var forwarded []uint16
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		open := finder.openPorts()
		finder.probe(slices.Concat(open, o.Ports))
		for _, port := range forwarded {
			if !slices.Contains(open, port) {
				_, _ = g.monitor.run(fmt.Sprintf("hostfwd_remove pod tcp:%s:%d", o.PodAddress, port)) // it fails only if QEMU has ended
			}
		}
		for _, port := range open {
			if slices.Contains(forwarded, port) {
				continue
			}
			if refusal, _ := g.monitor.run(fmt.Sprintf("hostfwd_add pod tcp:%s:%d-%s:%[2]d", o.PodAddress, port, guestAddress)); refusal != "" {
				o.Log.Warn("a guest's port cannot be opened at its pod's address: this machine uses it, or keeps it for root", "address", o.PodAddress, "port", port)
			}
		}
		forwarded = open
	}
}
