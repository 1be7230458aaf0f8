package api

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// Check is a test of the started guest: "agent", "tcp:PORT" or "http:PORT/PATH".
// It cannot name a host: a probe goes only to the target's own address.
type Check string

// The kinds of Check.
const (
	CheckAgent = "agent"
	CheckTCP   = "tcp"
	CheckHTTP  = "http"
)

// Probe is a Check taken apart.
type Probe struct {
	Kind string
	Port int
	// Path, with its query, is set for CheckHTTP.
	Path string
}

// Probe parses the check.
func (c Check) Probe() (Probe, error) {
	if c == CheckAgent {
		return Probe{Kind: CheckAgent}, nil
	}
	bad := fmt.Errorf("check %q is not valid: write agent, tcp:22 or http:8080/healthz", c)
	kind, rest, _ := strings.Cut(string(c), ":")
	digits, path, hasPath := strings.Cut(rest, "/")
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return Probe{}, bad
	}
	switch {
	case kind == CheckTCP && !hasPath:
		return Probe{Kind: kind, Port: int(port)}, nil
	case kind == CheckHTTP:
		if _, err := url.ParseRequestURI("/" + path); err == nil {
			return Probe{Kind: kind, Port: int(port), Path: "/" + path}, nil
		}
	}
	return Probe{}, bad
}
