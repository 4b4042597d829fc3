package plan

import (
	"slices"

	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/kernel"
)

// maxPathLinks is the most links in a main path, which is enough for a tree of five levels.
const maxPathLinks = 4

// mainPath is the path down from a top switch that most traffic to one LID takes. It is stored from below.
type mainPath struct {
	length uint8
	// moved says that the path differs from the one in the Memo.
	moved bool
	// relieved says that another path has moved off a link that it shared with this one.
	relieved  bool
	slots     [maxPathLinks]uint8
	templates [maxPathLinks]int32
}

// pathAssigner holds the state of assignMainPaths.
type pathAssigner struct {
	*layer
	// pathsAt lists, for each switch, the ends whose main paths have climbed to it.
	pathsAt [][]int32
	// inPlane counts the main paths that have entered each plane.
	inPlane []int32
	// busyness is the number of main paths at each switch for each of its onward links, times 256.
	busyness []uint32
	// inRound counts, for each switch, the main paths that have come by its first parallel cables, by its second ones, and so on.
	inRound [][8]int32
	// assigned counts the main paths that assignInTurn has placed for each height and plane.
	assigned map[[2]int32]int
	// counts tells, for each slot of the current switch, how full one more main path would make it.
	counts []int32
	// weights tells what a main path adds to each count, which is more for a slow cable.
	weights []int32
	waiting []int32
	// kept holds pairs of an end and its slot.
	kept [][2]int32
}

// assignMainPaths climbs from the hosts, and at each switch shares the main paths evenly among the links that go up.
func (l *layer) assignMainPaths() {
	g := l.Graph
	l.paths = make([]mainPath, len(g.Ends))
	if !l.tree {
		return
	}
	w := &pathAssigner{layer: l, pathsAt: make([][]int32, g.Len()), inPlane: make([]int32, g.Len()), inRound: make([][8]int32, g.Len()), assigned: map[[2]int32]int{}}
	w.busyness = make([]uint32, g.Len())
	// A switch seldom gets more main paths than it has ports.
	room := make([]int32, g.Len()*g.Radix)
	for s := range w.pathsAt {
		w.pathsAt[s] = room[s*g.Radix:][:0:g.Radix]
	}
	for _, i := range l.Memo.HostOrder {
		if end := &g.Ends[i]; int(end.LIDs) > l.offset {
			w.arrive(end.Switch, i)
		}
	}
	for _, s := range l.order.fromLeaves {
		if up := l.order.up(s); len(up) > 0 {
			w.begin(s)
			if l.evenlyCabled && l.Input.Memo == nil {
				w.assignInTurn(s)
			} else {
				w.assignByLoad(s, w.assignAsBefore(s))
			}
		}
	}
}

// begin makes s the current switch, and works out what a main path weighs on each of its links.
func (w *pathAssigner) begin(s int32) {
	w.weights = w.weights[:0]
	for _, link := range w.order.up(s) {
		w.weights = append(w.weights, 16*graph.Usual/w.Graph.Capacity(w.Graph.Channel(s, link.Port))+1)
	}
	w.counts = append(w.counts[:0], w.weights...)
}

