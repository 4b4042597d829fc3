package plan

import (
	"context"

	"github.com/ibkit/ibkit/routing/internal/flow"
)

// channel is one direction of a cable. Its load is in routes from a host to a LID.
type channel struct {
	peer, load int32
	limit      int32 // the load above which flows look for another way in this pass
}

// balancer moves flows off the channels that carry more than their share, one entry at a time.
type balancer struct {
	*Plan
	channels []channel
	turn     int // varies the link that is tried first

	strays  bool // only flows that miss their lanes may move
	detours bool // a flow may take a longer route

	tracker          *flow.Tracker
	flow             []int32 // by switch, for the column in hand: what others send through it
	transit, sources []int32
}

// newBalancer starts from the sum of some loads by channel.
func newBalancer(p *Plan, tracker *flow.Tracker, loads ...[]int64) *balancer {
	g := p.Graph
	b := &balancer{Plan: p, tracker: tracker, channels: make([]channel, len(g.Peer)), flow: make([]int32, g.Len())}
	for i, peer := range g.Peer {
		b.channels[i].peer = peer
		for _, load := range loads {
			b.channels[i].load += int32(load[i])
		}
	}
	return b
}

// out returns the channel of a port that may be graph.NoPort.
func (b *balancer) out(s int32, port byte) *channel { return &b.channels[b.Graph.Channel(s, port)] }

// run first places the flows that miss their lanes, since moving those spoils nothing.
// Then it lets any flow leave a channel that has more than its share, and at last works on the worst.
func (b *balancer) run(ctx context.Context, columns []Column) error {
	const lastPasses = 6
	shares := b.fairShares()
	oneLane := int32(len(b.Memo.HostOrder))
	floor := int32(0)
	for pass := range 2 + lastPasses {
		b.strays, b.detours = pass == 0, pass >= 2
		if !b.setLimits(shares, floor) {
			break
		}
		b.tracker.MarkAll()
		for i := range columns {
			if i%256 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			b.improve(&columns[i])
		}
		worst := b.worst(shares)
		switch {
		case pass == 0:
			floor = oneLane
		case pass >= 2 && worst-worst/16 > floor-floor/256:
			return nil
		default:
			floor = max(oneLane, worst-worst/16)
		}
	}
	return nil
}

// fairShares returns, by channel, a little more than the mean load of the channels of its level and
// direction, or than what a leaf cannot avoid.
func (b *balancer) fairShares() []int32 {
	g, o := b.Graph, b.order
	type sum struct{ load, channels int64 }
	add := func(to *sum, load int32) { to.load, to.channels = to.load+int64(load), to.channels+1 }
	mean := func(of sum) int32 { return int32((of.load + of.channels - 1) / max(of.channels, 1)) }
	level := func(s int32) int32 {
		if !b.tree {
			return 0
		}
		return o.height[s]
	}
	// Both are by direction, up first.
	levels, leaves := make([][2]sum, g.Len()), make([][2]sum, g.Len())
	each := func(visit func(s int32, direction, channel int)) {
		for s := range int32(g.Len()) {
			for _, link := range o.up(s) {
				visit(s, 0, g.Channel(s, link.Port))
				visit(s, 1, g.Channel(link.Peer, link.PeerPort))
			}
		}
	}
	each(func(s int32, direction, channel int) {
		add(&levels[level(s)][direction], b.channels[channel].load)
		if len(o.down(s)) == 0 && b.tree {
			add(&leaves[s][direction], b.channels[channel].load)
		}
	})
	shares := make([]int32, len(b.channels))
	each(func(s int32, direction, channel int) {
		share := max(mean(levels[level(s)][direction]), mean(leaves[s][direction]))
		shares[channel] = share + share/slack
	})
	return shares
}

// slack is the inverse of the part by which a channel may exceed its share.
const slack = 32

// setLimits reports whether any channel is over its new limit.
func (b *balancer) setLimits(shares []int32, floor int32) (over bool) {
	for i := range b.channels {
		c := &b.channels[i]
		c.limit = max(shares[i], floor)
		over = over || c.load > c.limit
	}
	return over
}

// worst returns the highest load that is more than its channel's share.
func (b *balancer) worst(shares []int32) (load int32) {
	for i, c := range b.channels {
		if c.load > shares[i] {
			load = max(load, c.load)
		}
	}
	return load
}
