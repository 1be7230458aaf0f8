package qemu

import (
	"encoding/json"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

// monitor speaks QMP, QEMU's control protocol.
type monitor struct {
	connection     net.Conn
	agentConnected atomic.Bool
	// mu lets one command be under way at a time. replies is closed when QEMU has ended.
	mu      sync.Mutex
	replies chan message
}

type command struct {
	Execute   string `json:"execute"`
	Arguments struct {
		CommandLine string `json:"command-line,omitempty"`
	} `json:"arguments"`
}

// message is a reply, an event or the greeting.
type message struct {
	Return json.RawMessage
	Error  *struct{ Desc string }
	Event  string
	Data   struct{ Open bool }
}

func newMonitor(connection net.Conn, agentChanged func()) (*monitor, error) {
	m := &monitor{connection: connection, replies: make(chan message, 1)}
	go func() {
		defer close(m.replies)
		for decoder := json.NewDecoder(connection); ; {
			var next message
			switch err := decoder.Decode(&next); {
			case err != nil:
				return
			case next.Event == "VSERPORT_CHANGE":
				m.agentConnected.Store(next.Data.Open)
				agentChanged()
			case next.Return != nil || next.Error != nil:
				m.replies <- next
			}
		}
	}()
	if _, err := m.send(command{Execute: "qmp_capabilities"}); err != nil {
		return nil, err
	}
	// QEMU runs this only once it has built the machine.
	_, err := m.run("info status")
	return m, err
}

func (m *monitor) send(c command) (json.RawMessage, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := json.NewEncoder(m.connection).Encode(c); err != nil {
		return nil, err
	}
	reply, ok := <-m.replies
	switch {
	case !ok:
		return nil, errors.New("it has ended")
	case reply.Error != nil:
		return nil, errors.New(reply.Error.Desc)
	}
	return reply.Return, nil
}

// run gives a command of the human monitor, which alone can forward ports, and returns what it printed.
func (m *monitor) run(line string) (output string, err error) {
	c := command{Execute: "human-monitor-command"}
	c.Arguments.CommandLine = line
	reply, err := m.send(c)
	if err != nil {
		return "", err
	}
	err = json.Unmarshal(reply, &output)
	return output, err
}