// fairLimit returns the highest count at which a link takes a main path if n are shared
// fairly, and how many main paths are taken at exactly that count.
func (w *pathAssigner) fairLimit(n int) (line int32, spare int) {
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

// firstSlot has the further LIDs of a port take the links that follow those of its first.
func (w *pathAssigner) firstSlot(s int32) int {
	if len(w.order.down(s)) > 0 {
		return w.offset
	}
	return max(w.shift*len(w.order.up(s))/256, w.offset)
}

// assignInTurn hands out the links of s in turn, going on from where the last switch of its level and plane stopped.
func (w *pathAssigner) assignInTurn(s int32) {
	group, links := [2]int32{w.order.height[s], w.order.plane[s]}, len(w.order.up(s))
	slot := (w.assigned[group] + w.firstSlot(s)) % links
	for _, i := range w.pathsAt[s] {
		w.extend(s, i, slot)
		slot++
		if slot == links {
			slot = 0
		}
	}
	w.assigned[group] += len(w.pathsAt[s])
}

// assignAsBefore extends the main paths at s as the Memo has them, and returns the ends for which it cannot.
// When cables have been added or have changed their rates, a link gives up the main paths that exceed its share.
func (w *pathAssigner) assignAsBefore(s int32) []int32 {
	ends, up, memo := w.pathsAt[s], w.order.up(s), w.Input.Memo
	if memo == nil {
		return ends
	}
	var (
		// slotOf maps a port to its slot, counted from 1.
		slotOf [256]uint8
		// relieved marks the slots that have given up a path.
		relieved [256]bool
	)
	for slot, link := range up {
		slotOf[link.Port] = uint8(slot + 1)
	}
	share, spare := w.fairLimit(len(ends))
	w.waiting, w.kept = w.waiting[:0], w.kept[:0]
	for _, i := range ends {
		slot, path := -1, &w.paths[i]
		if lid := w.lid(i); lid < len(memo.paths) && !path.moved {
			slot = int(slotOf[memo.paths[lid][path.length]]) - 1
			path.moved = slot < 0
		}
		if slot >= 0 && w.Grown && w.counts[slot] >= share {
			if w.counts[slot] > share || spare == 0 {
				relieved[slot] = true
				slot, path.moved = -1, true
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
		w.paths[kept[0]].relieved = w.paths[kept[0]].relieved || relieved[kept[1]]
	}
	return w.waiting
}

// assignByLoad gives each main path the link that it fills least. Of those it prefers the one to the
// least busy switch, then to the least busy plane, and then the least used of parallel cables.
func (w *pathAssigner) assignByLoad(s int32, ends []int32) {
	up, first := w.order.up(s), w.firstSlot(s)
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
			w.extend(s, ends[0], w.leastBusy(up, fewest, first))
			ends = ends[1:]
			continue
		}
		for k := range up {
			if slot := (k + first) % len(up); w.counts[slot] == fewest {
				w.extend(s, ends[0], slot)
				ends = ends[1:]
			}
		}
	}
}

func (w *pathAssigner) leastBusy(up []graph.Link, count int32, first int) (best int) {
	least := int64(-1)
	for k, slot := 0, first%len(up); k < len(up); k, slot = k+1, slot+1 {
		if slot == len(up) {
			slot = 0
		}
		if w.counts[slot] != count {
			continue
		}
		peer := up[slot].Peer
		busy := int64(w.busyness[peer])<<36 | int64(w.inPlane[w.order.plane[peer]])<<18 | int64(w.inRound[peer][up[slot].Slot%8])
		if least < 0 || busy < least {
			best, least = slot, busy
		}
	}
	return best
}

// extend adds a link to the main path of end i, unless that would make it a detour.
func (w *pathAssigner) extend(s, i int32, slot int) {
	link, path := w.order.up(s)[slot], &w.paths[i]
	w.counts[slot] += w.weights[slot]
	if w.row(w.reach, w.Graph.Ends[i].Switch)[link.Peer]&^kernel.Mark != kernel.Hop*(path.length+1) {
		return
	}
	path.slots[path.length], w.Memo.paths[w.lid(i)][path.length] = uint8(slot), link.Port
	w.inPlane[w.order.plane[link.Peer]]++
	w.inRound[link.Peer][link.Slot%8]++
	path.length++
	if path.length < maxPathLinks {
		w.arrive(link.Peer, i)
	}
}

func (w *pathAssigner) arrive(s, i int32) {
	w.pathsAt[s] = append(w.pathsAt[s], i)
	onward := len(w.order.up(s))
	if onward == 0 {
		onward = max(len(w.order.down(s)), 1)
	}
	w.busyness[s] = uint32(len(w.pathsAt[s])) << 8 / uint32(onward)
}

func (l *layer) lid(end int32) int { return int(l.Graph.Ends[end].LID) + l.offset }

// Moved reports whether the main path of a LID differs from the one in the Memo, or may have more room now.
func (p *Plan) Moved(lid int) bool {
	l, i := p.find(lid)
	return l.paths[i].moved || l.paths[i].relieved || p.Input.Memo != nil && p.Input.Memo.displaced[lid]
}

// find returns the layer and the end of a LID that is in use.
func (p *Plan) find(lid int) (*layer, int32) {
	i := p.Graph.Owner[lid]
	return p.layers[lid-int(p.Graph.Ends[i].LID)], i
}
