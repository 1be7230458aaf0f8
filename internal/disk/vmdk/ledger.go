package vmdk

import "encoding/binary"

// ledger proves that a stream's grains are exactly those that its tables list,
// each at its place, without keeping the tables. A stream whose tables come
// first has no end marker to rely on, and no checksum covers a grain's address.
type ledger struct {
	// grains has, for each table, a sum over the grains that were seen.
	grains []uint32
	// listed is a sum over the tables that were seen, of their own such sums and their places.
	listed    uint64
	directory []uint32
}

// mix is the finalizer of SplitMix64.
func mix(a, b uint32) uint64 {
	x := uint64(a)<<32 | uint64(b)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// noteGrain takes a grain's number, and the sector of its marker as a table would hold it.
func (l *ledger) noteGrain(number uint64, at uint32) {
	l.grains[number/tableEntries] += uint32(mix(uint32(number%tableEntries), at))
}

func (l *ledger) noteTable(table []byte, at uint32) {
	var sum uint32
	for i := range uint32(tableEntries) {
		if entry := binary.LittleEndian.Uint32(table[4*i:]); entry > zeroGrain {
			sum += uint32(mix(i, entry))
		}
	}
	if sum != 0 {
		l.listed += mix(at, sum)
	}
}

func (l *ledger) balances() bool {
	if len(l.directory) != len(l.grains) {
		return false
	}
	var seen uint64
	for table, sum := range l.grains {
		if sum != 0 {
			seen += mix(l.directory[table], sum)
		}
	}
	return seen == l.listed
}
