// Package mft is the kind of device state that the multicast forwarding tables hold.
//
// Changes are written in batches. All removals of a batch come before its additions, on every switch,
// since parts of an old tree and of a new one could form a loop.
package mft

import (
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/topology"
)

// Kind implements [device.Kind].
type Kind struct {
	device.Base
	env    device.Env
	queue  *dispatch.Queue
	state  *desired.State
	tables *perport.Table[table]

	// needsBatch is set if a switch has become unsure since the last Registrations.
	needsBatch bool
	// compared is the served fabric whose switches have been looked over.
	compared *topology.Fabric
	// changing holds port 0 of the switches that have blocks to write, and removing those of them that may have removals left.
	changing, removing map[*topology.Port]bool
	adding             bool
	// extent is how many blocks are read of a switch that has no MulticastFDBTop: one more than any switch uses.
	extent int
}

// table is the record of one switch. Its maps are by modifier.
type table struct {
	held, wanted map[uint32]mad.MulticastForwardingTable
	// compared is set once the whole wanted table has been put in wanted. From then on the changes are enough.
	compared bool
	// read is set once the table has been read through.
	read, reading bool
	readClass     dispatch.Class
	readAt        int // counts the blocks at all their positions
}

// New returns the kind.
func New(env device.Env) *Kind {
	k := &Kind{
		env: env, tables: perport.Ends[table](env.Registry), extent: 1,
		changing: map[*topology.Port]bool{}, removing: map[*topology.Port]bool{},
	}
	k.queue = env.Dispatcher.NewQueue(k, nil)
	return k
}

// Want implements [device.Kind].
func (k *Kind) Want(state, before *desired.State) {
	k.state = state
	wanted := state.Registrations
	if wanted == nil {
		k.compared = nil
		clear(k.changing)
		clear(k.removing)
	}
	if wanted == nil || wanted == before.Registrations {
		return
	}
	for _, block := range wanted.Changes.MFT {
		if node := k.env.Registry.Fabric.Node(block.Switch); node != nil {
			k.add(&node.Ports[0], block)
		}
	}
	raised := before.Registrations == nil || before.Registrations.Changes.Top != wanted.Changes.Top
	if raised || k.needsBatch || state.Served != k.compared {
		k.needsBatch, k.compared = false, state.Served
		for end := range k.env.Observer.Switches() {
			k.compare(end)
			device.ReconsiderSwitch(k.env.Peers, end, dispatch.BringUp)
		}
	}
}

func (k *Kind) add(end *topology.Port, block mcast.Block) {
	if block.Block*mad.MLIDsPerBlock >= int(end.Node.Switch.MulticastFDBCap) {
		return
	}
	t := k.tables.Of(end)
	if t.wanted == nil {
		t.wanted = map[uint32]mad.MulticastForwardingTable{}
	}
	t.wanted[block.Modifier()] = block.Table
	if k.env.Observer.Present(end) {
		k.changing[end], k.removing[end], k.adding = true, true, false
		k.queue.Wake(end, dispatch.BringUp)
	}
}

// compare puts the whole wanted table on the list of a switch that may hold anything.
func (k *Kind) compare(end *topology.Port) {
	t := k.tables.Of(end)
	if t.compared || status.PlaceOf(end).In(k.state.Served) == nil {
		return
	}
	t.compared = true
	for _, block := range k.state.Registrations.All.SwitchMFT(end.Node.GUID()) {
		k.add(end, block)
	}
}

// ReadAll has the tables of all switches in use read, so that the trees in them can be kept. See [Kind.Held].
func (k *Kind) ReadAll() {
	for end := range k.env.Observer.Switches() {
		if ports.InUse(end) {
			k.Audit(end, dispatch.BringUp)
		}
	}
}

// NeedsBatch reports whether switches wait for the next Registrations, even if nothing has changed in them.
func (k *Kind) NeedsBatch() bool { return k.needsBatch }

// Changed implements [device.Kind].
func (k *Kind) Changed(end *topology.Port) {
	if end.Number != 0 {
		return
	}
	if !k.env.Observer.Present(end) {
		delete(k.removing, end)
		delete(k.changing, end)
		return
	}
	t := k.tables.Of(end)
	if t.reading {
		k.queue.Wake(end, t.readClass)
	}
	if len(t.wanted) > 0 && k.state.Registrations != nil {
		k.changing[end] = true
		k.queue.Wake(end, dispatch.BringUp)
	}
}

// Forget implements [device.Kind].
func (k *Kind) Forget(end *topology.Port, _ observe.Cause) {
	if end.Number != 0 {
		return
	}
	*k.tables.Of(end) = table{}
	delete(k.changing, end)
	delete(k.removing, end)
	k.needsBatch = true
}

// Audit implements [device.Kind].
func (k *Kind) Audit(end *topology.Port, class dispatch.Class) {
	if end.Number != 0 {
		return
	}
	t := k.tables.Of(end)
	if !t.reading {
		t.reading, t.readAt, t.readClass = true, 0, class
	}
	t.readClass = min(t.readClass, class)
	k.queue.Wake(end, t.readClass)
}

// Advance implements [device.Kind]. A switch that fails holds the additions back only until it is hopeless.
func (k *Kind) Advance() {
	if k.adding || len(k.changing) == 0 {
		return
	}
	for end := range k.removing {
		if !k.env.Dispatcher.Hopeless(end, mad.AttrMulticastForwardingTable) {
			return
		}
	}
	k.adding = true
	for end := range k.changing {
		k.queue.Wake(end, dispatch.BringUp)
	}
}

