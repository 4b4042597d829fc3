package sm_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// promptly is how long, in simulated time, a repair or a change of policy may take, whatever else is going on.
const promptly = 100 * time.Millisecond

// onSlowDevices runs a test on a built-in fabric whose devices take time and have short queues.
func onSlowDevices(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Helper()
	simulate(t, name, testfabric.Options{Timing: testfabric.SlowDevices()}, test)
}

// within fails the test unless done comes to hold in the given time.
func (r *rig) within(limit time.Duration, what string, done func() bool) {
	r.t.Helper()
	began := time.Now()
	for !done() {
		require.Less(r.t, time.Since(began), limit, what)
		time.Sleep(min(max(time.Millisecond, time.Since(began)/20), limit-time.Since(began)))
	}
}

// severedPairs returns the pairs of hosts that cannot talk, with one sender for each leaf.
func (r *rig) severedPairs(hosts []*topology.Port) (pairs [][2]*topology.Port) {
	leaves := map[*topology.Node]bool{}
	for _, from := range hosts {
		if leaves[from.Peer.Node] {
			continue
		}
		leaves[from.Peer.Node] = true
		for _, to := range hosts {
			if from != to && !r.Reaches(from, to, mad.DefaultPKey) {
				pairs = append(pairs, [2]*topology.Port{from, to})
			}
		}
	}
	return pairs
}

// requireRepair follows a fault that has broken routes, and checks that all of hosts can talk again in the given time.
func (r *rig) requireRepair(limit time.Duration, hosts []*topology.Port) {
	r.t.Helper()
	pairs := r.severedPairs(hosts)
	require.NotEmpty(r.t, pairs, "the fault broke no route")
	r.within(limit, "the routes are repaired", func() bool {
		for len(pairs) > 0 && r.Reaches(pairs[0][0], pairs[0][1], mad.DefaultPKey) {
			pairs = pairs[1:]
		}
		if len(pairs) == 0 {
			pairs = r.severedPairs(hosts)
		}
		return len(pairs) == 0
	})
}

// uplinksOf returns the ports of a host's switch that lead to other switches.
func uplinksOf(host *topology.Port) (ports []*topology.Port) {
	for port, peer := range host.Peer.Node.Links() {
		if peer.Node.IsSwitch() {
			ports = append(ports, port)
		}
	}
	return ports
}

// hostsNotOn returns the hosts of all leaves but one.
func (r *rig) hostsNotOn(leaf *topology.Node) []*topology.Port {
	return slices.DeleteFunc(slices.Clone(r.hosts), func(host *topology.Port) bool { return host.Peer.Node == leaf })
}

// sweepInBackground starts a full sweep. The channel gets its outcome.
func (m *manager) sweepInBackground() <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- m.Sweep(m.t.Context()) }()
	return ended
}
