// Package desired computes what the fabric should hold: its addresses, its P_Keys and its routes.
// It does no I/O, and knows nothing of the order in which they get there.
package desired

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// State is what a master wants. Its parts come and change independently of each other, and a part that
// is nil is not to be acted on yet. What a part points to never changes. The zero State, a standby's, wants nothing.
type State struct {
	// Settings grows whenever the configuration has changed.
	Settings uint64
	// Takeover is set while a former standby acts on what it knew, before it has read the fabric again.
	Takeover *Takeover
	// Addresses is set once the whole fabric has been read. Nothing else is written before, apart from repairs.
	Addresses *Addresses
	Keys      *Keys
	Routes    *Routes
	Physical  *PhysicalStates
	// Served is the fabric that subnet administration answers for.
	Served *topology.Fabric
	// Registrations follows Served.
	Registrations *Registrations

	// Listening holds back new P_Keys, and cables that join two parts, until Keys has what a manager that has come into view knows.
	Listening bool

	// MKeys tells which M_Key each end port should have.
	MKeys MKeys
	// CarriedOver, unless it is nil, reports whether this manager has all that a port has registered.
	CarriedOver func(*mad.PortInfo) bool
}

// Takeover is the first step of a master that was a warm standby.
type Takeover struct {
	// Master is the LID to point the ports at, or 0 until subnet administration can answer them.
	Master      mad.LID
	Predecessor mad.GUID
}

// Keys is a partition policy, applied to the end ports.
type Keys struct {
	Policy *authority.View
	Plan   *partition.Plan
	// Revoking lists the partitions that have lost a member who may not have been told.
	Revoking []mad.PKey
	// Leaving holds those partitions for each such member.
	Leaving map[mad.GUID][]mad.PKey
}

// GrantSame reports whether both give every port the same keys without reserve. other may be nil.
func (k *Keys) GrantSame(other *Keys) bool {
	return k == other || other != nil && k.Plan == other.Plan && k.Policy.Confirmed() && other.Policy.Confirmed()
}

// Registrations is what follows from the hosts' joins and aliases.
type Registrations struct {
	// Changes holds what differs from the Registrations before.
	Changes saserver.Changes
	// All is for a device whose tables are not known.
	All interface {
		SwitchMFT(node mad.GUID) []mcast.Block
		PortGUIDs(port mad.GUID) []saserver.GUIDBlock
	}
}
