package drains

import (
	"errors"
	"slices"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// The reasons for which an automatic drain is not applied.
var (
	errCutsOff    = errors.New("hosts have no other way")
	errTooMany    = errors.New("its switch would be left with less than half of its capacity")
	errWidespread = errors.New("so many links report errors that their cables are unlikely to be the cause")
)

// Error traps are widespread if more than a tenth of the cables between switches raise them, and more than 16.
const widespreadShare, fewestWidespread = 10, 16

// Admit adds to a request what it is to avoid. An operator's drains are all applied. The automatic ones are applied
// in the order given, as far as the fabric can spare their cables. The others are returned, each with the reason.
func Admit(request *routing.Request, list []Drain) (deferred map[Key]error) {
	var automatic []Drain
	for _, d := range list {
		if d.IsAutomatic() {
			automatic = append(automatic, d)
		} else {
			d.addTo(request)
		}
	}
	if len(automatic) == 0 {
		return nil
	}
	// To look for hosts that are cut off takes a search of the fabric, so all drains are first tried at once.
	hopeful := *request
	deferred = newBudget(&hopeful).admit(automatic, false)
	if len(routing.CutOff(&hopeful)) > len(routing.CutOff(request)) {
		return newBudget(request).admit(automatic, true)
	}
	*request = hopeful
	return deferred
}

// CutOff returns the hosts that one more drain would cut off, beside the operator's others.
func CutOff(fabric *topology.Fabric, others Set, drain Drain) []*topology.Port {
	request := &routing.Request{Fabric: fabric}
	for _, d := range others {
		if !d.IsAutomatic() {
			d.addTo(request)
		}
	}
	already := map[*topology.Port]bool{}
	for _, host := range routing.CutOff(request) {
		already[host] = true
	}
	drain.addTo(request)
	return slices.DeleteFunc(routing.CutOff(request), func(host *topology.Port) bool { return already[host] && !drain.Covers(host) })
}

func (d *Drain) addTo(request *routing.Request) {
	if !d.IsSwitch() {
		request.Avoid = append(slices.Clip(request.Avoid), d.Cables(request.Fabric)...)
	} else if node := request.Fabric.Node(d.Target.Node); node != nil && node.IsSwitch() {
		request.AvoidSwitches = append(request.AvoidSwitches, node)
	}
}

// budget keeps for each switch half of the capacity that leads away from its hosts. Cables that lead
// toward hosts are counted at their other end, so all cables of one bad spine can be drained.
type budget struct {
	request *routing.Request
	// height is each switch's distance from the nearest host.
	height map[*topology.Node]int
	gone   map[*topology.Port]bool
	trunks int
}

func newBudget(request *routing.Request) *budget {
	b := &budget{request: request, height: map[*topology.Node]int{}, gone: map[*topology.Port]bool{}}
	var queue []*topology.Node
	for node := range request.Fabric.Switches() {
		for _, peer := range node.Links() {
			if peer.Node.IsSwitch() {
				b.trunks++
			} else if !peer.Node.IsAggregationNode() && b.height[node] == 0 {
				b.height[node], queue = 1, append(queue, node)
			}
		}
	}
	b.trunks /= 2
	for i := 0; i < len(queue); i++ {
		for _, peer := range queue[i].Links() {
			if peer.Node.IsSwitch() && b.height[peer.Node] == 0 {
				b.height[peer.Node], queue = b.height[queue[i]]+1, append(queue, peer.Node)
			}
		}
	}
	for _, port := range request.Avoid {
		b.take(port)
	}
	for _, node := range request.AvoidSwitches {
		for port := range node.Links() {
			b.take(port)
		}
	}
	return b
}

func (b *budget) take(port *topology.Port) { b.gone[port], b.gone[port.Peer] = true, true }

func (b *budget) admit(automatic []Drain, searchEach bool) map[Key]error {
	deferred, trapping, cutOff := map[Key]error{}, 0, 0
	for _, d := range automatic {
		if d.Cause == ErrorTraps {
			trapping++
		}
	}
	if searchEach {
		cutOff = len(routing.CutOff(b.request))
	}
	for _, d := range automatic {
		for _, port := range d.Cables(b.request.Fabric) {
			with := *b.request
			with.Avoid = append(slices.Clip(with.Avoid), port)
			switch {
			case b.gone[port] || !ports.IsTrunk(port):
			case d.Cause == ErrorTraps && trapping > max(fewestWidespread, b.trunks/widespreadShare):
				deferred[d.Key] = errWidespread
			case !b.spares(port) || !b.spares(port.Peer):
				deferred[d.Key] = errTooMany
			case searchEach && len(routing.CutOff(&with)) > cutOff:
				deferred[d.Key] = errCutsOff
			default:
				*b.request = with
				b.take(port)
			}
		}
	}
	return deferred
}

// spares reports whether the switch of a port can do without its cable.
func (b *budget) spares(port *topology.Port) bool {
	leadsAway := func(p *topology.Port) bool { return ports.IsTrunk(p) && b.height[p.Peer.Node] >= b.height[p.Node] }
	var all, left int64
	for other := range port.Node.Links() {
		if !leadsAway(other) {
			continue
		}
		rate := max(int64(other.Rate().Mbps()), 1)
		all += rate
		if other != port && !b.gone[other] {
			left += rate
		}
	}
	return !leadsAway(port) || 2*left >= all
}
