package flow

import (
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
)

// Turns is the channel dependency graph: for each channel, the ports of its switch by which its traffic has come in.
type Turns struct {
	g *graph.Graph
	// words is the length of each channel's Inlets.
	words int
	bits  Set
}

// NewTurns returns none.
func NewTurns(g *graph.Graph) *Turns {
	words := inletWords(g)
	return &Turns{g: g, words: words, bits: make([]uint64, words*len(g.Peer))}
}

// Into returns the set of ports whose traffic waits for a channel.
func (t *Turns) Into(channel int) Inlets { return Inlets(t.bits[channel*t.words:][:t.words]) }

// Add notes that traffic which comes in by a port of a channel's switch waits for the channel.
func (t *Turns) Add(inlet byte, channel int) {
	Inlets(t.bits[channel*t.words:]).Add(inlet)
}

// Unite adds the turns of a graph that has the same switches, and returns t.
func (t *Turns) Unite(other *Turns) *Turns {
	t.bits.Unite(other.bits)
	return t
}

// Within reports whether other holds all of t's turns between cables that are in use.
func (t *Turns) Within(other *Turns) bool {
	g := t.g
	for i, word := range t.bits {
		for word &^= other.bits[i]; word != 0 && g.Peer[i/t.words] != graph.None; word &= word - 1 {
			inlet := i%t.words*64 + bits.TrailingZeros64(word) + 1
			if g.Peer[i/t.words/g.Radix*g.Radix+inlet] != graph.None {
				return false
			}
		}
	}
	return true
}

// Cycle returns channels that each wait for the next, and the last for the first; or nil.
// It counts the avoided cables, but not those that are gone.
func (t *Turns) Cycle() []int {
	g := t.g
	// The search runs against the traffic. For each switch, finished holds the ports whose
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
		for w, word := range t.Into(channel) {
			for done := &finished[s*t.words+w]; word&^*done != 0; {
				bit := bits.TrailingZeros64(word &^ *done)
				back := s*g.Radix + w*64 + bit + 1
				if g.Wired[back] == graph.None {
					*done |= 1 << bit
				} else if cycle := visit(g.Back(back), int(g.Wired[back])); cycle != nil {
					return cycle
				}
			}
		}
		open[channel], trail = false, trail[:len(trail)-1]
		Inlets(finished[int(g.Wired[channel])*t.words:]).Add(g.PeerPort[channel])
		return nil
	}
	for s := range g.Len() {
		for channel := s * g.Radix; channel < (s+1)*g.Radix; channel++ {
			peer := g.Wired[channel]
			if peer == graph.None || Inlets(finished[int(peer)*t.words:]).Has(g.PeerPort[channel]) {
				continue
			}
			if cycle := visit(channel, s); cycle != nil {
				slices.Reverse(cycle)
				return cycle
			}
		}
	}
	return nil
}
