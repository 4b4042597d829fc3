package counters

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/topology"
)

// Quality tells how far an increase can be trusted.
type Quality uint8

// The qualities. With Reset and Saturated, the true increase is at least the one given.
const (
	// Unknown means that a sample lacks the counter.
	Unknown Quality = iota
	Exact
	// Reset means that the counter went down, so the increase is what it has counted since.
	Reset
	// Saturated means that the counter has stopped at its highest value.
	Saturated
)

// String names the quality in lower case.
func (q Quality) String() string {
	if q > Saturated {
		return fmt.Sprintf("Quality(%d)", uint8(q))
	}
	return [...]string{"unknown", "exact", "reset", "saturated"}[q]
}

// MarshalText writes what String gives.
func (q Quality) MarshalText() ([]byte, error) { return []byte(q.String()), nil }

// Change is what one port counted between two samples.
type Change struct {
	// Before is nil for a port that the earlier scan did not have.
	Before, After *Sample
}

// Since returns a Change for each sample of s. The scans may be of two discoveries of the fabric.
func (s *Scan) Since(before *Scan) []Change {
	changes := make([]Change, len(s.Samples))
	for i := range s.Samples {
		after := &s.Samples[i]
		changes[i] = Change{Before: before.Sample(after.Port), After: after}
	}
	return changes
}

// Port returns the port, as the later scan knows it.
func (c Change) Port() *topology.Port { return c.After.Port }

// Interval returns the time between the port's two answers, or 0 if one is missing.
func (c Change) Interval() time.Duration {
	if c.Err() != nil {
		return 0
	}
	return c.After.Time.Sub(c.Before.Time)
}

// Increase returns how much a counter rose.
func (c Change) Increase(counter Counter) (uint64, Quality) {
	before, after := c.Before, c.After
	if before == nil || !(before.has & after.has).has(counter) || (before.wide ^ after.wide).has(counter) {
		return 0, Unknown
	}
	increase, quality := after.raw[counter]-before.raw[counter], Exact
	if after.raw[counter] < before.raw[counter] {
		increase, quality = after.raw[counter], Reset
	} else if after.Saturated(counter) {
		quality = Saturated
	}
	return scale(counter, increase), quality
}

// Rate returns a counter's increase for each second. It reports false unless that is [Exact].
func (c Change) Rate(counter Counter) (float64, bool) {
	increase, quality := c.Increase(counter)
	if quality != Exact || c.Interval() <= 0 {
		return 0, false
	}
	return float64(increase) / c.Interval().Seconds(), true
}

// Throughput returns the rates at which the port sent and received. It reports false unless both are [Exact].
func (c Change) Throughput() (sent, received BytesPerSecond, ok bool) {
	out, outOK := c.Rate(XmitBytes)
	in, inOK := c.Rate(RcvBytes)
	if !outOK || !inOK {
		return 0, 0, false
	}
	return BytesPerSecond(out), BytesPerSecond(in), true
}

// Err tells why one of the two samples is missing, or is nil.
func (c Change) Err() error {
	if c.Before == nil {
		return cmp.Or(c.After.Err, errNewPort)
	}
	return cmp.Or(c.After.Err, c.Before.Err)
}

var errNewPort = errors.New("the earlier scan did not have the port")

// String gives the port, its throughput, the errors that rose and the counters that are
// not exact, or the error. It is safe to print.
func (c Change) String() string {
	if err := c.Err(); err != nil {
		return fmt.Sprintf("%v: %v", c.Port(), err)
	}
	text := fmt.Appendf(nil, "%v: throughput unknown", c.Port())
	if sent, received, ok := c.Throughput(); ok {
		text = fmt.Appendf(nil, "%v: sending %v, receiving %v", c.Port(), sent, received)
	}
	for counter := range All() {
		if increase, quality := c.Increase(counter); quality > Exact {
			text = fmt.Appendf(text, ", %v +%d or more (%v)", counter, increase, quality)
		} else if increase > 0 && counter <= XmitWait {
			text = fmt.Appendf(text, ", %v +%d", counter, increase)
		}
	}
	return string(text)
}

// MarshalJSON writes the port, and either the error or the "seconds" between the samples,
// the "increases" by name, and the quality of those that are "inexact".
func (c Change) MarshalJSON() ([]byte, error) {
	out := struct {
		Port      *topology.Port      `json:"port"`
		Error     string              `json:"error,omitempty"`
		Seconds   float64             `json:"seconds,omitzero"`
		Increases map[Counter]uint64  `json:"increases,omitempty"`
		Inexact   map[Counter]Quality `json:"inexact,omitempty"`
	}{Port: c.Port(), Seconds: c.Interval().Seconds(), Increases: map[Counter]uint64{}, Inexact: map[Counter]Quality{}}
	if err := c.Err(); err != nil {
		out.Error = err.Error()
	}
	for counter := range All() {
		increase, quality := c.Increase(counter)
		if quality != Unknown {
			out.Increases[counter] = increase
		}
		if quality > Exact {
			out.Inexact[counter] = quality
		}
	}
	return json.Marshal(out)
}
