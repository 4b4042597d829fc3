// Package lids decides which LID each end port gets.
package lids

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Port is an end port that needs LIDs.
type Port struct {
	GUID mad.GUID
	LMC  mad.LMC
	// Current is the base LID that the port has now.
	Current mad.LID
	// InUse says that others may be talking to Current.
	InUse bool
	// Urgent ports are served first when LIDs are scarce.
	Urgent bool
}

// Memory holds the base LID that each port had last, present or not.
type Memory map[mad.GUID]mad.LID

// Assign returns each port's base LID, or 0 if none is left, and the memory to keep.
// It returns memory itself if that needs no change. The order of ports does not matter.
//
// It changes as little as it can. A port in use keeps its LID, and of two that clash,
// the one that memory names. Then ports get back what they had. The LIDs of absent
// ports are given away last.
func Assign(ports []Port, memory Memory) ([]mad.LID, Memory) {
	a := assignment{ports: ports, lids: make([]mad.LID, len(ports))}
	for i, port := range ports {
		if port.InUse && port.Current == memory[port.GUID] && a.take(i, port.Current, &a.taken) {
			continue
		}
		a.waiting = append(a.waiting, i)
	}
	if len(a.waiting) == 0 {
		return a.lids, memory
	}
	slices.SortFunc(a.waiting, func(i, j int) int {
		return cmp.Or(compareBool(ports[j].Urgent, ports[i].Urgent), cmp.Compare(ports[i].GUID, ports[j].GUID))
	})
	a.serve(func(i int) bool { return ports[i].InUse && a.take(i, ports[i].Current, &a.taken) })
	a.serve(func(i int) bool { return a.take(i, memory[ports[i].GUID], &a.taken) })
	a.reserveAbsent(memory)
	a.serve(func(i int) bool { return a.take(i, ports[i].Current, &a.spoken) })
	a.serveLowest(&a.spoken)
	a.serveLowest(&a.taken)
	return a.lids, a.remember(memory)
}

type lidSet [int(mad.MaxUnicastLID) + 1]bool

type assignment struct {
	ports   []Port
	lids    []mad.LID
	waiting []int
	taken   lidSet // by a present port
	spoken  lidSet // taken, or kept for an absent port
}

// take gives port i the range at base, unless that is invalid or meets a LID of busy.
func (a *assignment) take(i int, base mad.LID, busy *lidSet) bool {
	first, count := int(base), a.ports[i].LMC.Count()
	if !base.IsUnicast() || first%count != 0 || slices.Contains(busy[first:first+count], true) {
		return false
	}
	for lid := first; lid < first+count; lid++ {
		a.taken[lid], a.spoken[lid] = true, true
	}
	a.lids[i] = base
	return true
}

func (a *assignment) serve(try func(i int) bool) { a.waiting = slices.DeleteFunc(a.waiting, try) }

func (a *assignment) serveLowest(busy *lidSet) {
	var next [mad.MaxLMC + 1]int // for each size of range, below which none is free
	a.serve(func(i int) bool {
		lmc := a.ports[i].LMC & mad.MaxLMC
		for ; next[lmc] <= int(mad.MaxUnicastLID); next[lmc] += lmc.Count() {
			if a.take(i, mad.LID(next[lmc]), busy) {
				return true
			}
		}
		return false
	})
}

// reserveAbsent marks only base LIDs. That blocks the whole range to ports of the same LMC.
func (a *assignment) reserveAbsent(memory Memory) {
	present := make(map[mad.GUID]bool, len(a.ports))
	for _, port := range a.ports {
		present[port.GUID] = true
	}
	for guid, lid := range memory {
		if !present[guid] && lid.IsUnicast() {
			a.spoken[lid] = true
		}
	}
}

func (a *assignment) remember(old Memory) Memory {
	memory := make(Memory, max(len(old), len(a.ports)))
	for guid, lid := range old {
		if lid.IsUnicast() && !a.taken[lid] {
			memory[guid] = lid
		}
	}
	for i, port := range a.ports {
		if memory[port.GUID] = a.lids[i]; a.lids[i] == 0 {
			delete(memory, port.GUID)
		}
	}
	if maps.Equal(memory, old) {
		return old
	}
	return memory
}

func compareBool(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}
