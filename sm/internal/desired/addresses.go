package desired

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/topology"
)

// Addressing holds the choices that all addresses of a subnet share.
type Addressing struct {
	// Prefix is 0 if the operator has left it open.
	Prefix mad.SubnetPrefix
	LMC    mad.LMC
	// LMCGiven is set if the operator has chosen LMC.
	LMCGiven, SwitchLMC bool
}

// InUse returns the prefix and the LMC of most of the ports in use. It leaves open what none of them shows.
func InUse(ends []*topology.Port, local *topology.Port) Addressing {
	lmcs := map[mad.LMC]int{}
	for _, end := range ends {
		if end.Node.IsSwitch() || !end.LID().IsUnicast() || !ports.InUse(end) {
			continue
		}
		lmcs[end.Info.LMC] += 2
		if end == local {
			lmcs[end.Info.LMC]++ // it settles a tie
		}
	}
	return Addressing{Prefix: ports.PrefixInUse(slices.Values(ends)), LMC: ports.Commonest(lmcs), LMCGiven: len(lmcs) > 0}
}

// Or fills in what the operator has left open from a running fabric, and else from the defaults.
// Its notes tell where that keeps something unusual, and where a choice changes the running fabric.
func (a Addressing) Or(running Addressing) (chosen Addressing, notes []string) {
	switch {
	case a.Prefix == 0 && running.Prefix != 0 && running.Prefix != mad.DefaultSubnetPrefix:
		notes = append(notes, fmt.Sprintf("keeping the running fabric's subnet prefix %v", running.Prefix))
	case a.Prefix != 0 && running.Prefix != 0 && a.Prefix != running.Prefix:
		notes = append(notes, fmt.Sprintf("the subnet prefix changes from %v to %v, and with it every host's GID", running.Prefix, a.Prefix))
	}
	switch {
	case !a.LMCGiven && running.LMC != 0:
		notes = append(notes, fmt.Sprintf("keeping the running fabric's LMC %d", running.LMC))
		a.LMC = running.LMC
	case a.LMCGiven && running.LMCGiven && a.LMC != running.LMC:
		notes = append(notes, fmt.Sprintf("the LMC changes from %d to %d under running hosts", running.LMC, a.LMC))
	}
	a.Prefix = cmp.Or(a.Prefix, running.Prefix, mad.DefaultSubnetPrefix)
	return a, notes
}

// Addresses gives each end port its LIDs.
type Addresses struct {
	*lids.Plan
	Prefix mad.SubnetPrefix
	// Master is the LID of the manager's own port.
	Master mad.LID
	// Unserved holds the GUIDs of the end ports for which no LID was left.
	Unserved []mad.GUID
}

// Assign chooses the addresses of the end ports that are present. See [lids.Assign]. previous may be nil.
func Assign(fabric *topology.Fabric, present func(*topology.Port) bool, memory lids.Memory, addressing Addressing, previous *Addresses) *Addresses {
	options := lids.Options{LMC: addressing.LMC, SwitchLMC: addressing.SwitchLMC, Memory: memory, Present: present}
	if previous != nil {
		options.Previous = previous.Plan
	}
	plan := lids.Assign(fabric, options)
	master, _ := plan.LID(fabric.Local)
	addresses := &Addresses{Plan: plan, Prefix: addressing.Prefix, Master: master}
	for end := range fabric.EndPorts() {
		if lid, considered := plan.LID(end); considered && lid == 0 {
			addresses.Unserved = append(addresses.Unserved, end.GUID)
		}
	}
	return addresses
}

// Holds reports whether an end port has its LID and knows its master. Nil Addresses are held by none.
func (a *Addresses) Holds(end *topology.Port) bool {
	if a == nil || end.Info.MasterSMLID != a.Master {
		return false
	}
	lid, _ := a.LID(end)
	return lid != 0 && end.Info.LID == lid
}

// Same reports whether other gives all ports the same addresses.
func (a *Addresses) Same(other *Addresses) bool {
	return other != nil && a.Prefix == other.Prefix && a.Equal(other.Plan)
}
