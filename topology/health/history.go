package health

import (
	"cmp"
	"maps"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

const (
	// recentIntervals is how many intervals between samples a verdict looks at for errors.
	recentIntervals = 5
	// keptFlaps is how many of the intervals in which a link went down are remembered.
	keptFlaps = 64
)

// History is what a series of samples says of each port, in memory that does not grow with the
// series. Ports are known by node GUID and number, so samples may come from many discoveries.
// A port starts afresh when its cable or its far end changes.
//
// The zero value is empty. A History is not safe for concurrent use, does no I/O and reads no clock.
type History struct {
	ports map[portKey]*record
}

type portKey struct {
	node   mad.GUID
	number mad.PortNumber
}

func keyOf(port *topology.Port) portKey { return portKey{port.Node.GUID(), port.Number} }

// Add takes in samples, in the order of their times for each port. It keeps their parts, which must not change.
func (h *History) Add(samples ...Sample) {
	if h.ports == nil {
		h.ports = map[portKey]*record{}
	}
	for i := range samples {
		sample := &samples[i]
		r := h.ports[keyOf(sample.Port)]
		if r == nil {
			r = new(record)
			h.ports[keyOf(sample.Port)] = r
		}
		r.add(sample)
	}
}

// Prune forgets the ports of the nodes that fabric lacks.
func (h *History) Prune(fabric *topology.Fabric) {
	maps.DeleteFunc(h.ports, func(key portKey, _ *record) bool { return fabric.Node(key.node) == nil })
}

// record is the history of one port.
type record struct {
	peer  portKey
	last  Sample // with no Port, which would keep a whole fabric in memory
	err   error  // why the latest sample has no counters
	cable *Cable
	fec   *FEC

	// dark is set while a link that went down receives nothing.
	dark   bool
	recent []interval
	flaps  []flap
	trend  trend
}

type flap struct {
	time  time.Time
	downs uint64
}

// The three rates, as indexes.
const (
	raw = iota
	effective
	symbol
	rateCount
)

// interval holds the errors between two samples.
type interval struct {
	counts [rateCount]count
	// sinceCleared marks what a port's first sample says, which may be about errors of long ago.
	sinceCleared bool
}

// count is a number of errors among a number of bits. It is unknown if there are no bits.
type count struct{ errors, bits float64 }

func (c count) rate() BER { return BER(c.errors / c.bits) }

func (r *record) add(sample *Sample) {
	if sample.Link == nil {
		r.err = cmp.Or(sample.Err, errNoCounters)
		return
	}
	if sample.Time.Before(r.last.Time) {
		return
	}
	peer := r.peer
	if sample.Port.Peer != nil {
		peer = keyOf(sample.Port.Peer)
	}
	newCable := r.cable != nil && sample.Cable != nil && r.cable.Serial != sample.Cable.Serial
	switch {
	case r.last.Link == nil && sample.Bits != nil:
		r.recent = []interval{{counts: bitCounts(&BitErrors{}, sample.Bits), sinceCleared: true}}
	case r.last.Link == nil:
	case newCable || peer != r.peer:
		*r = record{}
	default:
		r.addInterval(sample)
	}
	r.peer, r.err, r.cable, r.fec = peer, nil, cmp.Or(sample.Cable, r.cable), cmp.Or(sample.FEC, r.fec)
	r.last = Sample{Time: sample.Time, Link: sample.Link, Bits: sample.Bits, FEC: sample.FEC}
}

func (r *record) addInterval(sample *Sample) {
	if len(r.recent) > 0 && r.recent[0].sinceCleared {
		r.recent = nil
	}
	counts := countsBetween(&r.last, sample)
	r.recent = appendKeeping(recentIntervals, r.recent, interval{counts: counts})
	if counts[raw].bits > 0 {
		r.trend.add(r.last.Time.Add(sample.Time.Sub(r.last.Time)/2), counts[raw])
	}
	if downs := increase(r.last.Link.Downs, sample.Link.Downs); downs > 0 {
		r.flaps = appendKeeping(keptFlaps, r.flaps, flap{sample.Time, downs})
	}
	r.dark = len(r.flaps) > 0 && sample.Bits != nil && counts[symbol].bits == 0
}

// appendKeeping appends item, and drops the oldest so that at most limit remain.
func appendKeeping[T any](limit int, items []T, item T) []T {
	if len(items) == limit {
		items = items[:copy(items, items[1:])]
	}
	return append(items, item)
}

// increase returns how much a counter rose. One that fell was reset, and has counted its value since.
func increase(before, after uint64) uint64 {
	if after < before {
		return after
	}
	return after - before
}

func bitCounts(before, after *BitErrors) [rateCount]count {
	if after.Received < before.Received || after.Period < before.Period {
		before = &BitErrors{}
	}
	bits := float64(after.Received - before.Received)
	return [rateCount]count{
		raw:       {float64(increase(before.Raw, after.Raw)), bits},
		effective: {float64(increase(before.Effective, after.Effective)), bits},
		symbol:    {float64(increase(before.Symbol, after.Symbol)), bits},
	}
}

// countsBetween takes the physical layer's counts if there are any. Otherwise it
// estimates them from the standard counters, each of whose events is at least one wrong bit.
func countsBetween(before, after *Sample) (counts [rateCount]count) {
	bits := 1e6 * float64(after.Port.Rate().Mbps()) * after.Time.Sub(before.Time).Seconds()
	switch {
	case before.Bits != nil && after.Bits != nil:
		counts = bitCounts(before.Bits, after.Bits)
		bits = counts[symbol].bits
	case before.FEC != nil && after.FEC != nil && before.FEC.Counters != nil && after.FEC.Counters != nil:
		was, is := before.FEC.Counters, after.FEC.Counters
		if !is.Stopped && is.Corrected >= was.Corrected {
			counts[raw] = count{float64(is.Corrected - was.Corrected), bits}
		}
		counts[effective] = count{float64(increase(was.UncorrectableBlocks, is.UncorrectableBlocks)), bits}
	}
	was, is := before.Link, after.Link
	standard := max(increase(was.Symbol, is.Symbol), increase(was.Receive, is.Receive)+increase(was.Recoveries, is.Recoveries))
	counts[symbol] = count{max(counts[symbol].errors, float64(standard)), bits}
	return counts
}
