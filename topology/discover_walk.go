package topology

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
)

// depth is how thoroughly an end port's node is read.
type depth uint8

const (
	check  depth = iota + 1 // one Get, and the rest only if that shows a change
	reread                  // everything
)

// maxTries bounds how often one walk reads an end port or probes a cable. A second
// try comes by another way, in case it was the way that failed.
const maxTries = 2

// visit is what a walk knows of one end port.
type visit struct {
	wanted, done depth
	failures     int
	reachable    bool
}

// walk is one discovery or refresh. It alternates between rounds of concurrent
// queries and changes to the fabric, which it makes alone and in a fixed order.
type walk struct {
	DiscoverOptions
	client  *smp.Client
	fabric  *Fabric
	changed bool

	visits     map[*Port]*visit
	unread     []*Port // end ports with a wanted visit
	unprobed   []*Port // ports with a link and no known peer
	probes     map[*Port]int
	sightings  []sighting
	problems   map[*Port]Problem
	stalePaths bool
}

func newWalk(options DiscoverOptions, client *smp.Client, fabric *Fabric) *walk {
	w := &walk{
		DiscoverOptions: options, client: client, fabric: fabric,
		visits: make(map[*Port]*visit, len(fabric.nodes)), probes: map[*Port]int{}, problems: map[*Port]Problem{},
	}
	w.findPaths()
	return w
}

func (w *walk) visit(end *Port) *visit {
	v := w.visits[end]
	if v == nil {
		v = new(visit)
		w.visits[end] = v
	}
	return v
}

// schedule has an end port read, and reports whether that is news.
func (w *walk) schedule(end *Port, wanted depth) bool {
	v := w.visit(end)
	if max(v.done, v.wanted) >= wanted {
		return false
	}
	if v.wanted == 0 {
		w.unread = append(w.unread, end)
	}
	v.wanted = wanted
	return true
}

func (w *walk) scheduleSweep() {
	for node := range w.fabric.Switches() {
		w.schedule(&node.Ports[0], check)
		w.scheduleProbes(node.Ports[1:])
	}
}

// scheduleNode also checks the switches on the way, since the change that is
// suspected may be the loss of that very way.
func (w *walk) scheduleNode(guid mad.GUID) {
	node := w.fabric.Node(guid)
	if node == nil {
		return
	}
	for i := range node.Ports {
		if end := &node.Ports[i]; w.visits[end] != nil {
			w.schedule(end, reread)
			at := w.fabric.Local.Node
			for hop := range end.Path.Len() - 1 {
				at = at.Ports[end.Path.Port(hop)].Peer.Node
				w.schedule(&at.Ports[0], check)
			}
		}
	}
}

func (w *walk) scheduleProbes(ports []Port) {
	for i := range ports {
		if port := &ports[i]; port.Peer == nil && port.Info.State > mad.PortDown {
			w.unprobed = append(w.unprobed, port)
		}
	}
}

func (w *walk) run(ctx context.Context) (*Fabric, error) {
	for {
		if w.stalePaths {
			w.findPaths()
		}
		var err error
		if ends := w.nearestUnread(); len(ends) > 0 {
			err = w.read(ctx, ends)
		} else if w.joinSightings() {
			continue
		} else if ports := w.nextProbes(); len(ports) > 0 {
			err = w.probe(ctx, ports)
		} else {
			return w.finish()
		}
		if err != nil {
			return nil, err
		}
		if w.Progress != nil {
			w.Progress(len(w.fabric.nodes))
		}
	}
}

// nearestUnread takes the end ports with the shortest path: what they show can change the paths to the rest.
func (w *walk) nearestUnread() []*Port {
	hops := mad.MaxHops + 1
	for _, end := range w.unread {
		if w.visits[end].reachable {
			hops = min(hops, end.Path.Len())
		}
	}
	var nearest []*Port
	w.unread = slices.DeleteFunc(w.unread, func(end *Port) bool {
		take := w.visits[end].reachable && end.Path.Len() == hops
		if take {
			nearest = append(nearest, end)
		}
		return take
	})
	return nearest
}

