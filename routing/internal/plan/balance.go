package plan

import (
	"context"
	"math"
	"slices"

	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// channel is one direction of a cable. Its load is in routes from a host to a LID.
type channel struct {
	peer, load int32
	// limit is the load above which flows look for another way in this pass.
	limit int32
	// slowness is the usual capacity divided by that of this channel.
	slowness float32
}

// rated returns the load that would fill a usual cable as far as this one is filled.
// Shares and floors are rated loads.
func (c *channel) rated() int32 { return scale(c.load, float64(c.slowness)) }

func (c *channel) isOver() bool { return c.load > c.limit }

func scale(load int32, factor float64) int32 {
	return int32(min(float64(load)*factor, math.MaxInt32/2))
}

type stage uint8

const (
	// In offPathOnly, only the flows that miss their main paths may move.
	offPathOnly stage = iota
	anyFlow
	// In worstOnly, flows may also take longer routes, and they try every link.
	worstOnly
)

// balancer moves flows off the channels that carry more than their share, one entry at a time.
type balancer struct {
	*Plan
	channels []channel
	// radix is a copy of the graph's, which the inner loops reach sooner.
	radix int
	// rotation varies the link that is tried first.
	rotation int

	stage stage
	// ceiling, if not 0, is a rated load that no move may take a channel above. One flow fills so much
	// of a slow cable that a move which lowers the cost could otherwise raise the highest load.
	ceiling int32

	tracker *flow.Tracker
	// flow holds, for the current column, what other switches send through each switch.
	flow             []int32
	transit, sources []int32

	// failures counts the tries in a row that have moved no flow.
	failures int

	// These are the current column, and what belongs to its LID.
	column *Column
	layer  *layer
	end    int32
	reach  []byte
	// pinned lists the switches that must keep to their guarded links.
	pinned []int32
}

// newBalancer starts from the sum of some loads of all channels. If tracker is nil, it makes one when it needs one.
func newBalancer(p *Plan, tracker *flow.Tracker, loads ...[]int64) *balancer {
	g := p.Graph
	b := &balancer{Plan: p, tracker: tracker, radix: g.Radix, channels: make([]channel, len(g.Peer)), flow: make([]int32, g.Len())}
	for i, peer := range g.Peer {
		c := channel{peer: peer, slowness: 1}
		if g.Mixed() {
			c.slowness = graph.Usual / float32(g.Capacity(i))
		}
		for _, load := range loads {
			c.load += int32(load[i])
		}
		b.channels[i] = c
	}
	return b
}

// out returns the channel of a port that may be graph.NoPort.
func (b *balancer) out(s int32, port byte) *channel {
	return &b.channels[int(s)*b.radix+min(int(port), b.radix-1)]
}

// A channel may exceed its share by these parts of one main path's load. Closer limits would
// move many more flows out of their main paths, which costs bandwidth in random traffic.
const offPathSlack, mainSlack = 32, 8

// run first places the flows that miss their main paths, since moving those spoils nothing.
// Then it lets any flow leave a channel that has more than its share, and at last works on the worst.
func (b *balancer) run(ctx context.Context, columns []Column) error {
	const lastPasses = 6
	pathLoad := int32(len(b.Memo.HostOrder))
	least := b.pathsPerLink()*pathLoad + pathLoad/mainSlack
	// In large tables those are so many that placing them first takes longer than all the rest, and gains nothing.
	if !b.isLarge() {
		b.stage = offPathOnly
		if err := b.pass(ctx, columns, b.fairShares(pathLoad/offPathSlack, pathLoad/offPathSlack), 0); err != nil {
			return err
		}
	}
	shares := b.fairShares(pathLoad/mainSlack, pathLoad/offPathSlack)
	if !b.tree {
		shares, least = b.fairShares(0, 0), 0
	}
	b.stage = anyFlow
	floor := least
	for range 1 + lastPasses {
		if err := b.pass(ctx, columns, shares, floor); err != nil {
			return err
		}
		worst := b.worst(shares)
		next := max(least, worst-worst/16)
		if worst <= least+least/64 || b.stage == worstOnly && next > floor-floor/128 {
			break
		}
		b.stage, floor = worstOnly, next
	}
	if !b.tree || !b.Graph.Mixed() {
		return nil
	}
	// The worst leaf loses its slack in the end, so that keeping a slow cable is no worse than pulling it out.
	b.stage, b.ceiling = worstOnly, b.worst(make([]int32, len(shares)))
	return b.pass(ctx, columns, b.fairShares(pathLoad/mainSlack, 0), max(least, b.ceiling-b.ceiling/32))
}

// pathsPerLink returns how many main paths some links of a usual leaf carry even when it has all its cables.
// Splitting those main paths would lower the highest load, but cost bandwidth in random traffic, since
// the flows would cross into other planes. That does not hold for two levels, so there it returns 1.
func (b *balancer) pathsPerLink() int32 {
	var hosts []int32
	links := 1
	for _, s := range b.Graph.Sources {
		if len(b.order.down(s)) == 0 {
			hosts, links = append(hosts, b.Graph.Hosts[s]), max(links, len(b.order.up(s)))
		}
	}
	if len(hosts) == 0 || slices.Max(b.order.height) < 2 || b.Rule.Kind == Rooted {
		return 1
	}
	slices.Sort(hosts)
	return (hosts[len(hosts)/2]-1)/int32(links) + 1
}

// pass lets flows leave the channels that are above both their share and floor.
func (b *balancer) pass(ctx context.Context, columns []Column, shares []int32, floor int32) error {
	hot := b.setLimits(shares, floor)
	if len(hot) == 0 {
		return nil
	}
	if len(columns) > 0 && columns[0].Transit != nil {
		return b.relieveHotspots(ctx, columns, hot)
	}
	if b.tracker == nil {
		b.tracker = flow.NewTracker(b.Graph)
	}
	b.tracker.MarkAll()
	for i := range columns {
		if i%256 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		// Looking for a few channels in a column is cheaper than following its flows.
		const few = 256
		if ports := columns[i].Ports; len(hot) > few || slices.ContainsFunc(hot, func(e egress) bool { return ports[e.s] == e.port }) {
			b.improve(&columns[i])
		}
	}
	return nil
}

// fairShares returns, for each channel, the mean load of its level and direction or what its leaf cannot avoid, each with some slack.
func (b *balancer) fairShares(levelSlack, leafSlack int32) []int32 {
	g, o := b.Graph, b.order
	// Each of these holds one sum for each direction, up first.
	levels, own := make([][2]usage, g.Len()), make([][2]usage, g.Len())
	level := func(s int32) *[2]usage {
		if !b.tree {
			return &levels[0]
		}
		return &levels[o.height[s]]
	}
	for s := range int32(g.Len()) {
		var up, down usage
		for _, link := range o.up(s) {
			up = up.plus(b.usage(g.Channel(s, link.Port)))
			down = down.plus(b.usage(g.Channel(link.Peer, link.PeerPort)))
		}
		sums := level(s)
		sums[0], sums[1] = sums[0].plus(up), sums[1].plus(down)
		if len(o.down(s)) == 0 && b.tree {
			own[s] = [2]usage{up, down}
		}
	}
	shares := make([]int32, len(b.channels))
	for s := range int32(g.Len()) {
		up := max(level(s)[0].mean()+levelSlack, own[s][0].mean()+leafSlack)
		down := max(level(s)[1].mean()+levelSlack, own[s][1].mean()+leafSlack)
		for _, link := range o.up(s) {
			shares[g.Channel(s, link.Port)], shares[g.Channel(link.Peer, link.PeerPort)] = up, down
		}
	}
	return shares
}

// usage is the load and the capacity of some channels together.
type usage struct{ load, capacity int64 }

func (u usage) plus(other usage) usage {
	return usage{u.load + other.load, u.capacity + other.capacity}
}

// mean returns the rated load that each channel would have if all were filled alike.
func (u usage) mean() int32 { return int32((u.load*graph.Usual + u.capacity - 1) / max(u.capacity, 1)) }

func (b *balancer) usage(channel int) usage {
	return usage{int64(b.channels[channel].load), int64(b.Graph.Capacity(channel))}
}

// egress names a channel as a column does.
type egress struct {
	s    int32
	port byte
}

// setLimits returns the channels that are over their new limits.
func (b *balancer) setLimits(shares []int32, floor int32) (hot []egress) {
	for i := range b.channels {
		c := &b.channels[i]
		c.limit = max(shares[i], floor)
		if c.slowness != 1 {
			c.limit = scale(c.limit, 1/float64(c.slowness))
		}
		if c.load > c.limit {
			hot = append(hot, egress{int32(i / b.Graph.Radix), byte(i % b.Graph.Radix)})
		}
	}
	return hot
}

// worst returns the highest rated load that is more than its channel's share.
func (b *balancer) worst(shares []int32) (load int32) {
	for i := range b.channels {
		if rated := b.channels[i].rated(); rated > shares[i] {
			load = max(load, rated)
		}
	}
	return load
}
