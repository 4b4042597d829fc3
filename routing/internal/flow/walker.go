package flow

import (
	"math/bits"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// Stream is the traffic of some hosts to one LID, at one switch on its way.
type Stream struct{ Switch, Hosts int32 }

// Walker follows the traffic from all hosts along a column, one hop at a time. Streams that meet at a switch go on
// as one. Unlike a [Fan], it gains nothing from columns that are alike, and loses nothing by those that are not.
type Walker struct {
	g       *graph.Graph
	sources []Stream
	streams []Stream
	hops    []hop
	// During a hop, arriving sums the hosts for each switch, and marks has a 1 for each switch that gets any. Both
	// count the switches from 1, so that a port which leads to no switch needs no branch.
	arriving     []int32
	marks, zeros []byte
	reached      Set
	// load has an entry for each channel. What it holds for a channel that leads to no switch means nothing.
	load []int64
}

// hop is the channel by which a stream leaves its switch, and the next switch, counted from 1.
type hop struct{ channel, next int32 }

// NewWalker returns a Walker for g.
func NewWalker(g *graph.Graph) *Walker {
	w := &Walker{g: g, hops: make([]hop, g.Len()), arriving: make([]int32, g.Len()+1), reached: NewSet(g.Len() + 1)}
	w.marks, w.zeros = make([]byte, len(w.reached)*kernel.Batch), make([]byte, len(w.reached)*kernel.Batch)
	for _, s := range g.Sources {
		w.sources = append(w.sources, Stream{s, g.Hosts[s]})
	}
	return w
}

// Walk returns the streams that come to switches from other switches, in the order of their hops. A switch
// that gets traffic after different numbers of hops has a stream for each. The column must hold no
// forwarding loop. The result is valid until the next call.
func (w *Walker) Walk(column []byte) []Stream { return w.carry(column, 0) }

// carry is Walk, and also adds the traffic to load, times weight.
func (w *Walker) carry(column []byte, weight int32) []Stream {
	w.streams = w.streams[:0]
	for from := w.sources; len(from) > 0; {
		done := len(w.streams)
		hops := w.findHops(column, from)
		if weight == 0 {
			w.sum(from, hops)
		} else {
			w.sumWithLoad(from, hops, weight)
		}
		w.collect()
		from = w.streams[done:]
	}
	return w.streams
}

// findHops does all the look-ups of a hop before anything is added up. In one loop with the sums,
// each look-up would wait for the address of the store before it.
//
// It and the sums are not inlined, because their loops would then be short of registers.
//
//go:noinline
func (w *Walker) findHops(column []byte, streams []Stream) []hop {
	peers, radix, hops := w.g.Peer, w.g.Radix, w.hops[:len(streams)]
	for i, stream := range streams {
		channel := int(stream.Switch)*radix + min(int(column[stream.Switch]), radix-1)
		hops[i] = hop{int32(channel), peers[channel] + 1}
	}
	return hops
}

// sum adds each stream to what is arriving at its next switch.
//
//go:noinline
func (w *Walker) sum(streams []Stream, hops []hop) {
	arriving := w.arriving
	marks := w.marks[:len(arriving)]
	for i, stream := range streams[:len(hops)] {
		next := hops[i].next
		arriving[next] += stream.Hosts
		marks[next] = 1
	}
}

// sumWithLoad is sum, and also adds each stream to the load of its channel, times weight.
//
//go:noinline
func (w *Walker) sumWithLoad(streams []Stream, hops []hop, weight int32) {
	arriving, load := w.arriving, w.load
	marks := w.marks[:len(arriving)]
	for i, stream := range streams[:len(hops)] {
		hop := hops[i]
		load[hop.channel] += int64(stream.Hosts * weight)
		arriving[hop.next] += stream.Hosts
		marks[hop.next] = 1
	}
}

// collect appends one stream for each switch at which something is arriving.
func (w *Walker) collect() {
	arriving := w.arriving
	marks := w.marks[:len(arriving)]
	arriving[0], marks[0] = 0, 0
	kernel.Differ(w.reached, w.marks, w.zeros)
	merged := w.streams
	for i, word := range w.reached {
		for ; word != 0; word &= word - 1 {
			next := int32(i*64 + bits.TrailingZeros64(word))
			merged = append(merged, Stream{next - 1, arriving[next]})
			arriving[next], marks[next] = 0, 0
		}
	}
	w.streams = merged
}
