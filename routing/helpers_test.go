package routing_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/routing/minhop"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/topology"
)

var engines = []routing.Engine{ftree.Engine{}, updn.Engine{}, minhop.Engine{}}

func route(t testing.TB, engine routing.Engine, fabric *topology.Fabric, previous *routing.Tables) *routing.Tables {
	t.Helper()
	result, err := engine.Route(t.Context(), &routing.Request{Fabric: fabric, Previous: previous})
	require.NoError(t, err)
	return result.Tables()
}

func verify(t testing.TB, tables *routing.Tables) *routing.Report {
	t.Helper()
	report, err := routing.Verify(t.Context(), tables, routing.VerifyOptions{})
	require.NoError(t, err)
	return report
}

// inherit returns the entries of tables as if they had been read back from the switches of fabric.
func inherit(fabric *topology.Fabric, tables *routing.Tables) *routing.Tables {
	held := routing.NewTables(fabric)
	for node := range fabric.Switches() {
		copy(held.Row(node), tables.Row(node))
	}
	return held
}

func isHost(port *topology.Port) bool { return !port.Node.IsSwitch() && !port.Node.IsAggregationNode() }

func hostsOf(fabric *topology.Fabric) []*topology.Port {
	return slices.DeleteFunc(slices.Collect(fabric.EndPorts()), func(port *topology.Port) bool { return !isHost(port) })
}

// hopsFrom returns the distance to every switch that cables between switches join to start.
func hopsFrom(start *topology.Node) map[*topology.Node]int {
	hops := map[*topology.Node]int{start: 0}
	for queue := []*topology.Node{start}; len(queue) > 0; queue = queue[1:] {
		for _, far := range queue[0].Links() {
			if _, seen := hops[far.Node]; !seen && far.Node.IsSwitch() {
				hops[far.Node], queue = hops[queue[0]]+1, append(queue, far.Node)
			}
		}
	}
	return hops
}

func switchOf(port *topology.Port) *topology.Node {
	if port.Node.IsSwitch() {
		return port.Node
	}
	if port.Peer == nil {
		return nil
	}
	return port.Peer.Node
}

// traced is what Verify should find, worked out the slow way.
type traced struct {
	routing.Report
	load     map[*topology.Port]int64
	waitsFor map[*topology.Port]map[*topology.Port]bool
	detours  int
}

func traceAll(tables *routing.Tables) *traced {
	r := &traced{load: map[*topology.Port]int64{}, waitsFor: map[*topology.Port]map[*topology.Port]bool{}}
	senders := map[*topology.Node]int64{}
	for _, host := range hostsOf(tables.Fabric()) {
		senders[switchOf(host)]++
	}
	var path []*topology.Port
	for node := range tables.Fabric().Switches() {
		distances := hopsFrom(node)
		for to := range tables.Fabric().EndPorts() {
			shortest, joined := distances[switchOf(to)]
			for offset := 0; joined && offset < to.LMC().Count(); offset++ {
				var err error
				path, err = tables.Trace(path[:0], &node.Ports[0], to.LID()+mad.LID(offset))
				if err != nil {
					r.fault(err, senders[node] > 0, isHost(to))
				} else if senders[node] > 0 && isHost(to) {
					r.carry(path[:len(path)-1], senders[node], shortest)
				}
			}
		}
	}
	return r
}

func (r *traced) fault(err error, fromHosts, toHost bool) {
	switch {
	case !fromHosts:
		r.Stranded++
	case toHost:
		r.Unreachable++
	default:
		r.Unmanaged++
	}
	if errors.Is(err, routing.ErrForwardingLoop) {
		r.ForwardingLoops++
	}
}

func (r *traced) carry(trunks []*topology.Port, flow int64, shortest int) {
	r.MaxHops = max(r.MaxHops, len(trunks))
	if len(trunks) > shortest {
		r.detours++
	}
	for i, port := range trunks {
		r.load[port] += flow
		r.MaxLoad = max(r.MaxLoad, r.load[port])
		if r.waitsFor[port] == nil {
			r.waitsFor[port] = map[*topology.Port]bool{}
		}
		if i > 0 {
			r.waitsFor[trunks[i-1]][port] = true
		}
	}
}

// deadlocks lets every port drain that waits for no blocked one, and reports whether any is left.
func (r *traced) deadlocks() bool {
	drained := map[*topology.Port]bool{}
	for before := -1; before < len(drained); {
		before = len(drained)
		for port, nexts := range r.waitsFor {
			free := true
			for next := range nexts {
				free = free && drained[next]
			}
			if free {
				drained[port] = true
			}
		}
	}
	return len(drained) < len(r.waitsFor)
}

