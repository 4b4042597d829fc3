// Package drains says which switches and cables are to carry no traffic, and why. It does no I/O, and reads no clock.
package drains

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Cause tells who has asked for a drain. Package sm describes the causes.
type Cause string

// The causes. The first two are an operator's. A disabled port is drained so that its link can go down without loss.
const (
	Requested  Cause = "requested"
	Disabled   Cause = "disabled"
	Flapping   Cause = "flapping"
	ErrorTraps Cause = "error-traps"
	Failing    Cause = "failing"
)

// Key identifies a drain. One cable can be drained for several causes, each with its own end.
type Key struct {
	// Target is port 0 of a switch, or one end of a cable.
	Target status.Place
	Cause  Cause
}

// Drain is the wish that a switch or a cable carry no traffic.
type Drain struct {
	Key
	// Peer is the cable's other end, unless the cable was down when it was drained.
	Peer   status.Place
	Reason string
	// Expires is zero for a drain that stays until it is undone.
	Since, Expires time.Time
	// Serials are those of a failing cable, by which its replacement is noticed.
	Serials [2]string
}

// IsSwitch reports whether a whole switch is drained.
func (k Key) IsSwitch() bool { return k.Target.Number == 0 }

// IsAutomatic reports whether the manager has decided on the drain.
func (k Key) IsAutomatic() bool { return k.Cause != Requested && k.Cause != Disabled }

// Equal reports whether two drains say the same.
func (d *Drain) Equal(other *Drain) bool {
	return d.Key == other.Key && d.Peer == other.Peer && d.Reason == other.Reason && d.Serials == other.Serials &&
		d.Since.Equal(other.Since) && d.Expires.Equal(other.Expires)
}

// Names reports whether a place is the drained switch, or an end of the drained cable.
func (d *Drain) Names(place status.Place) bool {
	return place == d.Target || place == d.Peer && !d.IsSwitch()
}

// Covers reports whether the cable at a port is the drained one, or one of the drained switch.
func (d *Drain) Covers(port *topology.Port) bool {
	near, far := status.PlaceOf(port), status.PlaceOf(port.Peer)
	if d.IsSwitch() {
		return near.Node == d.Target.Node || far.Node == d.Target.Node
	}
	return d.Names(near) || port.Peer != nil && d.Names(far)
}

// Cables returns the near end of each cable of fabric that the drain covers.
func (d *Drain) Cables(fabric *topology.Fabric) (cables []*topology.Port) {
	target := d.Target.In(fabric)
	if d.IsSwitch() && target != nil {
		for port := range target.Node.Links() {
			cables = append(cables, port)
		}
		return cables
	}
	if d.Cause == Disabled {
		// Its far end is free for another cable, and a host is meant to lose its own.
		if target != nil && ports.IsTrunk(target) {
			return []*topology.Port{target}
		}
		return nil
	}
	sameCable := target != nil && target.Peer != nil && status.PlaceOf(target.Peer) == d.Peer
	if sameCable {
		return []*topology.Port{target}
	}
	// An operator has drained the ports, whatever is plugged into them now.
	for _, port := range [...]*topology.Port{target, d.Peer.In(fabric)} {
		if !d.IsAutomatic() && port != nil && port.Peer != nil {
			cables = append(cables, port)
		}
	}
	return cables
}

// Set holds the drains of a subnet.
type Set map[Key]Drain

// List returns the drains, oldest first.
func (s Set) List() []Drain {
	return slices.SortedFunc(maps.Values(s), func(a, b Drain) int {
		return cmp.Or(a.Since.Compare(b.Since), a.Target.Compare(b.Target), cmp.Compare(a.Cause, b.Cause))
	})
}

// Requested returns the operator's drain that names a place.
func (s Set) Requested(place status.Place) (Drain, bool) {
	return s.Find(func(d *Drain) bool { return d.Cause == Requested && d.Names(place) })
}

// Find returns one of the drains that match.
func (s Set) Find(matches func(*Drain) bool) (Drain, bool) {
	for _, d := range s {
		if matches(&d) {
			return d, true
		}
	}
	return Drain{}, false
}

// Remove takes out the drains that match, and returns them, oldest first.
func (s Set) Remove(matches func(*Drain) bool) []Drain {
	removed := Set{}
	for key, d := range s {
		if matches(&d) {
			removed[key] = d
			delete(s, key)
		}
	}
	return removed.List()
}

// NextExpiry returns when the first drain ends by itself, or the zero time.
func (s Set) NextExpiry() (next time.Time) {
	for _, d := range s {
		if !d.Expires.IsZero() && (next.IsZero() || d.Expires.Before(next)) {
			next = d.Expires
		}
	}
	return next
}
