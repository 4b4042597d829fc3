package sm_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

var (
	isolationSeeds = flag.Uint64("isolation.seeds", 9, "how many seeds TestNoSetWidensIsolation runs")
	isolationFirst = flag.Uint64("isolation.first", 0, "the first seed of TestNoSetWidensIsolation")
)

// simulateRacing is simulateOn without its look at violations, which a node that reboots under a Set causes.
func simulateRacing(t *testing.T, design *topology.Fabric, options testfabric.Options, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Fabric: testfabric.New(design, slowly(options)), t: t, design: design}
		r.hosts = slices.DeleteFunc(slices.Collect(design.EndPorts()), func(end *topology.Port) bool { return end.Node.IsSwitch() })
		t.Cleanup(r.Close)
		test(t, r)
	})
}

// isolationRun changes the policy of one manager over and over, on a fabric that misbehaves.
type isolationRun struct {
	*rig
	manager *manager
	store   sm.Store
	keys    int
	initial tenancy
	// members holds the hosts, and then a stand-in port for each of the pods.
	members []*topology.Port
	pods    *podChurn

	mu     sync.Mutex
	random *rand.Rand
	// inForce holds, for each partition, what the ports were last confirmed to hold and all since.
	inForce []tenancy
	// mishaps is the chance that a node reboots or hangs right after a Set.
	mishaps float64
	sets    int
	failure error
}

// Run one seed with -run NoSetWidens -isolation.first 17 -isolation.seeds 1. A failure may need -count 20 to come back.
func TestNoSetWidensIsolation(t *testing.T) {
	for seed := *isolationFirst; seed < *isolationFirst+*isolationSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { playIsolation(t, seed) })
	}
}

// These seeds draw rare sequences. They do so only for as long as the test draws its faults as it does now.
func TestRareSequencesOfChanges(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a host that is down loses a partition and gets it back": 412,
		"repeated Sets hide the reboot of a switch":              96,
		"a pod has a key that its physical port has no room for": 1163,
		"a host reboots just before its link is armed":           1366,
		"a host comes up while one of its keys is held back":     1487,
		"a host is out of reach while its pods are being read":   499,
	} {
		t.Run(name, func(t *testing.T) { playIsolation(t, seed) })
	}
}

func playIsolation(t *testing.T, seed uint64) {
	design, err := topology.Generate(topology.TwoLevel{Leaves: 3, Spines: 2, Hosts: 2}, topology.GenerateOptions{})
	require.NoError(t, err)
	// Roomy tables, full ones on hosts, full ones on switches, and tables of several blocks.
	shape := []struct {
		keys       int
		host, port uint16
	}{{4, 16, 16}, {8, 4, 8}, {8, 8, 3}, {4, 16, 16}, {8, 4, 8}, {8, 8, 3}, {60, 40, 64}}[seed%7]
	hasPods := seed%4 == 3 && shape.keys < 60
	options := testfabric.Options{Seed: seed, Device: func(n *topology.Node, d *testfabric.Device) {
		d.PartitionCap, d.EnforcementCap = shape.host, shape.port
		if hasPods && !n.IsSwitch() {
			d.Vendor.Virtual.Ports = podsPerHost + 1
		}
	}}
	simulateRacing(t, design, options, func(_ *testing.T, r *rig) {
		run := &isolationRun{rig: r, store: new(sm.MemoryStore), keys: shape.keys, random: rand.New(rand.NewPCG(seed, 5))}
		run.members = r.hosts
		if hasPods {
			run.pods = newPodChurn(r, run.random)
			run.members = slices.Concat(r.hosts, run.pods.standIns)
		}
		run.play(shape.keys == 4)
	})
}

func (r *isolationRun) play(roomy bool) {
	r.initial = tenancy{}.changed(r.random, len(r.members), r.keys)
	r.inForce = []tenancy{r.initial}
	r.traceSMPs()
	r.note("the first policy is %v", r.initial)
	r.OnSet(r.afterSet)
	r.startManager()
	for range 8 {
		r.mu.Lock()
		loss, crash, pause := []float64{0, 0.05, 0.3}[r.random.IntN(3)], r.random.IntN(6) == 0, r.random.IntN(3)
		r.mishaps = []float64{0, 0.01, 0.05}[r.random.IntN(3)]
		r.mu.Unlock()
		r.SetFaults(testfabric.Faults{Loss: loss, Latency: 10 * time.Microsecond, Jitter: 100 * time.Microsecond})
		r.update(crash)
		if pause == 2 {
			thaw := r.freezeChecked(r.manager)
			time.Sleep(11 * time.Second) // until a light sweep is due
			thaw()
		}
		time.Sleep(time.Duration(pause) * 2 * time.Second)
	}

	// Once the faults end, the ports come to hold the last policy, and nothing else.
	r.mu.Lock()
	r.mishaps = 0
	r.mu.Unlock()
	r.SetFaults(testfabric.Faults{})
	for _, node := range r.design.Nodes() {
		r.Revive(node)
	}
	time.Sleep(time.Minute)
	r.update(false)
	r.requireHealthy()
	r.OnSet(nil)
	require.NoError(r.t, r.failure)
	require.Positive(r.t, r.sets)
	last := r.inForce[len(r.inForce)-1]
	require.NoError(r.t, r.leak([]tenancy{last}))
	if r.pods != nil && roomy {
		require.NoError(r.t, r.pods.gap(last))
	}
	for key := range last {
		for a, from := range r.hosts {
			for b, to := range r.hosts {
				if roomy && a != b && last.allows(a, b, key) {
					require.NoError(r.t, r.Deliver(from, to, key), "from %v to %v in %v", from, to, key)
				}
			}
		}
	}
}

