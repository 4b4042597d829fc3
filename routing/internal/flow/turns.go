package flow

import (
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
)

// turns is the channel dependency graph: for each channel, the ports of its switch by which its traffic has come in.
type turns struct {
	g     *graph.Graph
	words int // for each channel
	bits  []uint64
}

func newTurns(g *graph.Graph) *turns {
	words := (g.Radix + 63) / 64
	return &turns{g: g, words: words, bits: make([]uint64, words*len(g.Peer))}
}

// of returns the set of ports whose traffic waits for a channel.
func (t *turns) of(channel int) Set { return t.bits[channel*t.words:][:t.words] }

func (t *turns) add(inlet byte, channel int) {
	t.bits[channel*t.words+int(inlet>>6)] |= 1 << (inlet & 63)
}

func (t *turns) addAll(inlets Set, channel int) {
	set := t.of(channel)
	for i, word := range inlets {
		set[i] |= word
	}
}

func (t *turns) merge(other *turns) {
	for i, word := range other.bits {
		t.bits[i] |= word
	}
}

// cycle returns channels that each wait for the next, and the last for the first; or nil.
func (t *turns) cycle() []int {
	g := t.g
	// The search runs against the traffic. By switch, finished holds the ports whose
	// incoming channels are in no cycle, so that one AND skips them all.
	finished := make([]uint64, t.words*g.Len())
	open := make([]bool, len(g.Peer))
	var trail []int
	var visit func(channel, s int) []int
	visit = func(channel, s int) []int {
		if open[channel] {
			return trail[slices.Index(trail, channel):]
		}
		open[channel], trail = true, append(trail, channel)
		for w, word := range t.of(channel) {
			for done := &finished[s*t.words+w]; word&^*done != 0; {
				back := s*g.Radix + w*64 + bits.TrailingZeros64(word&^*done)
				if cycle := visit(g.Channel(g.Peer[back], g.PeerPort[back]), int(g.Peer[back])); cycle != nil {
					return cycle
				}
			}
		}
		open[channel], trail = false, trail[:len(trail)-1]
		Set(finished[int(g.Peer[channel])*t.words:]).Add(int32(g.PeerPort[channel]))
		return nil
	}
	for s := range int32(g.Len()) {
		for _, link := range g.Links(s) {
			if cycle := visit(g.Channel(s, link.Port), int(s)); cycle != nil {
				slices.Reverse(cycle)
				return cycle
			}
		}
	}
	return nil
}
