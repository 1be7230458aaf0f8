package source

import (
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const minBandwidth = 64 << 10

var (
	bandwidth   = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([kKmMgG]i?)(B|(?i:bit)|b)(?:/s|ps)?$`)
	hostAddress = regexp.MustCompile(`^[-\w.:]+$`)
)

// ParseBandwidth reads a rate such as 50MiB/s or 400Mbit/s, as bytes a second. Nothing, 0 and "none" give 0.
func ParseBandwidth(text string) (int64, error) {
	if text = strings.TrimSpace(text); text == "" || text == "0" || strings.EqualFold(text, "none") {
		return 0, nil
	}
	// Without its unit, 100M could be bytes or bits.
	parts := bandwidth.FindStringSubmatch(text)
	if parts != nil {
		rate, err := humanize.ParseBytes(parts[1] + parts[2])
		if parts[3] != "B" {
			rate /= 8
		}
		if err == nil && rate >= minBandwidth && rate <= math.MaxInt64 {
			return int64(rate), nil
		}
	}
	return 0, fmt.Errorf("the bandwidth limit is %.40q: write at least 64KiB/s with its unit, as in 50MiB/s or 400Mbit/s, or none", text)
}

// Routes reads HostAddresses. Its keys are in lower case.
func (s Source) Routes() (map[string]string, error) {
	routes := map[string]string{}
	for pair := range strings.FieldsFuncSeq(s.HostAddresses, func(r rune) bool { return r == ',' || r == '\n' }) {
		name, address, _ := strings.Cut(pair, "=")
		name, address = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(address)
		if !hostAddress.MatchString(name) || !validAddress(address) {
			return nil, fmt.Errorf("the host address %.80q is not valid: write HOST=ADDRESS or HOST=ADDRESS:PORT, with the host's name as vCenter shows it", pair)
		}
		if routes[name] != "" {
			return nil, fmt.Errorf("host %s is given two addresses: keep one", name)
		}
		routes[name] = address
	}
	return routes, nil
}

func validAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return hostAddress.MatchString(strings.Trim(address, "[]"))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0 && hostAddress.MatchString(host)
}
