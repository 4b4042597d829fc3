package topology

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

// A Shape is a design that [Generate] can build: a [Named] one, [TwoLevel], [ThreeLevel], [RailOptimized] or [Torus].
type Shape interface {
	draw() (*blueprint, error)
}

// Named is a built-in shape, such as "ft2-64". [ShapeNames] lists them.
type Named string

var builtIn = []struct {
	name  string
	shape Shape
}{
	{"ft2-16", TwoLevel{Radix: 8, Leaves: 4, Spines: 4, Hosts: 4}},
	{"ft2-64", TwoLevel{Radix: 16, Leaves: 8, Spines: 4, Hosts: 8, Cables: 2}},
	{"ft3-128", ThreeLevel{Radix: 8, Pods: 8}},
	{"ft2-1k", TwoLevel{Radix: 64, Leaves: 32, Spines: 8, Hosts: 32, Cables: 2}},
	{"ft2-2k", TwoLevel{Radix: 64, Leaves: 64, Spines: 32, Hosts: 32}},
	{"ft3-1k", ThreeLevel{Radix: 16, Pods: 16}},
	{"ft3-8k", ThreeLevel{Radix: 64, Pods: 8}},
	{"ft3-11k", ThreeLevel{Radix: 36, Pods: 36}},
	{"ft3-32k", ThreeLevel{Radix: 64, Pods: 32}},
	{"ft3-44k", ThreeLevel{Radix: 64, Pods: 44}},
	{"torus-144", Torus{Radix: 36, Side: 6, Hosts: 4}},
	{"rail-128", RailOptimized{Radix: 16, Hosts: 16, Rails: 8}},
	{"rail-1k", RailOptimized{Radix: 64, Hosts: 128, Rails: 8}},
}

// ShapeNames returns the names of the built-in shapes. In "ft3-8k", "ft3" is a fat tree
// of three levels and "8k" is about its number of adapters.
func ShapeNames() []string {
	names := make([]string, len(builtIn))
	for i, entry := range builtIn {
		names[i] = entry.name
	}
	return names
}

func (n Named) draw() (*blueprint, error) {
	for _, entry := range builtIn {
		if entry.name == string(n) {
			return entry.shape.draw()
		}
	}
	return nil, fmt.Errorf("no built-in fabric is named %q: choose from %s", string(n), strings.Join(ShapeNames(), ", "))
}

// TwoLevel is a fat tree in which every leaf is cabled to every spine.
type TwoLevel struct {
	// Radix is the number of ports of a switch. Zero means as many as are needed.
	Radix          int
	Leaves, Spines int
	// Hosts is the number of hosts on each leaf.
	Hosts int
	// Cables is the number of cables between a leaf and a spine. Zero means 1.
	Cables int
}

func (s TwoLevel) draw() (*blueprint, error) {
	if !within(s.Leaves, 1, maxPorts) || !within(s.Spines, 0, maxPorts) || !within(s.Hosts, 0, maxPorts) || !within(s.Cables, 0, maxPorts) {
		return nil, fmt.Errorf("a two-level tree needs 1 to %[1]d leaves, and 0 to %[1]d spines, hosts a leaf and parallel cables", maxPorts)
	}
	b := &blueprint{radix: s.Radix}
	leaves := b.addSwitches(s.Leaves, "leaf%03d")
	b.attachHosts(leaves, s.Hosts)
	b.connect(leaves, b.addSwitches(s.Spines, "spine%03d"), max(s.Cables, 1))
	return b, nil
}

// ThreeLevel is a non-blocking fat tree. Each pod has Radix/2 leaves, Radix/2
// spines, and Radix/2 hosts on each leaf.
type ThreeLevel struct {
	// Radix is the number of ports of a switch, and must be even.
	Radix int
	// Pods is from 2 to Radix. With fewer pods, spines and cores are joined by parallel cables.
	Pods int
}

func (s ThreeLevel) draw() (*blueprint, error) {
	half := s.Radix / 2
	if !within(s.Radix, 2, maxPorts) || s.Radix%2 != 0 || !within(s.Pods, 2, s.Radix) {
		return nil, fmt.Errorf("a three-level tree needs an even radix of at most %d, and from 2 to radix pods", maxPorts)
	}
	if s.Pods*half*half > maxGeneratedHosts {
		return nil, errTooManyHosts
	}
	b := &blueprint{radix: s.Radix}
	planes := make([][]int, half)
	for pod := range s.Pods {
		leaves := b.addSwitches(half, fmt.Sprintf("pod%02d-leaf%%02d", pod))
		spines := b.addSwitches(half, fmt.Sprintf("pod%02d-spine%%02d", pod))
		b.attachHosts(leaves, half)
		b.connect(leaves, spines, 1)
		for i, spine := range spines {
			planes[i] = append(planes[i], spine)
		}
	}
	cables := s.Radix / s.Pods
	for i, plane := range planes {
		b.connect(plane, b.addSwitches(half/cables, fmt.Sprintf("core%02d-%%02d", i)), cables)
	}
	return b, nil
}

