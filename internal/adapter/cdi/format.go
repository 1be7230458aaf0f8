package cdi

import "strings"

// signatures are those of pkg/image/filefmt.go, but for tar, which CDI finds and then leaves alone.
var signatures = []struct {
	format, magic string
	at            int
}{
	{"gzip", "\x1f\x8b", 0}, {"zstd", "\x28\xb5\x2f\xfd", 0}, {"xz", "\xfd7zXZ\x00", 0}, {"qcow2", "QFI\xfb", 0}, {"VMDK", "KDMV", 0},
	{"VDI", "\x7f\x10\xda\xbe", 0x40}, {"VHD", "conectix", 0}, {"VHDX", "vhdxfile", 0},
}

// Sniff returns the format that CDI takes data with this beginning for, or "" for raw.
// It looks again after unpacking, so compressing a disk does not hide it.
func Sniff(head []byte) string {
	text := string(head[:min(len(head), 512)])
	for _, s := range signatures {
		if len(text) > s.at && strings.HasPrefix(text[s.at:], s.magic) {
			return s.format
		}
	}
	return ""
}
