package qos

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Settings are the lane tables for each type of port. What a type leaves unset
// comes from Default, and what that leaves unset is as in OpenSM.
type Settings struct {
	Default PortSettings
	// CA is for the ports of channel adapters, and Router for those of routers.
	CA, Router PortSettings
	// Switch is for a switch's external ports, and SwitchPort0 for its enhanced port 0.
	Switch, SwitchPort0 PortSettings
}

// PortSettings are the lane tables of one type of port. A nil field is unset.
type PortSettings struct {
	// SLToVL gives the lane of each SL; lane 15 drops it. The default is the
	// lane with the SL's number, and lane 7 for SL 15.
	SLToVL *mad.SLToVLTable
	// High and Low are the arbitration tables, of up to 64 entries. By default
	// lane 0 has weight 4 in High and every other lane has weight 4 in Low.
	High, Low []mad.VLWeight
	// HighLimit is how many units of 4 KiB High may send before Low has a turn.
	// The default, 0, is one packet; 255 is no limit.
	HighLimit *uint8
}

const (
	dropLane        mad.VL = 15
	arbitrationSize        = 2 * mad.VLArbitrationPerBlock
)

// Validate returns the reasons why s cannot be applied, or nil.
func (s *Settings) Validate() error {
	return errors.Join(s.Default.validate("Default"), s.CA.validate("CA"), s.Router.validate("Router"),
		s.Switch.validate("Switch"), s.SwitchPort0.validate("SwitchPort0"))
}

func (p *PortSettings) validate(kind string) error {
	for sl, vl := range cmp.Or(p.SLToVL, &mad.SLToVLTable{}).VLs {
		if vl > dropLane {
			return fmt.Errorf("QoS settings for %s ports: SL %d has lane %d: want 0 to 15", kind, sl, vl)
		}
	}
	for _, table := range [...][]mad.VLWeight{p.High, p.Low} {
		if len(table) > arbitrationSize {
			return fmt.Errorf("QoS settings for %s ports: %d arbitration entries: want at most %d", kind, len(table), arbitrationSize)
		}
		for _, entry := range table {
			if entry.VL >= dropLane {
				return fmt.Errorf("QoS settings for %s ports: arbitration for lane %d: want 0 to 14", kind, entry.VL)
			}
		}
	}
	return nil
}

// Tables are the QoS tables that one port should hold. They can be compared with ==.
type Tables struct {
	// SLToVL applies, on a switch, to packets that leave by the port, whichever
	// way they came in. The port has such a table only if HasSLToVL is set.
	SLToVL    mad.SLToVLTable
	HasSLToVL bool
	// HighLimit is the VLHighLimit of the port's PortInfo.
	HighLimit uint8

	blocks  [4]mad.VLArbitrationTable
	entries [4]uint8
}

// Arbitration yields the arbitration blocks that the port has.
func (t *Tables) Arbitration() iter.Seq2[mad.VLArbitrationBlock, mad.VLArbitrationTable] {
	return func(yield func(mad.VLArbitrationBlock, mad.VLArbitrationTable) bool) {
		for i := range t.blocks {
			if t.entries[i] > 0 && !yield(mad.VLArbitrationLow+mad.VLArbitrationBlock(i), t.blocks[i]) {
				return
			}
		}
	}
}

// Holds reports whether a block that was read from the port is as it should be.
// Entries past the port's capacity may hold anything.
func (t *Tables) Holds(block mad.VLArbitrationBlock, read *mad.VLArbitrationTable) bool {
	if block < mad.VLArbitrationLow || block > mad.VLArbitrationHighUpper {
		return false
	}
	at := block - mad.VLArbitrationLow
	for i, want := range t.blocks[at].Entries[:t.entries[at]] {
		if got := read.Entries[i]; got.VL != want.VL || got.Weight != want.Weight {
			return false
		}
	}
	return true
}

// Tables fits the settings to a port whose link has, or is about to have, the
// given operational lanes. As in OpenSM, a lane that the link lacks wraps round
// to one that it has, and arbitration entries past the port's capacity are cut.
// A switch's port 0 has no tables unless it is enhanced.
func (s *Settings) Tables(port *topology.Port, lanes mad.VLCount) Tables {
	var t Tables
	own := &s.CA
	switch node := port.Node; {
	case node.Info.NodeType == mad.NodeRouter:
		own = &s.Router
	case node.IsSwitch() && port.Number != 0:
		own = &s.Switch
	case node.IsSwitch() && node.Switch.EnhancedPort0:
		own = &s.SwitchPort0
	case node.IsSwitch():
		return t
	}
	mask := mad.VL(1)<<(min(max(lanes, mad.VLs1), mad.VLs15)-1) - 1

	t.HasSLToVL = port.EndPort().Info.CapabilityMask.Has(mad.CapSLMapping)
	t.SLToVL.VLs = [16]mad.VL{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 7}
	if table := cmp.Or(own.SLToVL, s.Default.SLToVL); table != nil {
		t.SLToVL = *table
	}
	for sl, vl := range t.SLToVL.VLs {
		if vl != dropLane {
			t.SLToVL.VLs[sl] = vl & mask
		}
	}

	if port.Info.VLCap == mad.VLs1 {
		return t // One lane needs no arbitration.
	}
	if limit := cmp.Or(own.HighLimit, s.Default.HighLimit); limit != nil {
		t.HighLimit = *limit
	}
	var low, high [dropLane]mad.VLWeight
	for vl := range dropLane {
		low[vl], high[vl] = mad.VLWeight{VL: vl, Weight: 4}, mad.VLWeight{VL: vl}
	}
	low[0].Weight, high[0].Weight = 0, 4
	t.fill(0, firstSet(own.Low, s.Default.Low, low[:]), port.Info.VLArbitrationLowCap, mask)
	t.fill(2, firstSet(own.High, s.Default.High, high[:]), port.Info.VLArbitrationHighCap, mask)
	return t
}

func firstSet(own, inherited, fallback []mad.VLWeight) []mad.VLWeight {
	switch {
	case own != nil:
		return own
	case inherited != nil:
		return inherited
	}
	return fallback
}

func (t *Tables) fill(first int, weights []mad.VLWeight, capacity uint8, mask mad.VL) {
	capacity = min(capacity, arbitrationSize)
	t.entries[first] = min(capacity, mad.VLArbitrationPerBlock)
	t.entries[first+1] = capacity - t.entries[first]
	for i, entry := range weights[:min(len(weights), int(capacity))] {
		entry.VL &= mask
		t.blocks[first+i/mad.VLArbitrationPerBlock].Entries[i%mad.VLArbitrationPerBlock] = entry
	}
}
