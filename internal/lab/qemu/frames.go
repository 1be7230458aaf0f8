package qemu

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
)

// A portFinder's frames bear the gateway's addresses. So QEMU's user-mode network answers
// the guest's ARP for it, and resets each handshake that the guest goes on with.

const (
	etherTypeIPv4, etherTypeARP = 0x0800, 0x0806
	protocolTCP                 = 6
	flagSYN, flagRST, flagACK   = 0x02, 0x04, 0x10
	// finderPort is the source of every probe. A forwarded connection never comes from so low a port.
	finderPort = 20
)

// gatewayMAC is what libslirp makes of an address.
var gatewayMAC = [6]byte(append([]byte{0x52, 0x55}, gatewayAddress.AsSlice()...))

type ethernetHeader struct {
	To, From [6]byte
	Type     uint16
}

type arpPacket struct {
	HardwareType, ProtocolType uint16
	HardwareSize, ProtocolSize uint8
	Operation                  uint16
	SenderMAC                  [6]byte
	Sender                     [4]byte
	TargetMAC                  [6]byte
	Target                     [4]byte
}

type ipHeader struct {
	VersionAndLength, Service uint8
	Length, ID, Fragment      uint16
	TTL, Protocol             uint8
	Checksum                  uint16
	From, To                  [4]byte
}

type tcpHeader struct {
	From, To                 uint16
	Sequence, Acknowledged   uint32
	Offset, Flags            uint8
	Window, Checksum, Urgent uint16
}

func encode(parts ...any) (out []byte) {
	for _, part := range parts {
		out, _ = binary.Append(out, binary.BigEndian, part) // every part has a fixed size
	}
	return out
}

// decode reports whether the frame was long enough for all the parts.
func decode(frame []byte, parts ...any) bool {
	in := bytes.NewReader(frame)
	return !slices.ContainsFunc(parts, func(part any) bool { return binary.Read(in, binary.BigEndian, part) != nil })
}

// checksum is that of RFC 1071, for an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}

// ethernetFrame pads to Ethernet's least length, below which some adapters drop a frame.
func ethernetFrame(to net.HardwareAddr, etherType uint16, payload []byte) []byte {
	frame := make([]byte, 60)
	copy(frame, encode(ethernetHeader{[6]byte(to), gatewayMAC, etherType}, payload))
	return frame
}

// arpFrame asks the guest whether it holds guestAddress.
func arpFrame(guest net.HardwareAddr) []byte {
	return ethernetFrame(guest, etherTypeARP, encode(arpPacket{
		HardwareType: 1, ProtocolType: etherTypeIPv4, HardwareSize: 6, ProtocolSize: 4, Operation: 1,
		SenderMAC: gatewayMAC, Sender: gatewayAddress.As4(), Target: guestAddress.As4(),
	}))
}

// synFrame begins a handshake with a port of the guest.
func synFrame(guest net.HardwareAddr, port uint16) []byte {
	ip := ipHeader{VersionAndLength: 0x45, Length: 40, TTL: 64, Protocol: protocolTCP, From: gatewayAddress.As4(), To: guestAddress.As4()}
	tcp := tcpHeader{From: finderPort, To: port, Sequence: 1, Offset: 5 << 4, Flags: flagSYN, Window: 1024}
	ip.Checksum = checksum(encode(ip))
	tcp.Checksum = checksum(encode(ip.From, ip.To, uint16(protocolTCP), uint16(binary.Size(tcp)), tcp))
	return ethernetFrame(guest, etherTypeIPv4, encode(ip, tcp))
}

// isGuestsARP reports whether a frame shows that the guest holds guestAddress.
func isGuestsARP(frame []byte) bool {
	var ethernet ethernetHeader
	var arp arpPacket
	return decode(frame, &ethernet) && ethernet.Type == etherTypeARP && decode(frame, &ethernet, &arp) && arp.Sender == guestAddress.As4()
}

// readAnswer reads the guest's answer to a synFrame. ok is false for any other frame.
func readAnswer(frame []byte) (port uint16, open, ok bool) {
	var ethernet ethernetHeader
	var ip ipHeader
	var tcp tcpHeader
	if !decode(frame, &ethernet, &ip, &tcp) || ethernet.Type != etherTypeIPv4 ||
		ip.VersionAndLength != 0x45 || ip.Protocol != protocolTCP || ip.From != guestAddress.As4() || tcp.To != finderPort {
		return 0, false, false
	}
	open = tcp.Flags&(flagSYN|flagACK) == flagSYN|flagACK
	return tcp.From, open, open || tcp.Flags&flagRST != 0
}
