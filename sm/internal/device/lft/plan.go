package lft

import (
	"bytes"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	linear "github.com/ibkit/ibkit/sm/lft"
	"github.com/ibkit/ibkit/topology"
)

// mostSpare is enough writes to refill the window.
const mostSpare = 256

// plan is the way from what the switches hold to the wanted routes.
type plan struct {
	// serial counts the plans from 1.
	serial uint64
	// inactive holds the cables that must become Active before a switch in use is written.
	inactive []*topology.Port
	schedule *linear.Schedule
	// earlier holds the writes that were under way when the plan was made. Each comes before the waves of its block.
	earlier []*write
	started bool
	// filling counts the switches that are being filled.
	filling int
}

func (p *plan) isComplete() bool { return p.filling == 0 && p.schedule.Left() == 0 }

// dropPlan stops all writes but those under way.
func (k *Kind) dropPlan() {
	if k.plan != nil {
		for node := range k.env.Registry.Fabric.Switches() {
			t := k.tables.Of(&node.Ports[0])
			t.queue = nil
			if t.current != nil {
				t.current.awaited = false
			}
		}
	}
	k.plan, k.stale = nil, true
}

// Advance implements [device.Kind].
func (k *Kind) Advance() {
	if k.stale {
		k.stale = false
		k.plan = k.makePlan()
	}
	p := k.plan
	if p == nil {
		return
	}
	for len(p.inactive) > 0 && ports.IsActive(p.inactive[0]) {
		p.inactive = p.inactive[1:]
	}
	if len(p.inactive) > 0 || !p.started && !k.overlay.Admits() {
		return
	}
	if !p.started {
		p.started = true
		k.enqueue(p.schedule.Start())
	}
	if p.isComplete() && k.inPlace != k.state.Routes {
		k.inPlace = k.state.Routes
		for end := range k.env.Observer.Switches() {
			k.tables.Of(end).share(k.row(end), p.serial)
		}
		k.env.Peers.ReconsiderWaiting()
	}
}

// makePlan returns nil if the routes cannot be written yet. Whatever ends that makes the plan stale again.
func (k *Kind) makePlan() *plan {
	routes := k.state.Routes
	if routes == nil || routes.Provisional && k.surprised {
		return nil
	}
	k.plans++
	p, blocked := &plan{serial: k.plans}, false
	for end := range k.env.Observer.Switches() {
		if row := k.row(end); row != nil {
			blocked = !k.prepare(p, end, row) || blocked
		}
	}
	if blocked {
		return nil
	}
	p.schedule = linear.NewSchedule(func(guid mad.GUID) []byte { return k.heldOrWanted(p, guid) }, routes.Forwarding)
	for _, w := range p.earlier {
		w.awaited = p.schedule.Await(w.block)
	}
	for _, cable := range routes.Inactive {
		if port := k.env.Observer.Find(status.PlaceOf(cable)); port != nil {
			p.inactive = append(p.inactive, port)
		}
	}
	return p
}

// prepare decides how a switch gets its table, and reports whether the plan can go ahead with it.
func (k *Kind) prepare(p *plan, end *topology.Port, row []byte) bool {
	t := k.tables.Of(end)
	t.unwritable = k.isUnwritable(end)
	device.ReconsiderSwitch(k.env.Peers, end, dispatch.Repair)
	inUse := ports.InUse(end)
	if !t.known && !inUse {
		t.held, t.owned, t.known, t.reading = nil, false, true, false
	}
	if t.known && (t.filling || !inUse || len(t.held) == 0) {
		t.filling, t.fillAt, t.assumed = true, 0, false
		if !t.unwritable {
			p.filling++
		}
		k.wake(end, t)
		return true
	}
	if t.unwritable {
		if k.obstacles[end] || !k.isNeeded(end, t, row) {
			return true
		}
		k.obstacles[end] = true
		return false
	}
	if !t.known && k.state.Addresses != nil {
		t.startReading(dispatch.BringUp)
		k.wake(end, t)
	}
	if w := t.current; w != nil {
		p.earlier = append(p.earlier, w)
	}
	return t.known
}

// isNeeded reports whether a neighbour is to send traffic through a switch for which that has not the wanted entry.
func (k *Kind) isNeeded(end *topology.Port, t *table, row []byte) bool {
	tables := k.state.Routes.Forwarding
	node := tables.Fabric().Node(end.Node.GUID())
	for lid, exit := range row {
		unsure := t.current != nil && t.current.block == lid/blockSize
		if lid < len(t.held) && t.held[lid] == exit && !unsure {
			continue
		}
		if onward := node.Port(mad.PortNumber(exit)); onward == nil || !ports.IsTrunk(onward) {
			continue
		}
		for _, peer := range node.Links() {
			if peer.Node.IsSwitch() && tables.Port(peer.Node, mad.LID(lid)) == peer.Number {
				return true
			}
		}
	}
	return false
}

// heldOrWanted passes a switch off as done if it takes no part in the waves.
func (k *Kind) heldOrWanted(p *plan, guid mad.GUID) []byte {
	if end := k.env.Observer.Find(status.Place{Node: guid}); end != nil {
		if t := k.tables.Of(end); !t.filling && !t.unwritable {
			t.comparedBy = p.serial
			return t.held
		}
	}
	return k.state.Routes.Forwarding.RowByGUID(guid)
}