// findPaths gives each end port that cables lead to its shortest path.
func (w *walk) findPaths() {
	w.stalePaths = false
	for _, v := range w.visits {
		v.reachable = false
	}
	local := w.fabric.Local
	w.visit(local).reachable = true
	crossed := make([]bool, len(w.fabric.nodes))
	crossed[local.Node.index] = local.Node.IsSwitch()
	for queue := []*Port{local}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		for port, peer := range from.Node.Links() {
			if crossed[peer.Node.index] || peer == local || !from.Node.IsSwitch() && port != local {
				continue
			}
			end := peer.EndPort()
			end.Path = from.Path.Then(port.Number)
			w.visit(end).reachable = true
			if peer.Node.IsSwitch() {
				crossed[peer.Node.index] = true
				queue = append(queue, end)
			}
		}
	}
}

func (w *walk) reachable(port *Port) bool {
	v := w.visits[port.EndPort()]
	return v != nil && v.reachable
}

// unplug forgets a cable. The far end has changed too, so it is read if it is still in reach.
func (w *walk) unplug(port *Port) {
	if port.Peer != nil {
		w.schedule(port.Peer.EndPort(), reread)
		port.Disconnect()
		w.changed, w.stalePaths = true, true
	}
}

func (w *walk) report(port *Port, path mad.Path, err error) {
	w.problems[port] = Problem{Port: port, Path: path, Err: err}
}

func (w *walk) finish() (*Fabric, error) {
	if problem, ok := w.problems[w.fabric.Local]; ok && w.visits[w.fabric.Local].done == 0 {
		return nil, fmt.Errorf("reading the local port: %w", problem.Err)
	}
	w.reportUnjoined()
	if w.changed {
		w.unplugDuplicatePorts()
		w.dropUnreachable()
	}
	maps.DeleteFunc(w.problems, func(port *Port, _ Problem) bool { return w.fabric.Node(port.Node.GUID()) != port.Node })
	if len(w.problems) == 0 {
		return w.fabric, nil
	}
	return w.fabric, &DiscoveryError{slices.SortedFunc(maps.Values(w.problems), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Port.Node.index, b.Port.Node.index), cmp.Compare(a.Port.Number, b.Port.Number))
	})}
}

// unplugDuplicatePorts leaves out adapter ports whose GUID another node's port has too.
func (w *walk) unplugDuplicatePorts() {
	owners := make(map[mad.GUID]*Port, len(w.fabric.nodes))
	for port := range w.fabric.EndPorts() {
		if !w.reachable(port) {
			continue
		}
		owner := owners[port.GUID]
		if owner == nil || w.outranks(port, owner) {
			owners[port.GUID], port, owner = port, owner, port
		}
		if port != nil && port.Peer != nil {
			w.report(port.Peer, port.Path, fmt.Errorf("%w: %v has the port GUID %v of %v", ErrDuplicateGUID, port, port.GUID, owner))
			port.Disconnect()
			w.stalePaths = true
		}
	}
	if w.stalePaths {
		w.findPaths()
	}
}

// outranks reports whether port has the better claim to a GUID. A newcomer never displaces a port that is in use.
func (w *walk) outranks(port, owner *Port) bool {
	if owner == w.fabric.Local || owner.Node.IsSwitch() {
		return false
	}
	return port.Node.IsSwitch() || port.Info.State > owner.Info.State
}

func (w *walk) dropUnreachable() {
	w.fabric.RemoveFunc(func(node *Node) bool {
		if node.IsSwitch() {
			return !w.reachable(&node.Ports[0])
		}
		inReach := false
		for i := range node.Ports {
			if port := &node.Ports[i]; w.reachable(port) {
				inReach = true
			} else {
				port.Disconnect()
				*port = Port{Node: node, Number: port.Number, GUID: port.GUID}
			}
		}
		return !inReach
	})
}
