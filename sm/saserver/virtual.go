package saserver

import (
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// virtualHopLimit is above 1, which makes hosts send a global route header. Virtual ports that share a LID are told apart by that.
const virtualHopLimit = 2

// virtualEnds returns an end for each virtual port that has a LID. It needs the physical ones, with their hops.
func virtualEnds(physical []end) (ends []end) {
	for i := range physical {
		host := &physical[i]
		for port := range host.port.VirtualPorts() {
			e := *host
			e.guid, e.lid, e.lmc, e.index = port.Info.GUID, host.port.VirtualLID(port), 0, int32(len(physical)+len(ends))
			e.active = host.active && port.Info.State == mad.PortActive
			if e.lid != 0 {
				ends = append(ends, e)
			}
		}
	}
	return ends
}

// sender returns the port that a packet comes from, or nil. Of those that share a LID, the packet's GID says which.
func (v *view) sender(from *umad.Address) *end {
	e := v.at(from.LID)
	if e == nil || from.Global.GID == (mad.GID{}) || len(v.all) == len(v.ends) {
		return e
	}
	return v.atOrSharing(from.LID, v.byGUID[from.Global.GID.GUID()])
}

// atOrSharing returns named if that is a virtual port with a LID, and otherwise the port that has the LID.
func (v *view) atOrSharing(lid mad.LID, named *end) *end {
	if named != nil && named.isVirtual() && named.lid == lid {
		return named
	}
	return v.at(lid)
}

// physicalGUID returns the GUID of the port through which one with a GUID is reached.
func (v *view) physicalGUID(guid mad.GUID) mad.GUID {
	if len(v.all) > len(v.ends) && v.byGUID[guid] != nil {
		return v.byGUID[guid].port.GUID
	}
	return guid
}

// AliasMember is a member of a partition that is only an alias GUID, and whose port lacks the key.
type AliasMember struct {
	Alias, Port mad.GUID
	Key         mad.PKey
}

// Error says what an operator can do.
func (m AliasMember) Error() string {
	return fmt.Sprintf("%v cannot be given the P_Key %v, since it is an alias GUID and has no table of its own: its port %v must be a member", m.Alias, m.Key, m.Port)
}
