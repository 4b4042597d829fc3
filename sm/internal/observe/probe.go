package observe

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/topology"
)

// probingSwitches is how many switches look along unknown cables at once.
const probingSwitches = 2

// prober asks who is at the far end of cables.
//
// Along an unknown cable it cannot know which device it will burden, and the same port of many switches
// tends to lead to the same one. So only two switches probe at a time. The ports of one switch lead to different
// devices and go together, apart from those that may be parallel cables to one device, which go one by one.
type prober struct {
	dispatcher *dispatch.Dispatcher
	queue      *dispatch.Queue
	sighted    func(*topology.Port, *mad.NodeInfo)
	failed     func(*topology.Port, dispatch.Class) (again bool)

	wanted map[*topology.Port]*probe
	// batches holds the unknown cables of each switch. Those of the first few in line are under way.
	batches  map[*topology.Node]*batch
	line     []*topology.Node
	patterns *patterns
}

type probe struct {
	info     mad.NodeInfo
	batch    *batch // nil if the far end is known, or the probe no longer holds its batch up
	released bool   // it has been given to the dispatcher
}

type batch struct {
	held     []*topology.Port
	underWay portSet
}

func newProber(registry *perport.Registry, d *dispatch.Dispatcher, sighted func(*topology.Port, *mad.NodeInfo), failed func(*topology.Port, dispatch.Class) bool) *prober {
	p := &prober{dispatcher: d, sighted: sighted, failed: failed, patterns: newPatterns(registry)}
	p.queue = d.NewQueue(p, nil)
	p.reset()
	return p
}

func (p *prober) reset() {
	p.wanted, p.batches, p.line = map[*topology.Port]*probe{}, map[*topology.Node]*batch{}, nil
}

func (p *prober) idle(class dispatch.Class) bool {
	return p.queue.Idle(class) && (class < dispatch.BringUp || len(p.line) == 0)
}

// want has the far end of a port's cable asked. expected is the port that should be there, or nil.
func (p *prober) want(port, expected *topology.Port, class dispatch.Class) {
	wanted := p.wanted[port]
	if wanted != nil && (wanted.released || expected == nil) {
		return
	}
	if wanted != nil {
		p.leaveBatch(port, wanted)
	}
	wanted = new(probe)
	p.wanted[port] = wanted
	if expected != nil || class == dispatch.Audit || !p.dispatcher.LimitsDevices() {
		wanted.released = true
		p.queue.WakeBeyond(port, expected, class)
		return
	}
	if p.batches[port.Node] == nil {
		p.batches[port.Node], p.line = new(batch), append(p.line, port.Node)
	}
	wanted.batch = p.batches[port.Node]
	wanted.batch.held = append(wanted.batch.held, port)
	p.release()
}

// cancel ends the probe along a port's cable, and reports whether there was one.
func (p *prober) cancel(port *topology.Port) bool {
	wanted := p.wanted[port]
	if wanted == nil {
		return false
	}
	delete(p.wanted, port)
	p.dispatcher.DropBeyond(port)
	p.leaveBatch(port, wanted)
	return true
}

func (p *prober) leaveBatch(port *topology.Port, wanted *probe) {
	b := wanted.batch
	if b == nil {
		return
	}
	wanted.batch = nil
	if wanted.released {
		b.underWay.remove(port.Number)
	} else {
		b.held = slices.DeleteFunc(b.held, func(held *topology.Port) bool { return held == port })
	}
	p.release()
}

// release starts the probes that may start.
func (p *prober) release() {
	for i := 0; i < min(probingSwitches, len(p.line)); {
		node := p.line[i]
		b := p.batches[node]
		p.start(b, p.patterns.of(node))
		if b.underWay != (portSet{}) {
			i++
			continue
		}
		delete(p.batches, node)
		p.line = slices.Delete(p.line, i, i+1)
	}
}

// start sends the probes of a batch that lead to other devices than those under way.
func (p *prober) start(b *batch, like *pattern) {
	b.held = slices.DeleteFunc(b.held, func(port *topology.Port) bool {
		if like.mayMeet(port.Number, &b.underWay) {
			return false
		}
		p.wanted[port].released = true
		b.underWay.add(port.Number)
		p.queue.WakeBeyond(port, nil, dispatch.BringUp)
		return true
	})
}

// Next implements [dispatch.Source].
func (p *prober) Next(port *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	wanted := p.wanted[port]
	if wanted == nil || !wanted.released {
		return dispatch.Job{}, false
	}
	info := &wanted.info
	return dispatch.Job{Attribute: info, Overdue: func() { p.leaveBatch(port, wanted) }, Done: func(err error) error {
		if errors.Is(err, dispatch.ErrStale) {
			return err
		}
		if err == nil {
			err = checkNodeInfo(info)
		}
		if err == nil {
			p.patterns.learn(port, info.NodeGUID)
		}
		p.leaveBatch(port, wanted)
		if err != nil && p.failed(port, class) {
			return err
		}
		if p.wanted[port] == wanted {
			delete(p.wanted, port)
		}
		if err == nil {
			p.sighted(port, info)
		}
		return nil
	}}, true
}

// checkNodeInfo refuses an answer that cannot describe a node reached over a cable.
func checkNodeInfo(info *mad.NodeInfo) error {
	switch {
	case info.NodeType < mad.NodeCA || info.NodeType > mad.NodeRouter:
		return fmt.Errorf("node %v has the unknown type %v", info.NodeGUID, info.NodeType)
	case info.NodeGUID == 0 || info.PortGUID == 0:
		return fmt.Errorf("a node has the GUID 0 (node %v, port %v)", info.NodeGUID, info.PortGUID)
	case info.LocalPort == 0 || uint8(info.LocalPort) > info.NumPorts || info.NumPorts == uint8(mad.NoPort):
		return fmt.Errorf("node %v answers from port %d of %d", info.NodeGUID, info.LocalPort, info.NumPorts)
	}
	return nil
}

// isNode reports whether info claims to come from node.
func isNode(info *mad.NodeInfo, node *topology.Node) bool {
	return info.NodeGUID == node.GUID() && info.NodeType == node.Info.NodeType && info.NumPorts == node.Info.NumPorts
}

// sighting is what has answered along a cable.
type sighting struct {
	info mad.NodeInfo
	far  *topology.Port // the known port that it claims to be, or nil
}

// claims holds the sightings that have not become cables.
type claims struct {
	byExit map[*topology.Port]*sighting
	byFar  map[*topology.Port]*topology.Port
}

func newClaims() claims {
	return claims{map[*topology.Port]*sighting{}, map[*topology.Port]*topology.Port{}}
}

func (c claims) add(exit *topology.Port, seen *sighting) {
	c.remove(exit)
	c.byExit[exit] = seen
	if seen.far != nil {
		c.byFar[seen.far] = exit
	}
}

func (c claims) remove(exit *topology.Port) {
	if seen := c.byExit[exit]; seen != nil {
		delete(c.byExit, exit)
		if c.byFar[seen.far] == exit {
			delete(c.byFar, seen.far)
		}
	}
}

// claimant returns the port whose cable was seen to lead to far, or nil.
func (c claims) claimant(far *topology.Port) *topology.Port { return c.byFar[far] }
