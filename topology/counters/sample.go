package counters

import (
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Sample holds the counters of one port at one time. Each comes from the
// widest attribute that the device has for it.
type Sample struct {
	Port *topology.Port
	// Time is when the port answered.
	Time time.Time
	// Err tells why the port could not be read. The sample then has no counters, rather than zeros.
	Err error

	raw       [counterCount]uint64 // in the device's units
	has, wide set
}

// Value returns a counter, and whether the port has it.
func (s *Sample) Value(c Counter) (uint64, bool) {
	if !s.has.has(c) {
		return 0, false
	}
	return scale(c, s.raw[c]), true
}

// All yields the counters that the port has, zeros included.
func (s *Sample) All() iter.Seq2[Counter, uint64] {
	return func(yield func(Counter, uint64) bool) {
		for c := range All() {
			if value, ok := s.Value(c); ok && !yield(c, value) {
				return
			}
		}
	}
}

// Traffic returns how much the port has sent and received.
func (s *Sample) Traffic() (sent, received Bytes) {
	return Bytes(scale(XmitBytes, s.raw[XmitBytes])), Bytes(scale(RcvBytes, s.raw[RcvBytes]))
}

// Saturated reports whether a counter has reached its highest value. It stays there,
// and counts nothing, until [Client.Reset]. 32 bits of data last 0.7 s on an HDR link.
func (s *Sample) Saturated(c Counter) bool {
	if s.wide.has(c) {
		return s.raw[c] == math.MaxUint64
	}
	return s.has.has(c) && s.raw[c] == 1<<facts[c].basicBits-1
}

// MarshalJSON writes the port, and either its counters by name or the error.
func (s Sample) MarshalJSON() ([]byte, error) {
	out := struct {
		Port      *topology.Port     `json:"port"`
		Time      time.Time          `json:"time,omitzero"`
		Error     string             `json:"error,omitempty"`
		Counters  map[Counter]uint64 `json:"counters,omitempty"`
		Saturated []Counter          `json:"saturated,omitempty"`
	}{Port: s.Port, Time: s.Time, Counters: map[Counter]uint64{}}
	if s.Err != nil {
		out.Error = s.Err.Error()
	}
	for c, value := range s.All() {
		out.Counters[c] = value
		if s.Saturated(c) {
			out.Saturated = append(out.Saturated, c)
		}
	}
	return json.Marshal(out)
}

// scale turns a device's count into the counter's unit.
func scale(c Counter, raw uint64) uint64 {
	const wordSize = 4
	switch {
	case c != XmitBytes && c != RcvBytes:
		return raw
	case raw > math.MaxUint64/wordSize:
		return math.MaxUint64
	}
	return raw * wordSize
}

// sources tells which counters an agent has in each attribute.
type sources struct{ basic, extended set }

func sourcesOf(info *mad.ClassPortInfo) sources {
	s := sources{basic: span(SymbolErrors, VL15Dropped) | span(XmitBytes, RcvPackets)}
	if info.CapabilityMask&mad.PerfCapQP1Dropped != 0 {
		s.basic |= 1 << QP1Dropped
	}
	if info.CapabilityMask&mad.PerfCapXmitWait != 0 {
		s.basic |= 1 << XmitWait
	}
	switch {
	case info.CapabilityMask&mad.PerfCapExtended != 0:
		s.extended = span(XmitBytes, MulticastRcvPackets)
	case info.CapabilityMask&mad.PerfCapExtendedNoIETF != 0:
		s.extended = span(XmitBytes, RcvPackets)
	}
	if s.extended != 0 && info.CapabilityMask2&mad.PerfCap2ExtendedErrors != 0 {
		s.extended |= s.basic
	}
	s.basic &^= s.extended
	return s
}

func (s *Sample) fill(from sources, b *mad.PortCounters, x *mad.PortCountersExtended) {
	basic := [counterCount]uint32{
		SymbolErrors: uint32(b.SymbolErrors), LinkErrorRecoveries: uint32(b.LinkErrorRecoveries),
		LinkDowned: uint32(b.LinkDowned), RcvErrors: uint32(b.RcvErrors),
		RcvRemotePhysicalErrors: uint32(b.RcvRemotePhysicalErrors), RcvSwitchRelayErrors: uint32(b.RcvSwitchRelayErrors),
		XmitDiscards: uint32(b.XmitDiscards), XmitConstraintErrors: uint32(b.XmitConstraintErrors),
		RcvConstraintErrors: uint32(b.RcvConstraintErrors), LocalLinkIntegrityErrors: uint32(b.LocalLinkIntegrityErrors),
		ExcessiveBufferOverruns: uint32(b.ExcessiveBufferOverruns), VL15Dropped: uint32(b.VL15Dropped),
		QP1Dropped: uint32(b.QP1Dropped), XmitWait: b.XmitWait,
		XmitBytes: b.XmitData, RcvBytes: b.RcvData, XmitPackets: b.XmitPackets, RcvPackets: b.RcvPackets,
	}
	extended := [counterCount]uint64{
		x.SymbolErrors, x.LinkErrorRecoveries, x.LinkDowned, x.RcvErrors, x.RcvRemotePhysicalErrors, x.RcvSwitchRelayErrors,
		x.XmitDiscards, x.XmitConstraintErrors, x.RcvConstraintErrors, x.LocalLinkIntegrityErrors, x.ExcessiveBufferOverruns,
		x.VL15Dropped, x.QP1Dropped, x.XmitWait, x.XmitData, x.RcvData, x.XmitPackets, x.RcvPackets,
		x.UnicastXmitPackets, x.UnicastRcvPackets, x.MulticastXmitPackets, x.MulticastRcvPackets,
	}
	s.has, s.wide = from.basic|from.extended, from.extended
	for c := range Counter(counterCount) {
		if from.extended.has(c) {
			s.raw[c] = extended[c]
		} else if from.basic.has(c) {
			s.raw[c] = uint64(basic[c])
		}
	}
}

// String gives the port, its traffic and the error counters that are not zero, or the error. It is safe to print.
func (s Sample) String() string {
	if s.Err != nil {
		return fmt.Sprintf("%v: %v", s.Port, s.Err)
	}
	sent, received := s.Traffic()
	text := fmt.Appendf(nil, "%v: sent %v, received %v", s.Port, sent, received)
	for c, value := range s.All() {
		if s.Saturated(c) {
			text = fmt.Appendf(text, ", %v %d (%v)", c, value, Saturated)
		} else if value > 0 && c <= XmitWait {
			text = fmt.Appendf(text, ", %v %d", c, value)
		}
	}
	return string(text)
}
