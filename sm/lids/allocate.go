package lids

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// request is an end port that needs LIDs.
type request struct {
	guid mad.GUID
	lmc  mad.LMC
	// current is the base LID that the port has now, and inUse says that others may be sending to it.
	current mad.LID
	inUse   bool
	// urgent ports are served first when LIDs are scarce.
	// Virtual ones are served last.
	urgent, virtual bool
}

// allocate returns each port's base LID, or 0 if none is left, and the memory to keep.
// It returns memory itself if that needs no change.
func allocate(requests []request, memory Memory) ([]mad.LID, Memory) {
	a := allocation{requests: requests, lids: make([]mad.LID, len(requests))}
	for i, r := range requests {
		if r.inUse && r.current == memory[r.guid] && a.fits(i, r.current, &a.taken) {
			a.grant(i, r.current)
		} else {
			a.waiting = append(a.waiting, i)
		}
	}
	if len(a.waiting) == 0 {
		return a.lids, memory
	}
	slices.SortFunc(a.waiting, func(i, j int) int {
		return cmp.Or(compareBool(requests[j].urgent, requests[i].urgent), compareBool(requests[i].virtual, requests[j].virtual),
			cmp.Compare(requests[i].guid, requests[j].guid))
	})
	a.offer(&a.taken, func(i int) mad.LID { return requests[i].lidInUse() })
	a.offer(&a.taken, func(i int) mad.LID { return memory[requests[i].guid] })
	a.reserveAbsent(memory)
	a.offer(&a.reserved, func(i int) mad.LID { return requests[i].current })
	a.offerLowest(&a.reserved)
	a.offerLowest(&a.taken)
	return a.lids, a.remember(memory)
}

func (r *request) lidInUse() mad.LID {
	if r.inUse {
		return r.current
	}
	return 0
}

type lidSet [int(mad.MaxUnicastLID) + 1]bool

// allocation is the state of one call of allocate. It names a port by its index in requests.
type allocation struct {
	requests []request
	lids     []mad.LID
	waiting  []int
	// taken holds the LIDs that have been granted. reserved holds those and the LIDs of absent ports.
	taken, reserved lidSet
}

// fits reports whether the range at base is valid for port i, and has no LID of busy.
func (a *allocation) fits(i int, base mad.LID, busy *lidSet) bool {
	first, count := int(base), a.requests[i].lmc.Count()
	return base.IsUnicast() && first%count == 0 && !slices.Contains(busy[first:first+count], true)
}

func (a *allocation) grant(i int, base mad.LID) {
	for offset := range a.requests[i].lmc.Count() {
		a.taken[int(base)+offset], a.reserved[int(base)+offset] = true, true
	}
	a.lids[i] = base
}

// offer grants each waiting port the range that choose returns for it, if that fits.
func (a *allocation) offer(busy *lidSet, choose func(i int) mad.LID) {
	unserved := a.waiting[:0]
	for _, i := range a.waiting {
		if base := choose(i); a.fits(i, base, busy) {
			a.grant(i, base)
		} else {
			unserved = append(unserved, i)
		}
	}
	a.waiting = unserved
}

func (a *allocation) offerLowest(busy *lidSet) {
	// For each LMC, no range is free below next.
	var next [mad.MaxLMC + 1]mad.LID
	a.offer(busy, func(i int) mad.LID {
		lmc := a.requests[i].lmc
		for next[lmc] <= mad.MaxUnicastLID && !a.fits(i, next[lmc], busy) {
			next[lmc] += mad.LID(lmc.Count())
		}
		return next[lmc]
	})
}

// reserveAbsent marks only base LIDs. That is enough to keep the whole range from ports with the same LMC.
func (a *allocation) reserveAbsent(memory Memory) {
	present := make(map[mad.GUID]bool, len(a.requests))
	for _, r := range a.requests {
		present[r.guid] = true
	}
	for guid, lid := range memory {
		if !present[guid] && lid.IsUnicast() {
			a.reserved[lid] = true
		}
	}
}

func (a *allocation) remember(old Memory) Memory {
	memory := make(Memory, max(len(old), len(a.requests)))
	for guid, lid := range old {
		if lid.IsUnicast() && !a.taken[lid] {
			memory[guid] = lid
		}
	}
	for i, r := range a.requests {
		if a.lids[i] == 0 {
			delete(memory, r.guid)
		} else {
			memory[r.guid] = a.lids[i]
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