// leak leaves out packets with forged keys if there are pods, since a host can forge those of its own pods.
func (r *isolationRun) leak(policies []tenancy) error {
	if r.pods != nil {
		return r.pods.leak(policies)
	}
	return r.rig.leak(policies)
}

func (r *isolationRun) startManager() {
	r.manager = r.start(r.hosts[0], sm.Config{
		Partitions: r.initial.policy(r.members), Store: r.store, Vendor: sm.VendorConfig{VirtualPorts: r.pods != nil}, Logger: r.logger(r.hosts[0]),
	})
	r.manager.await((*sm.Snapshot).Configured)
}

// update changes the policy, and may kill the manager part of the way through.
func (r *isolationRun) update(crash bool) {
	r.mu.Lock()
	next := r.inForce[len(r.inForce)-1].changed(r.random, len(r.members), r.keys)
	r.inForce = append(r.inForce, next)
	r.note("the next policy is %v", next)
	limit := patience
	if crash {
		limit = time.Duration(r.random.IntN(5000)) * time.Microsecond
	}
	r.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var changed []mad.PKey
	err := r.manager.UpdatePartitions(ctx, func(p *partition.Policy) error {
		changed = changedPartitions(p, next.policy(r.members), r.keys)
		*p = *next.policy(r.members)
		return nil
	})
	r.note("update: %v", err)
	switch {
	case crash:
		r.note("killing the manager")
		r.manager.crash()
		r.startManager()
	case holdsAllThatFits(err) && r.isCutOff():
		// Hosts that are cut off cannot be told, and go on talking among themselves.
	case holdsAllThatFits(err):
		r.mu.Lock()
		defer r.mu.Unlock()
		for i, earlier := range r.inForce {
			r.inForce[i] = earlier.with(next, changed)
		}
		if leak := r.leak(r.inForce); leak != nil && r.failure == nil {
			r.failure = fmt.Errorf("after a change was confirmed: %w", leak)
		}
	default:
		require.ErrorAs(r.t, err, new(*sm.DegradedError))
	}
}

// isCutOff reports whether the manager has lost a switch, or may have, since a cable between switches is not Active.
func (r *isolationRun) isCutOff() bool {
	return len(r.manager.Snapshot().Fabric().Nodes()) < len(r.design.Nodes()) ||
		slices.ContainsFunc(r.trunks(), func(port *topology.Port) bool { return r.PortInfo(port).State != mad.PortActive })
}

// changedPartitions returns those that a caller waits for: the ones whose members differ, or else all.
func changedPartitions(before, after *partition.Policy, keys int) []mad.PKey {
	members := func(policy *partition.Policy, key mad.PKey) []partition.Member {
		if part := policy.Partition(key); part != nil {
			// The members that edits have added come last.
			return slices.SortedFunc(slices.Values(part.Members), func(a, b partition.Member) int { return cmp.Compare(a.GUID, b.GUID) })
		}
		return nil
	}
	all := append(keyRange(keys), mad.DefaultPKey)
	changed := slices.DeleteFunc(slices.Clone(all), func(key mad.PKey) bool { return slices.Equal(members(before, key), members(after, key)) })
	if len(changed) == 0 {
		return all
	}
	return changed
}

func holdsAllThatFits(err error) bool {
	degraded, ok := errors.AsType[*sm.DegradedError](err)
	if !ok {
		return err == nil
	}
	for _, problem := range degraded.Problems {
		if !errors.Is(problem, sm.ErrCapacity) {
			return false
		}
	}
	return true
}

func (r *isolationRun) afterSet(set testfabric.Packet) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sets++
	if err := r.leak(r.inForce); err != nil && r.failure == nil {
		r.failure = fmt.Errorf("after Set(%s) %#x at %v: %w", set.AttributeID.Name(set.Class), set.Modifier, set.To, err)
		r.note("FAULT: %v", r.failure)
	}
	if r.pods != nil && r.random.Float64() < r.mishaps {
		r.pods.churn(set.To)
	}
	if r.random.Float64() >= r.mishaps {
		return
	}
	// The node that has just been written is where a manager's knowledge is most easily out of date.
	node := set.To.Node
	if nodes := r.design.Nodes(); r.random.IntN(2) == 0 {
		node = nodes[r.random.IntN(len(nodes))]
	}
	switch own := r.hosts[0]; {
	case node == own.Node:
	case r.random.IntN(4) > 0 || node == own.Peer.Node:
		r.note("rebooting %v", node)
		r.Reboot(node)
	default:
		r.note("silencing %v", node)
		r.Silence(node)
		time.AfterFunc(time.Duration(r.random.IntN(20))*time.Second, func() { r.Revive(node) })
	}
}
