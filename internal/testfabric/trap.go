package testfabric

import (
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// TrapInterval is how often a device repeats a trap until it is repressed.
const TrapInterval = time.Second

// trapTag tops the transaction ID of a device's traps. No attachment has it.
const trapTag = 0

// trap is one that awaits its TrapRepress. A port has at most one of each number.
type trap struct {
	notice mad.Notice
	id     uint64
	timer  *time.Timer
}

// Trap has the node of p raise a trap, as it does by itself for traps 128, 144 and 256.
// It fills in the issuer's LID.
func (f *Fabric) Trap(p *topology.Port, notice mad.Notice) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.raise(f.port(p).end(), notice)
}

// PendingTraps returns how many traps have not been repressed.
func (f *Fabric) PendingTraps() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	pending := 0
	for p := range f.endPorts() {
		pending += len(p.traps)
	}
	return pending
}

func (f *Fabric) raise(p *port, notice mad.Notice) {
	if p.info.MasterSMLID == 0 || !p.info.CapabilityMask.Has(mad.CapTrap) || p.node.off || f.faults.LoseTraps || f.closed {
		return
	}
	p.dropTraps(func(t *trap) bool { return t.notice.Trap == notice.Trap })
	f.sequence++
	t := &trap{notice: notice, id: f.sequence}
	p.traps = append(p.traps, t)
	t.timer = time.AfterFunc(TrapInterval, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if slices.Contains(p.traps, t) {
			t.timer.Reset(TrapInterval)
			f.sendTrap(p, t)
		}
	})
	f.sendTrap(p, t)
}

func (f *Fabric) sendTrap(from *port, t *trap) {
	if f.faults.LoseTraps {
		return
	}
	packet := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodTrap, mad.AttrNotice, 0)}
	packet.TransactionID, t.notice.IssuerLID = t.id, from.info.LID
	t.notice.Append(packet.Data[:0])
	p := f.newFlight(packet.Append(nil))
	p.from, p.slid, p.dlid, p.sl = from, from.info.LID, from.info.MasterSMLID, from.info.MasterSMSL
	f.depart(p, mad.QP0)
}

// repress checks the M_Key as for a Set, as the agents in Linux's drivers do.
func (f *Fabric) repress(p *flight) {
	end := p.to.end()
	if !end.takesMKey(p.mKey()) {
		f.violateMKey(p)
		return
	}
	end.dropTraps(func(t *trap) bool { return t.id == p.header.TransactionID })
}

func (p *port) dropTraps(drop func(*trap) bool) {
	p.traps = slices.DeleteFunc(p.traps, func(t *trap) bool {
		if !drop(t) {
			return false
		}
		t.timer.Stop()
		return true
	})
}

func (p *port) forgetTraps() { p.dropTraps(func(*trap) bool { return true }) }

func (f *Fabric) setCapabilities(p *port, mask mad.Capabilities) {
	changed := mask != p.info.CapabilityMask
	p.info.CapabilityMask = mask
	if changed && mask.Has(mad.CapCapabilityMaskNotice) {
		f.raiseLocalChanges(p, mad.LocalChanges{})
	}
}

func (f *Fabric) raiseLocalChanges(p *port, changes mad.LocalChanges) {
	changes.LID, changes.CapabilityMask, changes.CapabilityMask2 = p.info.LID, p.info.CapabilityMask, p.info.CapabilityMask2
	f.raise(p, mad.NewLocalChangesNotice(p.node.info.NodeType, changes))
}

// violateMKey counts a packet with a wrong M_Key, starts the lease and raises the trap.
func (f *Fabric) violateMKey(p *flight) {
	end := p.to.end()
	saturatingIncrement(&end.info.MKeyViolations)
	if end.leaseEnd.IsZero() && end.info.MKeyLeasePeriod != 0 {
		end.leaseEnd = time.Now().Add(time.Duration(end.info.MKeyLeasePeriod) * time.Second)
	}
	var request mad.DirectedSMP
	_ = request.Decode(mad.Pad(p.data))
	f.raise(end, mad.NewBadMKeyNotice(end.node.info.NodeType, p.slid, &request))
}
