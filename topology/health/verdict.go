package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/topology"
)

// State is how well a link is. A greater State is a worse one.
type State uint8

// The states.
const (
	Healthy State = iota
	// Unknown means that an end could not be read, and that nothing is known to be wrong.
	Unknown
	// Degraded means that the link needs a look, and can stay in use.
	Degraded
	// Failing means that the link loses data again and again, or soon will. It should be taken out of use.
	Failing
)

// String names the state in lower case.
func (s State) String() string {
	if s > Failing {
		return fmt.Sprintf("State(%d)", uint8(s))
	}
	return [...]string{"healthy", "unknown", "degraded", "failing"}[s]
}

// MarshalText writes what String gives.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Symptom names one thing that can be wrong with a link. The names are stable, for scripts and alerts.
type Symptom string

// The symptoms.
const (
	// SymbolErrors, EffectiveErrors and RawErrors mean that a rate is above its limit.
	SymbolErrors    Symptom = "symbol-errors"
	EffectiveErrors Symptom = "effective-errors"
	RawErrors       Symptom = "raw-errors"
	// NearLimit means that the raw rate stays above a tenth of its limit.
	NearLimit Symptom = "near-limit"
	// RisingErrors means that the raw rate has steadily risen tenfold or more, or threefold if it is near its limit.
	RisingErrors Symptom = "rising-errors"
	Flapping     Symptom = "flapping"
	// LinkDown means that the link has gone down since the fabric was discovered, and stays down.
	LinkDown Symptom = "link-down"
	// BelowAbility means that the link is narrower or slower than both ends have enabled.
	BelowAbility Symptom = "below-ability"
	// LowLight and HotModule mean that a module is past its own alarm threshold.
	LowLight  Symptom = "low-light"
	HotModule Symptom = "hot-module"
	// StoppedCounter means that an error counter has reached its highest value, and hides further errors.
	StoppedCounter Symptom = "stopped-counter"
	Unread         Symptom = "unread"
)

// Evidence is one reason for a verdict.
type Evidence struct {
	Symptom Symptom `json:"symptom"`
	// State is what this evidence alone makes of the link.
	State State `json:"state"`
	// Port is the end that saw it.
	Port *topology.Port `json:"port"`
	// Text gives the figures. It is safe to print.
	Text string `json:"text"`
	// Extrapolated is when the raw rate would pass its limit if it went on rising as it has. It is no
	// forecast: a cable can also fail at once, or stop getting worse. Only [RisingErrors] has it.
	Extrapolated time.Time `json:"extrapolated_limit_time,omitzero"`
	// Widespread is set if so many links have the symptom that their cables are unlikely to be the cause.
	// It then makes no link [Failing].
	Widespread bool `json:"widespread,omitempty"`
}

// End is one end of a link.
type End struct {
	Port *topology.Port `json:"port"`
	// Serial is that of the cable or transceiver in the port, or "" if it is unknown.
	Serial string `json:"serial,omitempty"`
	// The rates are those at which this end received between its last two samples, or else
	// since its counters were cleared. Each is nil if it is unknown.
	Raw       *BER `json:"raw_rate,omitempty"`
	Effective *BER `json:"effective_rate,omitempty"`
	Symbol    *BER `json:"symbol_rate,omitempty"`
}

// String gives the port and the serial. It is safe to print.
func (e End) String() string {
	if e.Serial == "" {
		return e.Port.String()
	}
	return fmt.Sprintf("%v (serial %q)", e.Port, e.Serial)
}

// Verdict says how well one link is, and why.
type Verdict struct {
	// State is the worst of the evidence.
	State State  `json:"state"`
	Ends  [2]End `json:"ends"`
	// Evidence is empty for a healthy link. The worst comes first.
	Evidence []Evidence `json:"evidence,omitempty"`
}

// Has reports whether there is evidence of a symptom.
func (v Verdict) Has(symptom Symptom) bool {
	return slices.ContainsFunc(v.Evidence, func(e Evidence) bool { return e.Symptom == symptom })
}

// String gives a line with the state and both ends, and a line for each piece of evidence. It is safe to print.
func (v Verdict) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%v: %v to %v", v.State, v.Ends[0], v.Ends[1])
	for _, e := range v.Evidence {
		fmt.Fprintf(&text, "\n    at %q port %d: %s", e.Port.Node.Description, e.Port.Number, e.Text)
	}
	return text.String()
}

func newEvidence(symptom Symptom, state State, port *topology.Port, format string, args ...any) Evidence {
	return Evidence{Symptom: symptom, State: state, Port: port, Text: textfile.Printable(fmt.Sprintf(format, args...))}
}

// conclude puts the evidence in order, and derives the state from it.
func (v *Verdict) conclude() {
	slices.SortStableFunc(v.Evidence, func(a, b Evidence) int { return cmp.Compare(b.State, a.State) })
	if len(v.Evidence) > 0 {
		v.State = v.Evidence[0].State
	}
}

// worstFirst orders links by their state, then by how much data they lose, and then by their raw rate.
func worstFirst(a, b Verdict) int {
	highest := func(x, y *BER) (rate BER) {
		for _, r := range [...]*BER{x, y} {
			if r != nil {
				rate = max(rate, *r)
			}
		}
		return rate
	}
	return cmp.Or(cmp.Compare(b.State, a.State),
		cmp.Compare(highest(b.Ends[0].Symbol, b.Ends[1].Symbol), highest(a.Ends[0].Symbol, a.Ends[1].Symbol)),
		cmp.Compare(highest(b.Ends[0].Raw, b.Ends[1].Raw), highest(a.Ends[0].Raw, a.Ends[1].Raw)))
}
