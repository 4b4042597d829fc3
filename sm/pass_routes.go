package sm

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// routes is what the engines last made.
type routes struct {
	tables *routing.Tables
	engine string
	chain  string // the names of the engines that were asked
	// rejected holds the engines whose fresh tables failed verification. They are not asked for repairs,
	// which would pass another engine's tables off as theirs.
	rejected []routing.Fallback
	// inherited excuses a credit loop: the tables are another manager's, or have had one ever since.
	inherited bool
}

// without returns chain without the rejected engines. The last, which is safe, always stays.
func (r *routes) without(chain routing.Chain) routing.Chain {
	last := len(chain) - 1
	return append(slices.DeleteFunc(slices.Clone(chain[:last]), func(engine routing.Engine) bool {
		return slices.ContainsFunc(r.rejected, func(f routing.Fallback) bool { return f.Engine == engine.Name() })
	}), chain[last])
}

// readTables reads back what the switches in use hold, as far as that is not known.
func (p *pass) readTables() {
	p.term.meters.begin("reading tables")
	var unknown []*topology.Node
	for node := range p.fabric.Switches() {
		if !p.device(node).lftSure && inUse(&node.Ports[0]) {
			unknown = append(unknown, node)
		}
	}
	each(p.round, unknown, p.readRoutes)
	if p.work.doubt || p.work.multicast {
		if held := p.readMulticast(); len(held) > 0 && (!p.term.settled || p.work.inherit) {
			p.term.sa.Inherit(held)
		}
	}
}

// previousRoutes returns the tables to repair, or nil to balance from scratch.
func (p *pass) previousRoutes() *routing.Tables {
	last := &p.term.routes
	switch {
	case p.work.rebalance || last.tables != nil && last.chain != p.config.engine.Name():
		last.inherited = false
		return nil
	case last.tables != nil:
		return last.tables
	}
	// Routes matter only if a host other than this one is using them.
	for end := range p.fabric.EndPorts() {
		if !end.Node.IsSwitch() && end != p.fabric.Local && inUse(end) {
			last.inherited = true
			return p.heldTables()
		}
	}
	return nil
}

// route computes and verifies tables that keep off the failed cables.
func (p *pass) route(previous *routing.Tables, failed []*topology.Port) error {
	t, started := p.term, time.Now()
	t.meters.begin("routing")
	// A pass may route more than once.
	p.warnings = slices.DeleteFunc(p.warnings, func(w Problem) bool { return errors.Is(w.Err, errRouting) })
	p.problems = slices.DeleteFunc(p.problems, func(w Problem) bool { return errors.Is(w.Err, errRouting) })
	request := &routing.Request{Fabric: p.fabric, Previous: previous, Avoid: append(p.avoided(), failed...), Scratch: &t.scratch}
	if previous == nil {
		t.routes.rejected = nil
	}
	result, err := t.routes.without(p.config.engine).Route(p.ctx, request)
	if err != nil {
		return fmt.Errorf("%w: %w", errRouting, err)
	}
	report, err := routing.Verify(p.ctx, result.Tables(), routing.VerifyOptions{})
	if err != nil {
		return err
	}
	for _, fallback := range slices.Concat(t.routes.rejected, result.Fallbacks()) {
		p.warn(nil, fmt.Errorf("%w: passed over %s: %w", errRouting, fallback.Engine, fallback.Reason))
		if previous == nil && !errors.Is(fallback.Reason, routing.ErrUnsuitable) {
			t.routes.rejected = append(t.routes.rejected, fallback)
		}
	}
	if t.routes.inherited = t.routes.inherited && report.CreditLoop != nil; t.routes.inherited {
		loop := routing.Report{CreditLoop: report.CreditLoop}
		p.warn(nil, fmt.Errorf("%w: kept until a rebalance, from an earlier manager: %w", errRouting, loop.Err()))
		report.CreditLoop = nil
	}
	if err := report.Err(); err != nil && previous != nil {
		t.log.Warn("routing from scratch, because the routes cannot be repaired", "error", err)
		t.routes.inherited = false
		return p.route(nil, failed)
	} else if err != nil {
		p.report(nil, fmt.Errorf("%w: %w", errRouting, err))
	}
	t.routes.tables, t.routes.engine, t.routes.chain = result.Tables(), result.Engine(), p.config.engine.Name()
	t.meters.update(func(s *Stats) { s.Routing.add(time.Since(started)) })
	return nil
}

var errRouting = errors.New("routing")

