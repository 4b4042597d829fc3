package qos

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// Policy gives each path a [Level]: that of the first rule that its query matches.
type Policy struct {
	Rules []Rule
	// Default is the level of a path that no rule matches.
	Default Level

	remarks    []error // what the reader of a file noticed
	ipoibRules []ipoibRule
}

// Level is the service that a path gets.
type Level struct {
	// Name is for people.
	Name string
	SL   mad.SL
	// MTU and Rate are upper limits. Zero means none.
	MTU  mad.MTU
	Rate mad.Rate
	// PacketLifetime replaces the subnet's, unless it is nil.
	PacketLifetime *mad.Lifetime
	// PKeys, if there are any, are the only partitions that the path may use.
	PKeys []Range[mad.PKey]
}

// Allows reports whether a path at this level may use a partition.
func (l *Level) Allows(key mad.PKey) bool { return len(l.PKeys) == 0 || hasKey(l.PKeys, key) }

// Rule matches the path queries that meet all of its conditions. An empty list
// is no condition. A query meets one on P_Keys, service IDs or classes only if
// it names such a value.
type Rule struct {
	Source, Destination []*PortGroup
	PKeys               []Range[mad.PKey]
	ServiceIDs          []Range[mad.ServiceID]
	Classes             []Range[uint16]
	Level               Level
}

// PortGroup is the set of the end ports that any of its fields selects.
type PortGroup struct {
	// Name is for people.
	Name  string
	GUIDs []Range[mad.GUID]
	Ports []PortName
	// Partitions and PKeys select the members of partitions, by name and by key.
	Partitions []string
	PKeys      []Range[mad.PKey]
	NodeTypes  []mad.NodeType
	// Self selects the subnet manager's port.
	Self bool
}

// PortName names a port by its node's description, which the node's owner can change.
type PortName struct {
	Node string
	Port mad.PortNumber
}

// Range holds the values from First to Last. The membership bit of a P_Key is ignored.
type Range[T ~uint16 | ~uint64] struct{ First, Last T }

func has[T ~uint16 | ~uint64](ranges []Range[T], value T) bool {
	return slices.ContainsFunc(ranges, func(r Range[T]) bool { return r.First <= value && value <= r.Last })
}

func hasKey(ranges []Range[mad.PKey], key mad.PKey) bool {
	key = key.Base()
	return slices.ContainsFunc(ranges, func(r Range[mad.PKey]) bool { return r.First.Base() <= key && key <= r.Last.Base() })
}

// Validate returns the first reason why p cannot be applied, or nil.
func (p *Policy) Validate() error {
	if err := p.Default.validate(); err != nil {
		return fmt.Errorf("default QoS level: %w", err)
	}
	for i := range p.Rules {
		rule := &p.Rules[i]
		err := rule.Level.validate()
		if slices.Contains(rule.Source, nil) || slices.Contains(rule.Destination, nil) {
			err = errors.New("a port group is nil")
		}
		if err != nil {
			return fmt.Errorf("QoS rule %d: %w", i+1, err)
		}
	}
	return nil
}

const maxLifetime = 63

func (l *Level) validate() error {
	switch {
	case l.SL > 15:
		return fmt.Errorf("invalid service level %d: want 0 to 15", l.SL)
	case l.MTU != 0 && l.MTU.Bytes() == 0:
		return fmt.Errorf("invalid MTU code %d", l.MTU)
	case l.Rate != 0 && l.Rate.Mbps() == 0:
		return fmt.Errorf("invalid rate code %d", l.Rate)
	case l.PacketLifetime != nil && *l.PacketLifetime > maxLifetime:
		return fmt.Errorf("invalid packet lifetime %d: want 0 to %d", *l.PacketLifetime, maxLifetime)
	}
	return nil
}
