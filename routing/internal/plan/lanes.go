package plan

import (
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// maxLane is the most links in a lane, which is enough for a tree of five levels.
const maxLane = 4

// lane is the path that one LID has down from a top switch. It is stored from below.
type lane struct {
	length    uint8
	moved     bool // it differs from the Memo's
	relieved  bool // it shared a link with a lane that has moved off
	slots     [maxLane]uint8
	templates [maxLane]int32
}

// laying is the state of assignLanes.
type laying struct {
	*layer
	// By switch: the ends whose lanes have climbed to it, and the number of
	// lanes that have entered the plane of which it is the first top switch.
	arrived  [][]int32
	inPlane  []int32
	crowding []uint32         // by switch: the lanes that have come, in 256ths of its links onward
	inRound  [][8]int32       // by switch: the lanes that have come by each of its parallel cables
	dealt    map[[2]int32]int // by height and plane
	counts   []int32          // by slot of the switch in hand: how full one more lane would make it
	weights  []int32          // likewise: what a lane adds to the count, which is more for a slow cable
	waiting  []int32
	kept     [][2]int32 // an end and its slot
}

// assignLanes climbs from the hosts, and at each switch shares the lanes evenly among the links that go up.
func (l *layer) assignLanes() {
	g := l.Graph
	l.lanes = make([]lane, len(g.Ends))
	if !l.tree {
		return
	}
	w := &laying{layer: l, arrived: make([][]int32, g.Len()), inPlane: make([]int32, g.Len()), inRound: make([][8]int32, g.Len()), dealt: map[[2]int32]int{}}
	w.crowding = make([]uint32, g.Len())
	// A switch seldom gets more lanes than it has ports.
	room := make([]int32, g.Len()*g.Radix)
	for s := range w.arrived {
		w.arrived[s] = room[s*g.Radix:][:0:g.Radix]
	}
	for _, i := range l.Memo.HostOrder {
		if end := &g.Ends[i]; int(end.LIDs) > l.offset {
			w.arrive(end.Switch, i)
		}
	}
	for _, s := range l.order.fromLeaves {
		if up := l.order.up(s); len(up) > 0 {
			w.weigh(s)
			if l.evenlyCabled && l.Input.Memo == nil {
				w.deal(s)
			} else {
				w.share(s, w.keep(s))
			}
		}
	}
}

// weigh starts on a switch.
func (w *laying) weigh(s int32) {
	w.weights = w.weights[:0]
	for _, link := range w.order.up(s) {
		w.weights = append(w.weights, 16*graph.Usual/w.Graph.Capacity(w.Graph.Channel(s, link.Port))+1)
	}
	w.counts = append(w.counts[:0], w.weights...)
}

// waterline returns the highest count at which a link takes a lane if n are shared
// fairly, and how many lanes are taken at exactly that count.
func (w *laying) waterline(n int) (line int32, spare int) {
	counts := slices.Clone(w.weights)
	for n > 0 {
		line, spare = slices.Min(counts), 0
		for slot, count := range counts {
			if count == line && n > 0 {
				counts[slot] += w.weights[slot]
				n, spare = n-1, spare+1
			}
		}
	}
	return line, spare
}

// turn has the further LIDs of a port take the links that follow those of its first.
func (w *laying) turn(s int32) int {
	if len(w.order.down(s)) > 0 {
		return w.offset
	}
	return max(w.shift*len(w.order.up(s))/256, w.offset)
}

// deal hands out the links of s in turn, going on from where the last switch of its level and plane stopped.
func (w *laying) deal(s int32) {
	group, links := [2]int32{w.order.height[s], w.order.plane[s]}, len(w.order.up(s))
	slot := (w.dealt[group] + w.turn(s)) % links
	for _, i := range w.arrived[s] {
		w.extend(s, i, slot)
		if slot++; slot == links {
			slot = 0
		}
	}
	w.dealt[group] += len(w.arrived[s])
}

// keep extends the lanes at s as the Memo has them, and returns the ends for which it cannot.
// When cables have been added or have changed their rates, a link gives up the lanes that exceed its share.
func (w *laying) keep(s int32) []int32 {
	ends, up, memo := w.arrived[s], w.order.up(s), w.Input.Memo
	if memo == nil {
		return ends
	}
	var (
		slotOf   [256]uint8 // by port, from 1
		relieved [256]bool  // by slot
	)
	for slot, link := range up {
		slotOf[link.Port] = uint8(slot + 1)
	}
	share, spare := w.waterline(len(ends))
	w.waiting, w.kept = w.waiting[:0], w.kept[:0]
	for _, i := range ends {
		slot, lane := -1, &w.lanes[i]
		if lid := w.lid(i); lid < len(memo.lanes) && !lane.moved {
			slot = int(slotOf[memo.lanes[lid][lane.length]]) - 1
			lane.moved = slot < 0
		}
		if slot >= 0 && w.Grown && w.counts[slot] >= share {
			if w.counts[slot] > share || spare == 0 {
				relieved[slot] = true
				slot, lane.moved = -1, true
			} else {
				spare--
			}
		}
		if slot < 0 {
			w.waiting = append(w.waiting, i)
		} else {
			w.extend(s, i, slot)
			w.kept = append(w.kept, [2]int32{i, int32(slot)})
		}
	}
	for _, kept := range w.kept {
		w.lanes[kept[0]].relieved = w.lanes[kept[0]].relieved || relieved[kept[1]]
	}
	return w.waiting
}

// share gives each lane the link that it fills least. Of those it prefers the one to the
// least busy switch, then to the least busy plane, and then the least used of parallel cables.
func (w *laying) share(s int32, ends []int32) {
	up, turn := w.order.up(s), w.turn(s)
	for len(ends) > 0 {
		fewest, tied := w.counts[0], 0
		for _, count := range w.counts {
			if count < fewest {
				fewest, tied = count, 0
			}
			if count == fewest {
				tied++
			}
		}
		if tied > len(ends) {
			w.extend(s, ends[0], w.leastBusy(up, fewest, turn))
			ends = ends[1:]
			continue
		}
		for k := range up {
			if slot := (k + turn) % len(up); w.counts[slot] == fewest {
				w.extend(s, ends[0], slot)
				ends = ends[1:]
			}
		}
	}
}

func (w *laying) leastBusy(up []graph.Link, count int32, turn int) (best int) {
	least := int64(-1)
	for k, slot := 0, turn%len(up); k < len(up); k, slot = k+1, slot+1 {
		if slot == len(up) {
			slot = 0
		}
		if w.counts[slot] != count {
			continue
		}
		peer := up[slot].Peer
		busy := int64(w.crowding[peer])<<36 | int64(w.inPlane[w.order.plane[peer]])<<18 | int64(w.inRound[peer][up[slot].Slot%8])
		if least < 0 || busy < least {
			best, least = slot, busy
		}
	}
	return best
}

// extend adds a link to the lane of end i, unless that would make it a detour.
func (w *laying) extend(s, i int32, slot int) {
	link, lane := w.order.up(s)[slot], &w.lanes[i]
	w.counts[slot] += w.weights[slot]
	if w.row(w.reach, w.Graph.Ends[i].Switch)[link.Peer]&^kernel.Mark != kernel.Hop*(lane.length+1) {
		return
	}
	lane.slots[lane.length], w.Memo.lanes[w.lid(i)][lane.length] = uint8(slot), link.Port
	w.inPlane[w.order.plane[link.Peer]]++
	w.inRound[link.Peer][link.Slot%8]++
	if lane.length++; lane.length < maxLane {
		w.arrive(link.Peer, i)
	}
}

func (w *laying) arrive(s, i int32) {
	w.arrived[s] = append(w.arrived[s], i)
	onward := len(w.order.up(s))
	if onward == 0 {
		onward = max(len(w.order.down(s)), 1)
	}
	w.crowding[s] = uint32(len(w.arrived[s])) << 8 / uint32(onward)
}

func (l *layer) lid(end int32) int { return int(l.Graph.Ends[end].LID) + l.offset }

// Moved reports whether the lane of a LID differs from the one in the Memo, or may have more room now.
func (p *Plan) Moved(lid int) bool {
	l, i := p.find(lid)
	return l.lanes[i].moved || l.lanes[i].relieved || p.Input.Memo != nil && p.Input.Memo.displaced[lid]
}

// find returns the layer and the end of a LID that is in use.
func (p *Plan) find(lid int) (*layer, int32) {
	i := p.Graph.Owner[lid]
	return p.layers[lid-int(p.Graph.Ends[i].LID)], i
}