// avoided returns the cables that flap or report errors, and those of switches that cannot hold every route.
func (p *pass) avoided() (cables []*topology.Port) {
	for name := range p.term.damper.damped {
		if port := name.in(p.fabric); port != nil && isTrunk(port) {
			cables = append(cables, port)
			p.warn(port, fmt.Errorf("%w: the link flaps, and carries no route", errRouting))
		}
	}
	for name, run := range p.term.damper.errors {
		if port := name.in(p.fabric); run.isUnhealthy() && port != nil && isTrunk(port) {
			cables = append(cables, port)
			p.warn(port, fmt.Errorf("%w: the link reports errors, and carries no route", errRouting))
		}
	}
	top := 0
	for end := range p.fabric.EndPorts() {
		top = max(top, int(end.LID())+end.LMC().Count()-1)
	}
	for node := range p.fabric.Switches() {
		if room := int(node.Switch.LinearFDBCap); room <= top {
			p.report(&node.Ports[0], fmt.Errorf("%w: %w: the switch forwards %d LIDs, and the subnet goes up to %d", errRouting, ErrCapacity, room, top))
			for port := range node.Links() {
				if isTrunk(port) {
					cables = append(cables, port)
				}
			}
		}
	}
	return cables
}

// writeSwitchInfo sets LinearFDBTop, which must come before the blocks, and the lifetime.
func (p *pass) writeSwitchInfo() {
	lifetime := orDefault(p.config.Links.SwitchLifetime, defaultLifetime)
	top := func(node *topology.Node) mad.LID {
		return min(p.term.routes.tables.TopLID(), mad.LID(max(node.Switch.LinearFDBCap, 1)-1))
	}
	var due []*topology.Node
	for node := range p.fabric.Switches() {
		if node.Switch.LinearFDBTop != top(node) || node.Switch.LifeTimeValue != lifetime && !p.device(node).ignoresLifetime {
			due = append(due, node)
		} else {
			p.device(node).lftTop = top(node)
		}
	}
	each(p.round, due, func(node *topology.Node) {
		d, info := p.device(node), p.switchInfo(node)
		info.LinearFDBTop, info.LifeTimeValue = top(node), lifetime
		if err := p.set(&node.Ports[0], 0, &info); err != nil {
			p.fail(&node.Ports[0], err)
			return
		}
		if info.LinearFDBTop != top(node) {
			p.fail(&node.Ports[0], fmt.Errorf("the switch was given LinearFDBTop %v, and has %v", top(node), info.LinearFDBTop))
		}
		node.Switch, d.lftTop, d.ignoresLifetime = info, info.LinearFDBTop, info.LifeTimeValue != lifetime
	})
}

// switchInfo returns the Set that leaves a switch as it is.
func (k *mirror) switchInfo(node *topology.Node) mad.SwitchInfo {
	info := node.Switch
	info.PortStateChange = false // true would erase a change that has not been read
	if top := k.device(node).multicastTop; top != 0 {
		info.MulticastFDBTop = top
	}
	return info
}

// writeIdleSwitches fills the tables of switches that carry no traffic, where the order does not matter.
func (p *pass) writeIdleSwitches() {
	p.term.meters.begin("writing routes")
	tables := p.term.routes.tables
	var idle []*topology.Node
	for node := range p.fabric.Switches() {
		if !p.device(node).lftSure && !inUse(&node.Ports[0]) {
			idle = append(idle, node)
		}
	}
	if len(idle) == 0 {
		return
	}
	broken := switchSet{}
	// Taking the switches in turn spares each a burst.
	_ = p.client.Each(p.ctx, len(idle)*len(tables.Row(idle[0]))/mad.LIDsPerBlock, func(i int) { // the owner of the pass checks whether it has ended
		node, block := idle[i%len(idle)], i/len(idle)
		p.writeBlock(routing.Write{Switch: node, Block: block, Ports: tables.Row(node)[block*mad.LIDsPerBlock:]}, broken)
	})
	p.noteWritten(idle, broken)
}

// writeRoutes writes the blocks that differ, in an order in which no packet loops.
func (p *pass) writeRoutes() {
	p.term.meters.begin("writing routes")
	tables := p.term.routes.tables
	broken := switchSet{}
	for _, wave := range routing.WriteOrder(func(guid mad.GUID) []byte {
		if d := p.device(p.fabric.Node(guid)); d.lftSure {
			return d.lft
		}
		return nil
	}, tables) {
		each(p.round, wave, func(write routing.Write) { p.writeBlock(write, broken) })
	}
	p.noteWritten(slices.Collect(p.fabric.Switches()), broken)
}

// switchSet is guarded by the round's lock.
type switchSet map[*topology.Node]bool

func (p *pass) writeBlock(write routing.Write, broken switchSet) {
	node := write.Switch
	if write.Block*mad.LIDsPerBlock >= int(node.Switch.LinearFDBCap) {
		return
	}
	block := mad.LinearForwardingTable{Ports: [mad.LIDsPerBlock]byte(write.Ports)}
	if err := p.set(&node.Ports[0], uint32(write.Block), &block); err != nil {
		p.fail(&node.Ports[0], err)
		p.mu.Lock()
		defer p.mu.Unlock()
		broken[node] = true
	}
}

func (p *pass) noteWritten(switches []*topology.Node, broken switchSet) {
	for _, node := range switches {
		d := p.device(node)
		d.lft, d.lftSure = p.term.routes.tables.Row(node), !broken[node] && p.ended() == nil
	}
}