// RailOptimized is a non-blocking two-level tree of 4x NDR links, for hosts with an adapter for each GPU.
// Each group of Radix/2 hosts has a leaf for each rail, to which that adapter of all its hosts is cabled.
type RailOptimized struct {
	// Radix is the number of ports of a switch, and must be even.
	Radix int
	// Hosts is the number of hosts, and Rails that of the adapters of each.
	Hosts, Rails int
}

func (s RailOptimized) draw() (*blueprint, error) {
	half := s.Radix / 2
	if !within(s.Radix, 2, maxPorts) || s.Radix%2 != 0 || !within(s.Rails, 1, s.Radix) || !within(s.Hosts, 1, s.Radix/s.Rails*half) {
		return nil, fmt.Errorf("a rail-optimized tree needs an even radix of at most %d, from 1 to radix rails, and from 1 to (radix/rails) × radix/2 hosts", maxPorts)
	}
	b := &blueprint{radix: s.Radix, rails: s.Rails, speed: mad.NDR}
	var leaves []int
	for first := 0; first < s.Hosts; first += half {
		group := b.addSwitches(s.Rails, fmt.Sprintf("group%02d-rail%%d", first/half))
		for range min(half, s.Hosts-first) {
			b.attachHosts(group, 1)
		}
		leaves = append(leaves, group...)
	}
	// The tree gets as few spines as can take all of the leaves' uplinks in equal shares.
	cables := min(s.Radix/len(leaves), half)
	for half%cables != 0 {
		cables--
	}
	b.connect(leaves, b.addSwitches(half/cables, "spine%03d"), cables)
	return b, nil
}

// Torus is a square grid of switches whose rows and columns are rings.
type Torus struct {
	// Radix is the number of ports of a switch. Zero means as many as are needed.
	Radix int
	// Side is the number of switches in a ring, 2 or more.
	Side int
	// Hosts is the number of hosts on each switch.
	Hosts int
}

func (s Torus) draw() (*blueprint, error) {
	if !within(s.Side, 2, maxPorts) || !within(s.Hosts, 0, maxPorts) {
		return nil, fmt.Errorf("a torus needs a side of 2 to %[1]d, and 0 to %[1]d hosts a switch", maxPorts)
	}
	if s.Side*s.Side*s.Hosts > maxGeneratedHosts {
		return nil, errTooManyHosts
	}
	b := &blueprint{radix: s.Radix}
	grid := make([][]int, s.Side)
	for x := range grid {
		grid[x] = b.addSwitches(s.Side, fmt.Sprintf("sw%d-%%d", x))
		b.attachHosts(grid[x], s.Hosts)
	}
	for x, row := range grid {
		for y := range row {
			b.connect(row[y:y+1], []int{grid[(x+1)%s.Side][y], row[(y+1)%s.Side]}, 1)
		}
	}
	return b, nil
}

const (
	maxPorts = 254
	// maxGeneratedHosts is well above the 49,151 LIDs of a subnet, so that running out of them can be tested.
	maxGeneratedHosts = 1 << 18
)

var errTooManyHosts = errors.New("the shape has far more hosts than a subnet has LIDs")

func within(n, low, high int) bool { return n >= low && n <= high }

// blueprint is a shape before it has GUIDs and port numbers. Switches are known by their index.
type blueprint struct {
	radix    int
	switches []string
	cables   []plannedCable
	// hosts counts adapters. Each machine has rails of them, or one if that is 0.
	hosts, rails int
	speed        mad.Speed // 0 means EDR
}

// plannedCable joins a switch to a lower one, or to a host of its own.
type plannedCable struct {
	lower, upper int
	toHost       bool
}

// addSwitches names each new switch by formatting its number, and returns their indexes.
func (b *blueprint) addSwitches(count int, format string) []int {
	added := make([]int, count)
	for i := range added {
		added[i] = len(b.switches)
		b.switches = append(b.switches, fmt.Sprintf(format, i))
	}
	return added
}

func (b *blueprint) attachHosts(switches []int, each int) {
	for _, upper := range switches {
		for range each {
			b.cables = append(b.cables, plannedCable{lower: b.hosts, upper: upper, toHost: true})
			b.hosts++
		}
	}
}

func (b *blueprint) connect(lowers, uppers []int, cables int) {
	for _, lower := range lowers {
		for _, upper := range uppers {
			for range cables {
				b.cables = append(b.cables, plannedCable{lower: lower, upper: upper})
			}
		}
	}
}