// enqueue hands writes that have become safe to their switches.
func (k *Kind) enqueue(writes []routing.Write) {
	for _, w := range writes {
		end := &k.env.Registry.Fabric.Node(w.Switch.GUID()).Ports[0]
		t := k.tables.Of(end)
		queued := k.newWrite(end, w.Block, w.Ports)
		queued.awaited, t.queue = true, append(t.queue, queued)
		k.queue.Wake(end, dispatch.Repair)
	}
}

// Next implements [dispatch.Source].
func (k *Kind) Next(end *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	t := k.tables.Of(end)
	if !k.env.Observer.Present(end) {
		return dispatch.Job{}, false
	}
	if t.current == nil && len(t.queue) > 0 && k.hasTop(end) {
		w := t.queue[0]
		if t.assumed && !w.checked && w.block < linear.Length(end.Node) {
			return k.read(end, w.block, func() { w.checked = true }), true
		}
		t.current, t.queue = w, t.queue[1:]
		t.store(w.block, w.ports)
	}
	if t.current == nil && t.filling && class >= dispatch.BringUp {
		k.fill(end, t)
	}
	if t.current != nil {
		return k.send(t.current), true
	}
	if !t.reading || t.filling || class != t.readClass || !k.env.Observer.Current(end) {
		return dispatch.Job{}, false
	}
	if t.readAt < linear.Length(end.Node) {
		block := t.readAt
		return k.read(end, block, func() { t.readAt = block + 1 }), true
	}
	k.endReading(end, t)
	return dispatch.Job{}, false
}

// fill makes the next block that differs the current write of a switch that carries no traffic.
func (k *Kind) fill(end *topology.Port, t *table) {
	if k.state.Routes == nil || k.stale || !k.hasTop(end) {
		return
	}
	row := k.row(end)
	if row == nil {
		return
	}
	for blocks := min(len(row)/blockSize, linear.Capacity(end.Node)); t.fillAt < blocks; t.fillAt++ {
		if wanted := blockOf(row, t.fillAt); !bytes.Equal(blockOf(t.held, t.fillAt), wanted) {
			t.current = k.newWrite(end, t.fillAt, wanted)
			t.storeFrom(row, t.fillAt)
			return
		}
	}
	t.filling = false
	if k.plan != nil && !t.unwritable {
		k.plan.filling--
	}
	k.reconsiderLinks(end)
}

func (k *Kind) reconsiderLinks(end *topology.Port) {
	for port := range end.Node.Links() {
		if !ports.IsActive(port) {
			k.env.Peers.Reconsider(port, dispatch.BringUp)
		}
	}
}

// newWrite recycles a write that has been acknowledged, since a large bring-up has millions.
func (k *Kind) newWrite(end *topology.Port, block int, ports []byte) *write {
	if last := len(k.spare) - 1; last >= 0 {
		w := k.spare[last]
		k.spare = k.spare[:last]
		*w = write{end: end, block: block, ports: ports, acknowledge: w.acknowledge}
		return w
	}
	w := &write{end: end, block: block, ports: ports}
	w.acknowledge = func() { k.acknowledge(w) }
	return w
}

// blockSet is a Set of a block that is under way.
type blockSet struct {
	write *write
	block mad.LinearForwardingTable
}

func settleBlock(sent *blockSet, err error) error {
	if err == nil {
		sent.write.acknowledge()
	}
	return err
}

// send sends a block until it is acknowledged. Sending it twice does no harm.
func (k *Kind) send(w *write) dispatch.Job {
	if job, overlaid := k.overlay.Write(w.end, w.block, w.ports, w.acknowledge); overlaid {
		return job
	}
	sent, done := k.sets.Take()
	sent.write, sent.block.Ports = w, [blockSize]byte(w.ports)
	return dispatch.Job{Set: true, Attribute: &sent.block, Modifier: uint32(w.block), Done: done}
}

func (k *Kind) acknowledge(w *write) {
	t := k.tables.Of(w.end)
	if t.current != w {
		return
	}
	t.current = nil
	if w.awaited {
		k.enqueue(k.plan.schedule.Done(w.block))
	}
	if len(k.spare) < mostSpare {
		w.ports, k.spare = nil, append(k.spare, w)
	}
}

func (k *Kind) read(end *topology.Port, block int, then func()) dispatch.Job {
	t := k.tables.Of(end)
	record := func(ports []byte) {
		held := blockOf(t.held, block)
		certain := t.known && !t.assumed && held != nil && held[0] != unwritten
		if t.store(block, ports) && t.known {
			if certain {
				k.env.Overwritten(end, "forwarding table")
			}
			k.surprised = k.surprised || t.assumed
			k.dropPlan()
		}
		then()
	}
	if job, overlaid := k.overlay.Read(end, block, record); overlaid {
		return job
	}
	got := new(mad.LinearForwardingTable)
	return dispatch.Job{Attribute: got, Modifier: uint32(block), Done: func(err error) error {
		if err == nil {
			record(got.Ports[:])
		}
		return err
	}}
}

func (k *Kind) endReading(end *topology.Port, t *table) {
	if size := linear.Length(end.Node) * blockSize; len(t.held) > size && (!t.known || t.assumed) {
		t.held = slices.Clip(t.held[:size])
	}
	if !t.known && k.state.Routes != nil {
		k.dropPlan()
	}
	t.reading, t.known, t.assumed = false, true, false
	k.reconsiderLinks(end)
}
