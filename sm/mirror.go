package sm

import (
	"slices"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/lids"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

// mirror is what the manager knows of the fabric and of the tables in it. It passes from role to role.
type mirror struct {
	fabric  *topology.Fabric
	devices []*device // by node index
	lids    lids.Memory

	fresh     bool // the fabric has just been walked, for the election
	unmanaged bool // and showed no sign of a manager
	warm      bool // the tables are known well enough to answer queries
}

// device is what one node holds, beyond its attributes in the fabric.
type device struct {
	ports []portState // by number

	// lft is the start of a switch's unicast table, and lftTop its LinearFDBTop, if lftSure.
	// It may be a row of published tables, so it is replaced and never edited.
	lft     []byte
	lftTop  mad.LID
	lftSure bool
	// mft holds the blocks of the multicast table that are known, by modifier.
	mft     map[uint32]mad.MulticastForwardingTable
	mftDone bool
	// multicastTop, unless 0, is later than the MulticastFDBTop in the fabric.
	multicastTop mad.LID
	// A switch may accept a Set of these and ignore it.
	ignoresLifetime, ignoresMulticastTop bool
}

// portState is what one port holds. Subnet administration reads the atomic fields.
type portState struct {
	keyTable atomic.Pointer[[]mad.PKey] // as last seen
	lanes    atomic.Pointer[qos.Tables] // as last written

	lanesSure   bool
	keysSure    bool       // keyTable is what the port holds
	keysSafe    bool       // an end port has no key that it should not
	keysDone    bool       // the table has just the keys in granted
	granted     []mad.PKey // what an end port was last given
	attempted   []mad.PKey // a table that may or may not have been written
	overflow    []mad.PKey
	keyFailures int

	ignored     *ports.Outcome // the last Set, if the port did not take all of it
	ours        bool           // an end port has been addressed in this term
	bounced     bool           // the link was restarted, and has not been Active since
	reregister  bool           // its clients are to register again
	aliasesDone bool
	unsure      bool    // a Set has failed since the port was read
	master      mad.LID // a switch's MasterSMLID when that was last looked at
	cause       error   // why the far end could not be read
}

func (s *portState) keys() []mad.PKey { return orDefault(s.keyTable.Load(), nil) }

func (s *portState) setKeys(table []mad.PKey) {
	if !slices.Equal(table, s.keys()) {
		s.keyTable.Store(&table)
	}
	s.keysSure, s.attempted = true, nil
}

func (s *portState) doubt() {
	s.keysSure, s.keysSafe, s.keysDone, s.lanesSure, s.aliasesDone = false, false, false, false, false
}

func (d *device) doubt() {
	d.lftSure, d.mft, d.mftDone, d.multicastTop = false, nil, false, 0
	for i := range d.ports {
		d.ports[i].doubt()
	}
}

func newMirror() *mirror { return &mirror{fabric: new(topology.Fabric)} }

func (k *mirror) device(node *topology.Node) *device { return k.devices[node.Index()] }

func (k *mirror) port(port *topology.Port) *portState { return &k.device(port.Node).ports[port.Number] }

// adopt moves on to a later view of the fabric. What has been down since may have lost its tables.
func (k *mirror) adopt(fabric *topology.Fabric) {
	devices := make([]*device, len(fabric.Nodes()))
	for i, node := range fabric.Nodes() {
		old := k.fabric.Node(node.GUID())
		if old == nil || len(old.Ports) != len(node.Ports) {
			devices[i] = &device{ports: make([]portState, len(node.Ports))}
			continue
		}
		d := k.device(old)
		devices[i] = d
		// A switch that reboots in the middle of a pass may have been given its top again, but not its LID.
		if node.IsSwitch() && (d.lftSure && node.Switch.LinearFDBTop != d.lftTop || node.Ports[0].LID() == 0 || !inUse(&node.Ports[0])) {
			d.doubt()
		}
		if node.Switch.MulticastFDBTop != old.Switch.MulticastFDBTop {
			d.multicastTop = 0
		}
		for number := range node.Ports {
			port, state := &node.Ports[number], &d.ports[number]
			if port.Peer != nil && (port.Info.State < mad.PortArmed || nameOf(port.Peer) != nameOf(old.Ports[number].Peer)) {
				state.doubt()
			}
		}
	}
	k.fabric, k.devices = fabric, devices
}

// doubt keeps the tables for their last known content, but has each read before it is relied on.
func (k *mirror) doubt() {
	for _, d := range k.devices {
		d.doubt()
	}
}

// heldTables returns a copy of the routes that the switches were last seen to hold.
func (k *mirror) heldTables() *routing.Tables {
	tables := routing.NewTables(k.fabric)
	for node := range k.fabric.Switches() {
		if d := k.device(node); inUse(&node.Ports[0]) {
			copy(tables.Row(node), d.lft[:min(len(d.lft), int(d.lftTop)+1)])
		}
	}
	return tables
}

// rememberLIDs lets a standby give a host that is absent at a takeover its old LID later.
func (k *mirror) rememberLIDs() {
	if k.lids == nil {
		k.lids = lids.Memory{}
	}
	for end := range k.fabric.EndPorts() {
		if inUse(end) && end.LID().IsUnicast() {
			k.lids[end.GUID] = end.LID()
		}
	}
}

// inUse reports whether traffic may be flowing to or through an end port.
func inUse(end *topology.Port) bool {
	if !end.Node.IsSwitch() {
		return end.Info.State >= mad.PortArmed
	}
	cabled := false
	for port := range end.Node.Links() {
		if cabled = true; port.Info.State >= mad.PortArmed {
			return true
		}
	}
	return !cabled && end.Info.MasterSMLID != 0
}

// isTrunk reports whether port is an end of a cable between switches.
func isTrunk(port *topology.Port) bool {
	return port.Node.IsSwitch() && port.Peer != nil && port.Peer.Node.IsSwitch()
}
