package qemu

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func testOptions(t *testing.T) Options {
	t.Helper()
	if err := CheckInstalled(true, true); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	return Options{
		Hardware: Hardware{Sockets: 16, Cores: 8, MemoryMiB: 128, EFI: true, SecureBoot: true},
		Dir:      filepath.Join(t.TempDir(), "a,b"), PodAddress: netip.MustParseAddr("127.0.0.1"), Changed: func() {}, Log: slog.New(slog.DiscardHandler),
	}
}

func TestQEMUAcceptsEveryBusAndModelInNumbers(t *testing.T) {
	o := testOptions(t)
	for i := range 42 {
		path := filepath.Join(t.TempDir(), "a,disk")
		require.NoError(t, os.WriteFile(path, make([]byte, 4096), 0o600))
		o.Disks = append(o.Disks, Disk{Path: path, Bus: []string{"sata", "virtio", "scsi"}[i%3], BootOrder: i + 1})
	}
	for i, model := range []string{"virtio", "e1000e", "e1000", "rtl8139", "virtio"} {
		o.Adapters = append(o.Adapters, Adapter{Model: model, MAC: net.HardwareAddr{2, 0, 0, 0, 0, byte(i)}, Attachment: fmt.Sprint("lan", i)})
	}
	o.Adapters[0].Attachment = ""
	guest, err := Start(t.Context(), o)
	require.NoError(t, err)
	assert.False(t, guest.Ended())
	guest.Kill()
	assert.True(t, guest.Ended())
}

func TestARefusalOfQEMUsIsPassedOn(t *testing.T) {
	o := testOptions(t)
	o.Disks = []Disk{{Path: filepath.Join(t.TempDir(), "lost-volume"), Bus: "sata"}}
	_, err := Start(t.Context(), o)
	assert.ErrorContains(t, err, "lost-volume")
}

func TestAMissingQEMUIsNamedWithItsPackage(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	assert.ErrorContains(t, CheckInstalled(false, false), "qemu-system-x86_64 is not on the PATH: Debian has it in qemu-system-x86")
}

func TestAPortIsOpenFromTheGuestsAcceptanceToItsRefusal(t *testing.T) {
	ours, guest := net.Pipe()
	finder := newPortFinder(ours, net.HardwareAddr{2, 0, 0, 0, 0, 1})
	answer := func(from netip.Addr, port, to uint16, flags uint8) []byte {
		frame := ethernetFrame(gatewayMAC[:], etherTypeIPv4, encode(ipHeader{VersionAndLength: 0x45, Protocol: protocolTCP, From: from.As4()}, tcpHeader{From: port, To: to, Flags: flags}))
		return encode(uint32(len(frame)), frame)
	}
	go func() {
		_, _ = guest.Write(encode(
			answer(guestAddress, 22, finderPort, flagSYN|flagACK), answer(guestAddress, 80, finderPort, flagSYN|flagACK),
			answer(guestAddress, 22, finderPort, flagRST|flagACK),
			// None of these is an answer to a probe.
			answer(guestAddress, 80, 40000, flagRST), answer(netip.MustParseAddr("192.168.77.10"), 443, finderPort, flagSYN|flagACK), uint32(3), []byte("cut"),
		))
		_ = guest.Close()
	}()
	finder.listen()
	assert.Equal(t, []uint16{80}, finder.openPorts())
}
