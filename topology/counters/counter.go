package counters

import (
	"fmt"
	"iter"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
)

// Counter names one of a port's counters.
type Counter uint8

// The counters. Those up to QP1Dropped count errors.
const (
	SymbolErrors Counter = iota
	LinkErrorRecoveries
	LinkDowned
	RcvErrors
	RcvRemotePhysicalErrors
	RcvSwitchRelayErrors
	XmitDiscards
	XmitConstraintErrors
	RcvConstraintErrors
	LocalLinkIntegrityErrors
	ExcessiveBufferOverruns
	VL15Dropped
	QP1Dropped
	// XmitWait counts the ticks in which the port had data to send and sent none: congestion.
	// The length of a tick depends on the device.
	XmitWait
	XmitBytes
	RcvBytes
	XmitPackets
	RcvPackets
	UnicastXmitPackets
	UnicastRcvPackets
	MulticastXmitPackets
	MulticastRcvPackets

	counterCount = iota
)

// facts holds each counter's name, perfquery's name for it, and its width in PortCounters.
var facts = [counterCount]struct {
	name, standard string
	basicBits      int
}{
	SymbolErrors:             {"symbol_errors", "SymbolErrorCounter", 16},
	LinkErrorRecoveries:      {"link_error_recoveries", "LinkErrorRecoveryCounter", 8},
	LinkDowned:               {"link_downed", "LinkDownedCounter", 8},
	RcvErrors:                {"rcv_errors", "PortRcvErrors", 16},
	RcvRemotePhysicalErrors:  {"rcv_remote_physical_errors", "PortRcvRemotePhysicalErrors", 16},
	RcvSwitchRelayErrors:     {"rcv_switch_relay_errors", "PortRcvSwitchRelayErrors", 16},
	XmitDiscards:             {"xmit_discards", "PortXmitDiscards", 16},
	XmitConstraintErrors:     {"xmit_constraint_errors", "PortXmitConstraintErrors", 8},
	RcvConstraintErrors:      {"rcv_constraint_errors", "PortRcvConstraintErrors", 8},
	LocalLinkIntegrityErrors: {"local_link_integrity_errors", "LocalLinkIntegrityErrors", 4},
	ExcessiveBufferOverruns:  {"excessive_buffer_overruns", "ExcessiveBufferOverrunErrors", 4},
	VL15Dropped:              {"vl15_dropped", "VL15Dropped", 16},
	QP1Dropped:               {"qp1_dropped", "QP1Dropped", 16},
	XmitWait:                 {"xmit_wait_ticks", "PortXmitWait", 32},
	XmitBytes:                {"xmit_bytes", "PortXmitData", 32},
	RcvBytes:                 {"rcv_bytes", "PortRcvData", 32},
	XmitPackets:              {"xmit_packets", "PortXmitPkts", 32},
	RcvPackets:               {"rcv_packets", "PortRcvPkts", 32},
	UnicastXmitPackets:       {"unicast_xmit_packets", "PortUnicastXmitPkts", 0},
	UnicastRcvPackets:        {"unicast_rcv_packets", "PortUnicastRcvPkts", 0},
	MulticastXmitPackets:     {"multicast_xmit_packets", "PortMulticastXmitPkts", 0},
	MulticastRcvPackets:      {"multicast_rcv_packets", "PortMulticastRcvPkts", 0},
}

// All yields every counter.
func All() iter.Seq[Counter] {
	return func(yield func(Counter) bool) {
		for c := Counter(0); c < counterCount && yield(c); c++ {
		}
	}
}

// ParseCounter reads what [Counter.String] gives, or perfquery's name for a counter.
func ParseCounter(s string) (Counter, error) {
	var names []string
	for c := range All() {
		if strings.EqualFold(s, facts[c].name) || strings.EqualFold(s, facts[c].standard) {
			return c, nil
		}
		names = append(names, facts[c].name)
	}
	return 0, fmt.Errorf("unknown counter %s%s", textfile.Quote(s), textfile.Suggest(s, names...))
}

// String gives a name that suits a metric and includes any unit, such as "xmit_bytes".
func (c Counter) String() string {
	if c >= counterCount {
		return fmt.Sprintf("Counter(%d)", uint8(c))
	}
	return facts[c].name
}

// MarshalText writes what String gives.
func (c Counter) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads what [ParseCounter] reads.
func (c *Counter) UnmarshalText(text []byte) error {
	parsed, err := ParseCounter(string(text))
	if err == nil {
		*c = parsed
	}
	return err
}

// IsError reports whether c counts errors or dropped packets, and not traffic.
func (c Counter) IsError() bool { return c <= QP1Dropped }

// set holds counters, a bit each.
type set uint32

// span returns the counters from first to last.
func span(first, last Counter) set { return 2<<last - 1<<first }

func (s set) has(c Counter) bool { return s>>c&1 != 0 }

// Bytes is an amount of data.
type Bytes uint64

// String gives three digits and a decimal unit, such as "1.25 GB".
func (b Bytes) String() string { return decimalUnits(float64(b), "B") }

// BytesPerSecond is a rate of data.
type BytesPerSecond float64

// Gbps returns the rate in gigabits a second, the unit of link speeds.
func (r BytesPerSecond) Gbps() float64 { return float64(r) * 8 / 1e9 }

// String gives three digits and a decimal unit, such as "12.5 GB/s".
func (r BytesPerSecond) String() string { return decimalUnits(float64(r), "B/s") }

func decimalUnits(value float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T", "P", "E"}
	for value >= 999.5 && len(prefixes) > 1 {
		value, prefixes = value/1000, prefixes[1:]
	}
	return fmt.Sprintf("%.3g %s%s", value, prefixes[0], unit)
}
