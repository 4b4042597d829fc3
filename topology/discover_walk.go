package topology

import (
	"context"
	"slices"
	"sync/atomic"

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
// try may come by another way, in case it was the way that failed.
const maxTries = 2

// portState is what a walk knows of one port. Only end ports use the fields other than probes.
type portState struct {
	probes, failures uint8
	wanted, done     depth
	reachable        bool
	identified       bool // it gave its NodeInfo in this walk, at its present path
}

// walk is one discovery or refresh. It alternates between rounds of concurrent
// queries and changes to the cabling, which it makes alone and in a fixed order.
type walk struct {
	DiscoverOptions
	client *smp.Client
	fabric *Fabric
	// patient gives a silent neighbour a second try. A refresh leaves that to the next.
	patient bool
	changed atomic.Bool

	states     [][]portState // by node index and port number
	unread     []*Port       // end ports that are due to be read
	unprobed   []*Port       // ports with a link and no known peer
	answers    []probeAnswer
	problems   map[*Port]Problem
	stalePaths bool
	// recabled is set once a cable was made or removed, and newEnds once an end port has got a GUID.
	recabled, newEnds bool
}

func newWalk(options DiscoverOptions, client *smp.Client, fabric *Fabric) *walk {
	w := &walk{DiscoverOptions: options, client: client, fabric: fabric, problems: map[*Port]Problem{}}
	ports := 0
	for _, node := range fabric.nodes {
		ports += len(node.Ports)
	}
	slab := make([]portState, ports)
	w.states = make([][]portState, len(fabric.nodes))
	for i, node := range fabric.nodes {
		w.states[i], slab = slab[:len(node.Ports)], slab[len(node.Ports):]
	}
	for end := range fabric.EndPorts() {
		w.state(end).reachable = true
		w.stalePaths = w.stalePaths || end.Path.Len() == 0 && end != fabric.Local
	}
	if w.stalePaths {
		w.findPaths()
	}
	return w
}

func (w *walk) state(port *Port) *portState { return &w.states[port.Node.index][port.Number] }

func (w *walk) reachable(port *Port) bool { return w.state(port.EndPort()).reachable }

// schedule has an end port read, and reports whether that is news.
func (w *walk) schedule(end *Port, wanted depth) bool {
	v := w.state(end)
	if max(v.done, v.wanted) >= wanted {
		return false
	}
	if v.wanted == 0 {
		w.unread = append(w.unread, end)
	}
	v.wanted = wanted
	return true
}

func (w *walk) scheduleProbe(port *Port) {
	if w.fabric.hasUnknownPeer(port) {
		w.unprobed = append(w.unprobed, port)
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
		} else if w.joinAnswers() {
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
		if w.state(end).reachable {
			hops = min(hops, end.Path.Len())
		}
	}
	var nearest []*Port
	w.unread = slices.DeleteFunc(w.unread, func(end *Port) bool {
		take := w.state(end).reachable && end.Path.Len() <= hops
		if take {
			nearest = append(nearest, end)
		}
		return take
	})
	return nearest
}

// findPaths gives each end port that cables lead to a shortest path.
func (w *walk) findPaths() {
	w.stalePaths = false
	for _, states := range w.states {
		for i := range states {
			states[i].reachable = false
		}
	}
	local := w.fabric.Local
	w.state(local).reachable = true
	for queue := []*Port{local}; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		exits := from.Node.Ports
		if !from.Node.IsSwitch() {
			exits = exits[from.Number:][:1]
		}
		for i := range exits {
			exit := &exits[i]
			if exit.Peer == nil || w.reachable(exit.Peer) {
				continue
			}
			end := exit.Peer.EndPort()
			w.state(end).reachable = true
			if !leadsTo(exit, end) {
				end.Path, w.state(end).identified = from.Path.Then(exit.Number), false
			}
			if end.Node.IsSwitch() {
				queue = append(queue, end)
			}
		}
	}
}

// leadsTo reports whether the last hop of end's path leaves by exit.
func leadsTo(exit, end *Port) bool { return exit.EndPort().Path.Then(exit.Number) == end.Path }

func (w *walk) connect(a, b *Port) {
	w.disconnect(a)
	w.disconnect(b)
	a.Connect(b)
	delete(w.problems, a)
	delete(w.problems, b)
	w.recabled = true
}

func (w *walk) disconnect(port *Port) {
	if peer := port.Peer; peer != nil {
		w.block(port, peer.EndPort())
		w.block(peer, port.EndPort())
		w.recabled = true
		port.Disconnect()
	}
}

// block notes that exit no longer leads to end. Most cables are on no path, and only a switch can have another.
func (w *walk) block(exit, end *Port) {
	if leadsTo(exit, end) {
		w.state(end).reachable = false
		w.stalePaths = w.stalePaths || end.Node.IsSwitch()
	}
}

// unplug forgets a cable. The far end has changed too, so it is read if it is still in reach.
func (w *walk) unplug(port *Port) {
	if peer := port.Peer; peer != nil {
		w.schedule(peer.EndPort(), reread)
		w.disconnect(port)
		w.scheduleProbe(peer)
	}
}

func (w *walk) report(port *Port, path mad.Path, err error) {
	w.problems[port] = Problem{Port: port, Path: path, Err: err}
}
