package graph

import (
	"math"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Usual is the capacity of a cable that runs at the most common rate between switches.
const Usual = 256

// mode is the width and the speed at which a port runs.
type mode struct {
	width mad.Width
	speed mad.Speed
}

func modeOf(port *topology.Port) mode { return mode{port.Width, port.Speed} }

// mbps returns the rate of data, or 0 if it is unknown. Up to QDR a fifth of the bits are the line code's.
func (m mode) mbps() int32 {
	mbps := int32(m.width.Lanes() * m.speed.LaneMbps())
	if m.speed.Best() <= mad.QDR {
		return mbps * 4 / 5
	}
	return mbps
}

// weigh sets the capacities of a fabric whose cables are not all in one mode.
// A cable whose rate is unknown at both ends counts as a usual one.
func (g *Graph) weigh() {
	rates, counts := make([]int32, len(g.Wired)), map[int32]int{}
	for channel, peer := range g.Wired {
		if peer == None {
			continue
		}
		port := g.Port(channel)
		near, far := modeOf(port).mbps(), modeOf(port.Peer).mbps()
		rate := min(near, far)
		if rate == 0 {
			rate = max(near, far)
		}
		if rate != 0 {
			rates[channel] = rate
			counts[rate]++
		}
	}
	g.usualMbps = 0
	for rate, n := range counts {
		if most := counts[g.usualMbps]; n > most || n == most && rate > g.usualMbps {
			g.usualMbps = rate
		}
	}
	if len(counts) < 2 {
		return
	}
	g.mbps = rates
	for channel, rate := range rates {
		if rate == 0 {
			rates[channel] = g.usualMbps
		}
	}
}

// Mixed reports whether the cables between switches run at different rates.
func (g *Graph) Mixed() bool { return g.mbps != nil }

// Capacity returns the rate of a channel, on a scale where the most common rate is [Usual].
func (g *Graph) Capacity(channel int) int32 {
	if g.mbps == nil {
		return Usual
	}
	return int32(min(max(int64(g.mbps[channel])*Usual/int64(g.usualMbps), 1), math.MaxInt16))
}

// Rated returns the load that would fill a usual cable as far as load fills the channel.
func (g *Graph) Rated(channel int, load int64) int64 {
	return load * Usual / int64(g.Capacity(channel))
}

// Retrained reports whether a channel has another rate than one of an older graph. That matters,
// and so is reported, only if the cables of one of the two differ among themselves.
func (g *Graph) Retrained(channel int, old *Graph, was int) bool {
	if !g.Mixed() && !old.Mixed() {
		return false
	}
	if g.usualMbps == 0 || old.usualMbps == 0 {
		return g.Capacity(channel) != old.Capacity(was)
	}
	return g.rate(channel) != old.rate(was)
}

func (g *Graph) rate(channel int) int32 {
	if g.mbps == nil {
		return g.usualMbps
	}
	return g.mbps[channel]
}
