package flow

import (
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
)

// turns is the channel dependency graph: for each channel, the ports by which its traffic goes on.
type turns struct {
	g     *graph.Graph
	words int // for each channel
	bits  []uint64
}

func newTurns(g *graph.Graph) *turns {
	words := (g.Radix + 63) / 64
	return &turns{g: g, words: words, bits: make([]uint64, words*len(g.Peer))}
}

func (t *turns) add(channel int, port byte) { t.bits[channel*t.words+int(port>>6)] |= 1 << (port & 63) }

func (t *turns) merge(other *turns) {
	for i, word := range other.bits {
		t.bits[i] |= word
	}
}

// cycle returns channels that each wait for the next, and the last for the first; or nil.
func (t *turns) cycle() []int {
	// Both sets are laid out by switch like the turns, so that one AND skips every finished channel.
	finished := make([]uint64, t.words*t.g.Len())
	open := make([]bool, len(t.g.Peer))
	var trail []int
	var visit func(channel int) []int
	visit = func(channel int) []int {
		if open[channel] {
			return trail[slices.Index(trail, channel):]
		}
		if next := int(t.g.Peer[channel]); next != graph.None {
			open[channel], trail = true, append(trail, channel)
			for w, word := range t.bits[channel*t.words:][:t.words] {
				for done := &finished[next*t.words+w]; word&^*done != 0; {
					if cycle := visit(next*t.g.Radix + w*64 + bits.TrailingZeros64(word&^*done)); cycle != nil {
						return cycle
					}
				}
			}
			open[channel], trail = false, trail[:len(trail)-1]
		}
		s, port := channel/t.g.Radix, channel%t.g.Radix
		finished[s*t.words+port/64] |= 1 << (port % 64)
		return nil
	}
	for channel, peer := range t.g.Peer {
		if peer != graph.None {
			if cycle := visit(channel); cycle != nil {
				return cycle
			}
		}
	}
	return nil
}