// Idle implements [device.Kind].
func (k *Kind) Idle() bool {
	return k.queue.Idle(dispatch.BringUp) && (k.adding || len(k.changing) == 0)
}

// ShapeSwitch implements [device.Kind]. A top that is higher already is left: it covers only empty entries.
func (k *Kind) ShapeSwitch(_ *topology.Port, info *mad.SwitchInfo) {
	if wanted := k.state.Registrations; wanted != nil {
		info.MulticastFDBTop = mcast.RaiseTop(info, wanted.Changes.Top)
	}
}

// Held returns the blocks on record that are not empty.
func (k *Kind) Held() (used []mcast.Block) {
	for end := range k.env.Observer.Switches() {
		held := k.tables.Of(end).held
		for _, modifier := range slices.Sorted(maps.Keys(held)) {
			if table := held[modifier]; table != (mad.MulticastForwardingTable{}) {
				used = append(used, mcast.Block{Switch: end.Node.GUID(), Block: int(modifier & 0x1ff), Position: int(modifier >> 28), Table: table})
			}
		}
	}
	return used
}

// Next implements [dispatch.Source].
func (k *Kind) Next(end *topology.Port, class dispatch.Class) (dispatch.Job, bool) {
	if !k.env.Observer.Present(end) {
		return dispatch.Job{}, false
	}
	t := k.tables.Of(end)
	// A switch need not accept blocks above its MulticastFDBTop, so that comes first.
	if k.changing[end] && !k.env.Peers.Owes(end, mad.AttrSwitchInfo) {
		if job, due := k.nextWrite(end, t); due {
			return job, true
		}
	}
	if !t.reading || class != t.readClass {
		return dispatch.Job{}, false
	}
	positions := int(end.Node.Info.NumPorts)/16 + 1
	block := t.readAt / positions
	if block >= k.blocksToRead(end) {
		t.reading, t.read = false, true
		return dispatch.Job{}, false
	}
	next := t.readAt + 1
	return k.read(end, t, mad.MulticastTableModifier(t.readAt%positions, block), func(used bool) {
		t.readAt = next
		if used && block+2 > k.extent {
			k.extend(block+2, class)
		}
	}), true
}

func (k *Kind) blocksToRead(end *topology.Port) int {
	info, blocks := &end.Node.Switch, k.extent
	if top := info.MulticastFDBTop; top != 0 && end.Info.CapabilityMask.Has(mad.CapMulticastFDBTop) {
		blocks = (int(top) - int(mad.MaxUnicastLID) + mad.MLIDsPerBlock - 1) / mad.MLIDsPerBlock
	}
	return min(blocks, (int(info.MulticastFDBCap)+mad.MLIDsPerBlock-1)/mad.MLIDsPerBlock)
}

// extend has the switches that were read through read on, since a tree may use a block on some switches only.
func (k *Kind) extend(blocks int, class dispatch.Class) {
	k.extent = blocks
	for end := range k.env.Observer.Switches() {
		if t := k.tables.Of(end); t.read && !t.reading {
			t.reading, t.readClass = true, class
			k.queue.Wake(end, class)
		}
	}
}

// nextWrite returns a removal if there is one, or else an addition if those may go.
func (k *Kind) nextWrite(end *topology.Port, t *table) (dispatch.Job, bool) {
	var addition uint32
	for modifier, wanted := range t.wanted {
		held, known := t.held[modifier]
		if !known {
			return k.read(end, t, modifier, nil), true
		}
		kept := mcast.Narrow(held, wanted)
		switch held {
		case wanted:
			delete(t.wanted, modifier)
		case kept:
			addition = modifier
		default:
			return k.write(t, modifier, kept), true
		}
	}
	delete(k.removing, end)
	if len(t.wanted) == 0 {
		delete(k.changing, end)
		return dispatch.Job{}, false
	}
	if !k.adding {
		return dispatch.Job{}, false
	}
	return k.write(t, addition, t.wanted[addition]), true
}

func (k *Kind) write(t *table, modifier uint32, block mad.MulticastForwardingTable) dispatch.Job {
	delete(t.held, modifier)
	return dispatch.Job{Set: true, Attribute: new(block), Modifier: modifier, Done: func(err error) error {
		if err == nil {
			t.store(modifier, block)
		}
		return err
	}}
}

// read reads one block. For an audit, then is told whether the block is in use.
func (k *Kind) read(end *topology.Port, t *table, modifier uint32, then func(used bool)) dispatch.Job {
	got := new(mad.MulticastForwardingTable)
	return dispatch.Job{Attribute: got, Modifier: modifier, Done: func(err error) error {
		if err != nil {
			return err
		}
		before, known := t.held[modifier]
		t.store(modifier, *got)
		if then == nil {
			return nil
		}
		if before != *got {
			t.compared, k.needsBatch = false, true
		}
		if before != *got && known && t.read {
			k.env.Overwritten(end, "multicast forwarding table")
		}
		then(*got != mad.MulticastForwardingTable{})
		return nil
	}}
}

func (t *table) store(modifier uint32, block mad.MulticastForwardingTable) {
	if t.held == nil {
		t.held = map[uint32]mad.MulticastForwardingTable{}
	}
	t.held[modifier] = block
}
