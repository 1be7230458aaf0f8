package qemu

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// batchSize is how many ports are asked at once. It is half of what an adapter's ring holds.
	batchSize = 128
	// silenceMeansClosed is for a guest that hangs, or drops what it does not want.
	silenceMeansClosed = 10 * time.Second
	// commonPorts are asked in every round of a sweep, with a further sliceOfOthers.
	commonPorts, sliceOfOthers = 10_240, 11_059
)

// portFinder learns which TCP ports the guest has open at guestAddress, by beginning a handshake with each.
// Without root, the lab cannot see which port a client tries, so it must know them all beforehand.
type portFinder struct {
	// wire carries Ethernet frames, each after its length in four bytes.
	wire     net.Conn
	guestMAC net.HardwareAddr
	// addressed is set once the guest has taken its address.
	addressed atomic.Bool
	// answers gets a value for each answer, unless it is full.
	answers chan struct{}

	mu sync.Mutex
	// open has the time of each open port's last answer.
	open map[uint16]time.Time
}

func newPortFinder(wire net.Conn, guestMAC net.HardwareAddr) *portFinder {
	return &portFinder{wire: wire, guestMAC: guestMAC, answers: make(chan struct{}, batchSize), open: map[uint16]time.Time{}}
}

func (f *portFinder) openPorts() []uint16 {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.open, func(_ uint16, answered time.Time) bool { return time.Since(answered) > silenceMeansClosed })
	return slices.Sorted(maps.Keys(f.open))
}

// probe asks about some ports. Until the guest has its address, it asks about that instead.
func (f *portFinder) probe(ports []uint16) {
	var out []byte
	add := func(frame []byte) { out = append(binary.BigEndian.AppendUint32(out, uint32(len(frame))), frame...) }
	if f.addressed.Load() {
		for _, port := range ports {
			add(synFrame(f.guestMAC, port))
		}
	} else {
		add(arpFrame(f.guestMAC))
	}
	_, _ = f.wire.Write(out) // it fails only if QEMU has ended
}

// listen notes the guest's answers until the wire is closed.
func (f *portFinder) listen() {
	in, frame := bufio.NewReader(f.wire), make([]byte, 1<<17)
	for {
		var length uint32
		if err := binary.Read(in, binary.BigEndian, &length); err != nil || int(length) > len(frame) {
			return
		}
		if _, err := io.ReadFull(in, frame[:length]); err != nil {
			return
		}
		if isGuestsARP(frame[:length]) {
			f.addressed.Store(true)
		} else if port, open, ok := readAnswer(frame[:length]); ok {
			f.note(port, open)
		}
	}
}

func (f *portFinder) note(port uint16, open bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if open {
		f.open[port] = time.Now()
	} else {
		delete(f.open, port)
	}
	select {
	case f.answers <- struct{}{}:
	default:
	}
}

// sweep asks about every port, over and over. It rests for longer after each round, since servers mostly start at boot.
func (f *portFinder) sweep(ctx context.Context) {
	const slicesOfOthers, longestRest = (math.MaxUint16 - commonPorts) / sliceOfOthers, 15 * time.Second
	for round := 0; ctx.Err() == nil; {
		if f.addressed.Load() {
			f.ask(ctx, 1, commonPorts)
			first := commonPorts + 1 + round%slicesOfOthers*sliceOfOthers
			f.ask(ctx, first, first+sliceOfOthers-1)
			round++
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(time.Duration(round+1)*250*time.Millisecond, longestRest)):
		}
	}
}

// ask probes a range of ports, no faster than the guest answers.
func (f *portFinder) ask(ctx context.Context, first, last int) {
	// A guest behind a firewall answers for no closed port, and is not waited for.
	const forAnswers, forSilence = time.Second, 20 * time.Millisecond
	for patience := forAnswers; first <= last && ctx.Err() == nil; {
		var batch []uint16
		for ; first <= last && len(batch) < batchSize; first++ {
			batch = append(batch, uint16(first))
		}
		f.probe(batch)
		if answered := f.awaitAnswers(len(batch), patience); answered > len(batch)/2 {
			patience = forAnswers
		} else {
			patience = forSilence
		}
	}
}

func (f *portFinder) awaitAnswers(want int, patience time.Duration) (got int) {
	for timeout := time.After(patience); got < want; got++ {
		select {
		case <-f.answers:
		case <-timeout:
			return got
		}
	}
	return got
}