// congestion sends a flow from each host i to host to[i]. It returns the most
// flows on one cable, and the mean share of a cable's bandwidth that a flow gets.
func congestion(t testing.TB, tables *routing.Tables, hosts []*topology.Port, to []int) (worst int, share float64) {
	load, paths := map[*topology.Port]int{}, make([][]*topology.Port, len(hosts))
	for i, host := range hosts {
		var err error
		paths[i], err = tables.Trace(nil, host, hosts[to[i]].LID())
		if err != nil {
			t.Fatalf("from %v to %v: %v", host, hosts[to[i]], err)
		}
		for _, port := range paths[i] {
			load[port]++
		}
	}
	for _, path := range paths {
		most := 1
		for _, port := range path {
			most = max(most, load[port])
		}
		worst, share = max(worst, most), share+1/float64(most*len(hosts))
	}
	return worst, share
}

// bandwidth is the mean share that a flow gets in random permutations.
func bandwidth(t testing.TB, tables *routing.Tables) (mean float64) {
	const rounds = 40
	hosts, random := hostsOf(tables.Fabric()), rand.New(rand.NewPCG(1, 1))
	for range rounds {
		_, share := congestion(t, tables, hosts, random.Perm(len(hosts)))
		mean += share / rounds
	}
	return mean
}

// damagedTree returns a fat tree with cables and switches missing, leaves that
// are uneven or empty, hosts on any level, aggregation nodes and hosts with two ports.
func damagedTree(t testing.TB, random *rand.Rand) *topology.Fabric {
	var shape topology.Shape = topology.TwoLevel{
		Leaves: 2 + random.IntN(7), Spines: 1 + random.IntN(4), Hosts: 1 + random.IntN(6), Cables: 1 + random.IntN(3), Radix: 32,
	}
	if random.IntN(3) > 0 {
		radix := 4 + 2*random.IntN(3)
		shape = topology.ThreeLevel{Radix: radix, Pods: 2 + random.IntN(3)}
	}
	fabric := routetest.Generate(t, shape, topology.GenerateOptions{CutPercent: float64(random.IntN(30)), Shuffle: true, Seed: random.Uint64()})
	off := random.IntN(60)
	fabric.RemoveFunc(func(node *topology.Node) bool {
		return node.IsSwitch() && random.IntN(30) == 0 || !node.IsSwitch() && random.IntN(100) < off
	})
	switches := slices.Collect(fabric.Switches())
	for range min(len(switches), random.IntN(5)) {
		pick := func() *topology.Node { return switches[random.IntN(len(switches))] }
		routetest.Cable(routetest.Add(fabric, mad.NodeCA, 1, "Mellanox Technologies Aggregation Node"), pick())
		dual := routetest.Add(fabric, mad.NodeCA, 2, "two ports")
		routetest.Cable(dual, pick())
		routetest.Cable(dual, pick())
	}
	fabric.Local = nil
	return routetest.Number(fabric, mad.LMC(random.IntN(4)/3))
}

// randomGraph returns connected switches with any cables, parallel ones and loopbacks among them.
func randomGraph(_ testing.TB, random *rand.Rand) *topology.Fabric {
	fabric, switches := new(topology.Fabric), make([]*topology.Node, 1+random.IntN(20))
	for i := range switches {
		switches[i] = routetest.Add(fabric, mad.NodeSwitch, 70, "switch")
	}
	random.Shuffle(len(switches), func(i, j int) { switches[i], switches[j] = switches[j], switches[i] })
	for i, node := range switches {
		if i > 0 {
			routetest.Cable(node, switches[random.IntN(i)])
		}
		routetest.AddHosts(fabric, node, random.IntN(3)*random.IntN(3))
	}
	for range random.IntN(2 * len(switches)) {
		routetest.Cable(switches[random.IntN(len(switches))], switches[random.IntN(len(switches))])
	}
	return routetest.Number(fabric, mad.LMC(random.IntN(4)/3))
}

// eachRandomFabric runs test on count damaged trees and count random graphs, each named by its seed.
func eachRandomFabric(t *testing.T, count int, test func(t *testing.T, fabric *topology.Fabric, random *rand.Rand)) {
	for name, build := range map[string]func(testing.TB, *rand.Rand) *topology.Fabric{"tree": damagedTree, "graph": randomGraph} {
		for seed := range uint64(count * *effort) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				test(t, build(t, random), random)
			})
		}
	}
}

var effort = flag.Int("effort", 1, "multiplies the number of random fabrics")
