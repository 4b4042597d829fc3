package testfabric

import (
	"math"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

// tally holds one view of a port's counters. Data is in bytes.
type tally [counters.MulticastRcvPackets + 1]uint64

// portCounters has a tally for each attribute, because each is reset by itself.
type portCounters struct{ basic, extended tally }

const bytesPerWord = 4

// Count adds n to a counter of a port: bytes, for the data counters. The fabric itself
// counts only LinkDowned, what it drops and the SymbolErrors of a bad signal,
// so that reading counters does not change them.
func (f *Fabric) Count(p *topology.Port, counter counters.Counter, n uint64) {
	f.changePort(p, func(p *port) { p.count(counter, n) })
}

func (p *port) count(counter counters.Counter, n uint64) {
	if p.counters == nil {
		p.counters = new(portCounters)
	}
	p.counters.basic.add(counter, n)
	p.counters.extended.add(counter, n)
}

func (t *tally) add(counter counters.Counter, n uint64) {
	t[counter] += min(n, math.MaxUint64-t[counter])
}

// clear zeroes the counters from first to last whose bits are set in mask.
func (t *tally) clear(mask uint32, first, last counters.Counter) {
	for c := first; c <= last; c++ {
		if mask>>(c-first)&1 != 0 {
			t[c] = 0
		}
	}
}

// clearLatest is clear for the two counters that were added to the standard last.
func (t *tally) clearLatest(mask uint32) {
	t.clear(mask, counters.XmitWait, counters.XmitWait)
	t.clear(mask>>1, counters.QP1Dropped, counters.QP1Dropped)
}

func (r *request) performance() mad.Status {
	d := &r.node.device
	switch id := r.header.AttributeID; {
	case id == mad.AttrClassPortInfo:
		info := mad.ClassPortInfo{BaseVersion: mad.BaseVersion, ClassVersion: 1, CapabilityMask: d.PerformanceCaps, RespTimeValue: 16}
		if d.ExtendedErrors {
			info.CapabilityMask2 = mad.PerfCap2ExtendedErrors
		}
		info.Append(r.blank())
		return mad.StatusOK
	case id == mad.AttrPortCounters:
		return r.basicCounters()
	case id == mad.AttrPortCountersExtended && d.PerformanceCaps&(mad.PerfCapExtended|mad.PerfCapExtendedNoIETF) != 0:
		return r.extendedCounters()
	case id == mad.AttrPortExtendedSpeedsCounters:
		return r.fecCounters()
	}
	return mad.StatusUnsupportedAttribute
}

// sumCounters adds up the tallies that view picks from the selected ports. It fails if the node has no such port.
func (r *request) sumCounters(selected mad.PortNumber, view func(*portCounters) *tally) (sum tally, ok bool) {
	ports := r.node.ports[1:]
	if selected != mad.AllPorts || r.node.device.PerformanceCaps&mad.PerfCapAllPortSelect == 0 {
		if p := r.node.port(selected); p == nil || p.isBasePort0() {
			return sum, false
		}
		ports = r.node.ports[selected:][:1]
	}
	for i := range ports {
		r.fabric.advance(&ports[i])
		if own := ports[i].counters; own != nil {
			for counter, n := range view(own) {
				sum.add(counters.Counter(counter), n)
			}
		}
	}
	return sum, true
}

// saturate returns n, or the highest value of T if that is less.
func saturate[T uint8 | uint16 | uint32](n uint64) T { return T(min(n, uint64(^T(0)))) }

func (r *request) basicCounters() mad.Status {
	var c mad.PortCounters
	_ = c.Decode(r.payload)
	t, ok := r.sumCounters(c.PortSelect, func(own *portCounters) *tally {
		if r.set {
			own.basic.clear(uint32(c.CounterSelect), counters.SymbolErrors, counters.VL15Dropped)
			own.basic.clear(uint32(c.CounterSelect>>12), counters.XmitBytes, counters.RcvPackets)
			own.basic.clearLatest(uint32(c.CounterSelect2))
		}
		return &own.basic
	})
	if !ok {
		return mad.StatusInvalidValue
	}
	c = mad.PortCounters{
		PortSelect: c.PortSelect, CounterSelect: c.CounterSelect, CounterSelect2: c.CounterSelect2,
		SymbolErrors:             saturate[uint16](t[counters.SymbolErrors]),
		LinkErrorRecoveries:      saturate[uint8](t[counters.LinkErrorRecoveries]),
		LinkDowned:               saturate[uint8](t[counters.LinkDowned]),
		RcvErrors:                saturate[uint16](t[counters.RcvErrors]),
		RcvRemotePhysicalErrors:  saturate[uint16](t[counters.RcvRemotePhysicalErrors]),
		RcvSwitchRelayErrors:     saturate[uint16](t[counters.RcvSwitchRelayErrors]),
		XmitDiscards:             saturate[uint16](t[counters.XmitDiscards]),
		XmitConstraintErrors:     saturate[uint8](t[counters.XmitConstraintErrors]),
		RcvConstraintErrors:      saturate[uint8](t[counters.RcvConstraintErrors]),
		LocalLinkIntegrityErrors: uint8(min(t[counters.LocalLinkIntegrityErrors], 15)),
		ExcessiveBufferOverruns:  uint8(min(t[counters.ExcessiveBufferOverruns], 15)),
		VL15Dropped:              saturate[uint16](t[counters.VL15Dropped]),
		XmitData:                 saturate[uint32](t[counters.XmitBytes] / bytesPerWord),
		RcvData:                  saturate[uint32](t[counters.RcvBytes] / bytesPerWord),
		XmitPackets:              saturate[uint32](t[counters.XmitPackets]),
		RcvPackets:               saturate[uint32](t[counters.RcvPackets]),
	}
	if r.node.device.PerformanceCaps&mad.PerfCapXmitWait != 0 {
		c.XmitWait = saturate[uint32](t[counters.XmitWait])
	}
	if r.node.device.PerformanceCaps&mad.PerfCapQP1Dropped != 0 {
		c.QP1Dropped = saturate[uint16](t[counters.QP1Dropped])
	}
	c.Append(r.blank())
	return mad.StatusOK
}

func (r *request) extendedCounters() mad.Status {
	var c mad.PortCountersExtended
	_ = c.Decode(r.payload)
	t, ok := r.sumCounters(c.PortSelect, func(own *portCounters) *tally {
		if r.set {
			own.extended.clear(uint32(c.CounterSelect), counters.XmitBytes, counters.MulticastRcvPackets)
			own.extended.clear(c.CounterSelect2, counters.SymbolErrors, counters.VL15Dropped)
			own.extended.clearLatest(c.CounterSelect2 >> 12)
		}
		return &own.extended
	})
	if !ok {
		return mad.StatusInvalidValue
	}
	if !r.node.device.ExtendedErrors {
		clear(t[:counters.XmitBytes])
	}
	if r.node.device.PerformanceCaps&mad.PerfCapExtended == 0 {
		clear(t[counters.UnicastXmitPackets:])
	}
	c = mad.PortCountersExtended{
		PortSelect: c.PortSelect, CounterSelect: c.CounterSelect, CounterSelect2: c.CounterSelect2,
		XmitData: t[counters.XmitBytes] / bytesPerWord, RcvData: t[counters.RcvBytes] / bytesPerWord,
		XmitPackets: t[counters.XmitPackets], RcvPackets: t[counters.RcvPackets],
		UnicastXmitPackets: t[counters.UnicastXmitPackets], UnicastRcvPackets: t[counters.UnicastRcvPackets],
		MulticastXmitPackets: t[counters.MulticastXmitPackets], MulticastRcvPackets: t[counters.MulticastRcvPackets],
		SymbolErrors: t[counters.SymbolErrors], LinkErrorRecoveries: t[counters.LinkErrorRecoveries],
		LinkDowned: t[counters.LinkDowned], RcvErrors: t[counters.RcvErrors],
		RcvRemotePhysicalErrors: t[counters.RcvRemotePhysicalErrors], RcvSwitchRelayErrors: t[counters.RcvSwitchRelayErrors],
		XmitDiscards: t[counters.XmitDiscards], XmitConstraintErrors: t[counters.XmitConstraintErrors],
		RcvConstraintErrors: t[counters.RcvConstraintErrors], LocalLinkIntegrityErrors: t[counters.LocalLinkIntegrityErrors],
		ExcessiveBufferOverruns: t[counters.ExcessiveBufferOverruns], VL15Dropped: t[counters.VL15Dropped],
		XmitWait: t[counters.XmitWait], QP1Dropped: t[counters.QP1Dropped],
	}
	c.Append(r.blank())
	return mad.StatusOK
}
