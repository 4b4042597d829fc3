package topology

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// GenerateOptions makes a generated fabric less tidy. The zero value leaves it as designed.
type GenerateOptions struct {
	// CutPercent is the share of the switch-to-switch cables to leave out, from 0 to 100.
	CutPercent float64
	// Shuffle scrambles the order of GUIDs and of port numbers, as real cabling does.
	Shuffle bool
	// Seed chooses among the cuts and the shuffles. The same options give the same fabric.
	Seed uint64
}

const (
	generatedVendor    = mad.MellanoxVendorID
	firstGeneratedGUID = mad.GUID(0x0002c90300000004)
)

// Generate builds a fabric with no LIDs, of 4x EDR links unless the shape says otherwise. Its adapters
// come first and have one port each; they are described as "node00000 mlx5_0" and so on, and the first is Local.
func Generate(shape Shape, options GenerateOptions) (*Fabric, error) {
	if !(options.CutPercent >= 0 && options.CutPercent <= 100) {
		return nil, fmt.Errorf("cannot cut %v%% of the cables: want 0 to 100", options.CutPercent)
	}
	if shape == nil {
		return nil, errors.New("no shape was given")
	}
	plan, err := shape.draw()
	if err != nil {
		return nil, err
	}
	radix, err := plan.checkedRadix()
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(options.Seed, 0))
	order := func(n int) []int {
		if options.Shuffle {
			return random.Perm(n)
		}
		return ascending(n)
	}
	fabric, err := plan.nodes(radix, order(plan.hosts+len(plan.switches)))
	if err != nil {
		return nil, err
	}
	free := make([][]int, len(plan.switches))
	for i := range free {
		free[i] = order(radix)
	}
	trunks := plan.cable(fabric, free)
	for _, i := range random.Perm(len(trunks))[:int(math.RoundToEven(float64(len(trunks))*options.CutPercent/100))] {
		port, peer := trunks[i], trunks[i].Peer
		port.Disconnect()
		port.Width, port.Speed, peer.Width, peer.Speed = 0, 0, 0, 0
	}
	for fabric.Local = range fabric.EndPorts() {
		break
	}
	return fabric, nil
}

func ascending(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func (b *blueprint) checkedRadix() (int, error) {
	used := make([]int, len(b.switches))
	for _, cable := range b.cables {
		used[cable.upper]++
		if !cable.toHost {
			used[cable.lower]++
		}
	}
	needed := max(slices.Max(used), 1)
	radix := cmp.Or(b.radix, min(needed, maxPorts))
	if !within(radix, needed, maxPorts) {
		return 0, fmt.Errorf("the shape needs switches of %d ports, but the radix is %d and may be at most %d", needed, radix, maxPorts)
	}
	return radix, nil
}

// nodes adds the hosts and then the switches. Node i gets the GUID of rank order[i].
func (b *blueprint) nodes(radix int, order []int) (*Fabric, error) {
	fabric := new(Fabric)
	for i, rank := range order {
		guid := firstGeneratedGUID + 4*mad.GUID(rank)
		info := fileNodeInfo(mad.NodeCA, 1, guid)
		info.VendorID = generatedVendor
		var description string
		if i < b.hosts {
			info.PortGUID, description = guid+1, fmt.Sprintf("node%05d mlx5_%d", i/max(b.rails, 1), i%max(b.rails, 1))
		} else {
			info.NodeType, info.NumPorts, description = mad.NodeSwitch, uint8(radix), b.switches[i-b.hosts]
		}
		node, err := fabric.Add(info, description)
		if err != nil {
			return nil, err
		}
		node.Switch.EnhancedPort0 = node.IsSwitch()
		if !node.IsSwitch() {
			node.Ports[1].GUID = info.PortGUID
		}
	}
	return fabric, nil
}

// fileNodeInfo returns the NodeInfo of a node that was not asked for its own.
func fileNodeInfo(kind mad.NodeType, ports uint8, guid mad.GUID) mad.NodeInfo {
	return mad.NodeInfo{
		BaseVersion: 1, ClassVersion: 1, NodeType: kind, NumPorts: ports,
		SystemImageGUID: guid, NodeGUID: guid, PortGUID: guid,
	}
}

// cable lays the cables, taking each switch's ports in the order of free (counted
// from 0), and returns one end of each cable between switches.
func (b *blueprint) cable(fabric *Fabric, free [][]int) (trunks []*Port) {
	next := func(index int) *Port {
		port := &fabric.nodes[b.hosts+index].Ports[free[index][0]+1]
		free[index] = free[index][1:]
		return port
	}
	for _, cable := range b.cables {
		var lower *Port
		if cable.toHost {
			lower = &fabric.nodes[cable.lower].Ports[1]
		} else {
			lower = next(cable.lower)
			trunks = append(trunks, lower)
		}
		upper := next(cable.upper)
		lower.Connect(upper)
		speed := cmp.Or(b.speed, mad.EDR)
		lower.Width, lower.Speed, upper.Width, upper.Speed = mad.Width4x, speed, mad.Width4x, speed
	}
	return trunks
}
