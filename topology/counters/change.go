package counters

import (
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
	if c.Before == nil || c.Before.Err != nil || c.After.Err != nil {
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
