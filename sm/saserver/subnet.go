package saserver

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

// Subnet is what the manager knows at one moment. Nothing that it refers to may
// change once it is published. Its functions are called from several goroutines, and may be nil.
type Subnet struct {
	// Fabric has to come from a discovery, and hold the LIDs and the states that the ports have now.
	Fabric *topology.Fabric
	// Routes holds the forwarding tables. Paths follow them, and multicast trees close no credit loop with them.
	Routes *routing.Tables
	// LFT, if it is set, returns a switch's forwarding table in the place of its row of Routes.
	LFT func(*topology.Node) []byte
	// Prefix is [mad.DefaultSubnetPrefix] if it is zero.
	Prefix mad.SubnetPrefix
	// PacketLifetime is given in paths and groups, and hosts derive their timeouts from it. The usual value is 18, about a second.
	PacketLifetime mad.Lifetime
	// Partitions says which ports see each other, and gives the permanent groups and each partition's service level.
	// Without it or Keys, each port sees only itself. For an open fabric, use the plan of [partition.Default].
	Partitions *partition.Plan
	// Separated says that the policy separates hosts. An untrusted port then changes only what is
	// its own, the well-known SA_Key earns no trust, and each partition has a share of the MLIDs.
	Separated bool
	// QoS gives each path its level. It may be nil.
	QoS *qos.Classifier
	// Keys returns the keys that policy allows an end port, in place of those
	// in Partitions. A port with none sees only itself.
	Keys func(end *topology.Port) []mad.PKey
	// KeysInDoubt says that the keys may be out of date. A port that lacks one then keeps what it has registered in that partition.
	KeysInDoubt bool
	// VirtualKeys goes with Keys. It holds those of the virtual ports, and of the hosts that have some, by GUID.
	VirtualKeys map[mad.GUID][]mad.PKey
	// CheckLanes refuses a path whose service level SLToVL maps to lane 15 somewhere.
	CheckLanes bool
	// PKeyTable, SLToVL and VLArbitration return the tables as the fabric holds them, or nil or zeros if they are unknown.
	PKeyTable     func(*topology.Port) []mad.PKey
	SLToVL        func(out *topology.Port, in mad.PortNumber) mad.SLToVLTable
	VLArbitration func(*topology.Port, mad.VLArbitrationBlock) mad.VLArbitrationTable
	// Managers returns the known subnet managers, this one too.
	Managers func() []mad.SMInfoRecord
}

// view is a Subnet with its indexes.
type view struct {
	Subnet
	*layout
	// rows holds the forwarding table of each switch.
	rows [][]byte
	// keys holds the P_Keys of each end, at its index.
	keys []keySet
}

func newView(subnet *Subnet, old *view) *view {
	v := &view{Subnet: *subnet}
	v.Prefix = cmp.Or(v.Prefix, mad.DefaultSubnetPrefix)
	if v.LFT == nil && v.Routes != nil {
		v.LFT = v.Routes.Row
	}
	if old != nil && old.Fabric == v.Fabric {
		v.layout = old.layout
	} else {
		v.layout = newLayout(v.Fabric)
	}
	v.rows = make([][]byte, len(v.switches))
	for i := 0; v.LFT != nil && i < len(v.switches); i++ {
		v.rows[i] = v.LFT(v.switches[i])
	}
	v.keys = make([]keySet, len(v.all))
	samePlan := old != nil && old.Partitions == v.Partitions && old.Keys == nil && v.Keys == nil
	for i := range v.all {
		if samePlan && i < len(old.all) && old.all[i].guid == v.all[i].guid {
			v.keys[i] = old.keys[i]
		} else {
			v.keys[i] = v.keysOf(&v.all[i])
		}
	}
	return v
}

func (v *view) keysOf(e *end) []mad.PKey {
	switch {
	case v.Keys != nil && (e.isVirtual() || v.VirtualKeys[e.guid] != nil):
		return v.VirtualKeys[e.guid]
	case v.Keys != nil:
		return v.Keys(e.port)
	case v.Partitions != nil:
		return v.Partitions.Keys(e.guid)
	}
	return nil
}

func (v *view) gid(guid mad.GUID) mad.GID { return mad.NewGID(v.Prefix, guid) }

// isLocal reports whether gid can be that of a port of this subnet.
func (v *view) isLocal(gid mad.GID) bool {
	return gid.Prefix() == v.Prefix || gid.Prefix() == mad.DefaultSubnetPrefix
}

// holds reports whether e is a member of key's partition.
func (v *view) holds(e *end, key mad.PKey) bool { return v.keys[e.index].find(key) != 0 }

// sees reports whether a and b share a partition in which they can talk.
func (v *view) sees(a, b *end) bool {
	return b != nil && (a == b || v.keys[a.index].meets(v.keys[b.index]))
}

// seesPort is sees for any port. A switch's port shows as much as the host on it, whose keys it holds.
func (v *view) seesPort(a *end, port *topology.Port) bool {
	if port.Node.IsSwitch() && port.Peer != nil && !port.Peer.Node.IsSwitch() {
		port = port.Peer
	}
	return v.sees(a, v.endOf(port))
}

// keySet is the keys of one port, in any order.
type keySet []mad.PKey

// find returns the strongest key to key's partition, or 0.
func (r keySet) find(key mad.PKey) mad.PKey {
	var found mad.PKey
	for _, own := range r {
		if own.Base() == key.Base() && own.IsValid() {
			found |= own
		}
	}
	return found
}

func (r keySet) meets(other keySet) bool {
	for _, own := range r {
		if slices.ContainsFunc(other, own.Matches) {
			return true
		}
	}
	return false
}

// common returns r's key to a partition in which it can talk to other and that level,
// if any, allows, or 0. It chooses as OpenSM does, so the default partition comes last.
func (r keySet) common(other keySet, level *qos.Level) mad.PKey {
	var best mad.PKey
	for _, own := range r {
		better := best == 0 || bits.ReverseBytes16(uint16(own.Base())) < bits.ReverseBytes16(uint16(best.Base())) || own == best.Full()
		if better && (level == nil || level.Allows(own)) && slices.ContainsFunc(other, own.Matches) {
			best = own
		}
	}
	return best
}

// share returns how many MLIDs are set aside for each partition, and for how many partitions.
func (v *view) share() (each, partitions int) {
	if !v.Separated || v.Partitions == nil {
		return 0, 0
	}
	partitions = len(v.Partitions.Partitions()) + 1
	return v.mlids() / 2 / partitions, partitions
}

func (v *view) mlids() int { return int(v.topMLID) - int(mad.MinMulticastLID) + 1 }

// notice returns one of traps 64 to 67.
func (v *view) notice(trap mad.TrapNumber, about mad.GID) mad.ReportedNotice {
	n := mad.ReportedNotice{Notice: mad.NewGIDNotice(trap, 0, about)}
	if local := v.Fabric.Local; local != nil {
		n.IssuerLID, n.IssuerGID = local.LID(), v.gid(local.EndPort().GUID)
	}
	return n
}

// only returns e alone, or nothing if it is nil. Virtual ports are in no inventory.
func (v *view) only(e *end) []end {
	if e == nil || e.isVirtual() {
		return nil
	}
	return v.ends[e.index : e.index+1]
}
