package sm_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

var soakTime = flag.Duration("soak", 0, "run TestSoak for this long in real time, and look for leaks")

const soakTenants = 4

// soak is a pair of managers under all kinds of change, with a model of who may talk to whom.
type soak struct {
	*rig
	random  *rand.Rand
	config  sm.Config
	pair    [2]*manager // the master first
	clients []*sa.Client
	tenant  []mad.PKey // of each client's host
}

func newSoak(r *rig, store sm.Store) *soak {
	s := &soak{rig: r, random: rand.New(rand.NewPCG(1, 2))}
	policy := new(partition.Policy)
	for key := range mad.PKey(soakTenants) {
		require.NoError(r.t, policy.Add(partition.Partition{Key: key + 1, IPoIB: true}))
	}
	managers := []*topology.Port{r.hosts[0], r.hosts[len(r.hosts)-1]}
	r.hosts = r.hosts[1 : len(r.hosts)-1]
	for i, host := range r.hosts {
		s.clients, s.tenant = append(s.clients, sa.NewClient(r.Connect(r.t, host))), append(s.tenant, mad.PKey(i%soakTenants+1))
		require.NoError(r.t, policy.AddMember(s.tenant[i], partition.Member{GUID: host.GUID, Membership: partition.Full}))
	}
	s.config = sm.Config{
		Partitions: policy, Store: store, Election: sm.ElectionConfig{MasterPriority: 15, FailoverAfter: time.Second},
		Links: sm.LinkConfig{FlapPeriod: 10 * time.Second}, Sweep: sm.SweepConfig{Interval: time.Second, FullInterval: time.Minute},
	}
	s.pair[0] = r.start(managers[0], s.config)
	s.pair[0].await((*sm.Snapshot).Up)
	s.pair[1] = r.start(managers[1], s.config)
	return s
}

// healed waits until the master has seen the fabric as it is, and all of that works.
func (s *soak) healed() *sm.Snapshot {
	return s.pair[0].await(func(snapshot *sm.Snapshot) bool {
		if !snapshot.Up() {
			return false
		}
		truth := s.Topology()
		for a, b := range truth.Links() {
			if a.Info.State != mad.PortActive || b.Info.State != mad.PortActive {
				return false
			}
		}
		return len(topology.Diff(truth, snapshot.Fabric())) == 0 && s.CheckReachability() == nil
	})
}

func (s *soak) round() {
	i := s.random.IntN(len(s.hosts))
	switch n := s.random.IntN(20); {
	case n < 6:
		cable := s.trunks()[s.random.IntN(len(s.trunks()))]
		s.Cut(cable)
		s.healed()
		s.Restore(cable)
	case n < 9:
		s.Reboot(s.hosts[i].Node)
	case n < 10:
		// The managers' own switches are spared, so that the roles change only where a round says so.
		if node := s.hosts[i].Peer.Node; node != s.pair[0].port.Peer.Node && node != s.pair[1].port.Peer.Node {
			s.Reboot(node)
		}
	case n < 19:
		s.move(i, mad.PKey(s.random.IntN(soakTenants)+1))
	default:
		s.failOver()
	}
	report, err := routing.Verify(s.t.Context(), s.healed().Tables(), routing.VerifyOptions{})
	require.NoError(s.t, errors.Join(err, report.Err()))
	for range 8 {
		s.use(i, s.random.IntN(len(s.hosts)))
	}
}

func (s *soak) move(i int, to mad.PKey) {
	guid := s.hosts[i].GUID
	require.NoError(s.t, s.pair[0].UpdatePartitions(s.t.Context(), func(policy *partition.Policy) error {
		return errors.Join(policy.RemoveMember(s.tenant[i], guid), policy.AddMember(to, partition.Member{GUID: guid, Membership: partition.Full}))
	}))
	s.tenant[i] = to
}

func (s *soak) failOver() {
	old := s.pair[0]
	s.pair[1].await((*sm.Snapshot).Warm)
	if s.random.IntN(2) == 0 {
		old.stop()
	} else {
		old.crash()
	}
	*old = manager{port: old.port} // the test's clean-up would keep the rest
	s.pair[0] = s.pair[1]
	s.pair[0].await((*sm.Snapshot).Up)
	s.pair[1] = s.start(old.port, s.config)
}

// use has host i look for host j and join a group, and checks what the fabric lets through.
func (s *soak) use(i, j int) {
	ctx, from, to := s.t.Context(), s.hosts[i], s.hosts[j]
	if i == j {
		return
	}
	for key := range mad.PKey(soakTenants) {
		key++
		require.Equal(s.t, s.tenant[i] == key && s.tenant[j] == key, s.Forge(from, to, key.Full()) == nil, "%v to %v in %v", from, to, key)
	}
	if _, err := s.clients[i].Path(ctx, sa.PathQuery{DLID: s.LID(to)}); s.tenant[i] == s.tenant[j] {
		require.NoError(s.t, err)
	} else {
		require.ErrorIs(s.t, err, mad.StatusNoRecords)
	}
	group := mad.GID{0xff, 0x12, 14: byte(s.tenant[i]), 15: byte(j % 16)}
	_, err := s.clients[i].Join(ctx, sa.JoinRequest{MGID: group, Create: &sa.GroupSettings{PKey: s.tenant[i].Full()}})
	require.NoError(s.t, err)
	if s.random.IntN(4) > 0 {
		require.NoError(s.t, s.clients[i].Leave(ctx, sa.Member{MGID: group}))
	}
}

func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		simulate(t, "ft2-64", testfabric.Options{}, func(_ *testing.T, r *rig) {
			s := newSoak(r, &sm.MemoryStore{Shared: true})
			for range 50 {
				s.round()
			}
		})
		return
	}
	design, err := topology.Load("ft3-128")
	require.NoError(t, err)
	store, err := sm.OpenDirStore(t.TempDir())
	require.NoError(t, err)
	store.Shared = true
	s := newSoak(newRig(t, design, testfabric.Options{}), store)
	var heap, goroutines, descriptors []int
	rounds := 0
	for began := time.Now(); time.Since(began) < *soakTime; rounds++ {
		if s.round(); time.Since(began) < *soakTime*time.Duration(len(heap))/60 {
			continue
		}
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		open, err := os.ReadDir("/dev/fd")
		require.NoError(t, err)
		heap, goroutines, descriptors = append(heap, int(memory.HeapAlloc>>10)), append(goroutines, runtime.NumGoroutine()), append(descriptors, len(open))
	}
	for name, samples := range map[string][]int{"KiB of heap": heap, "goroutines": goroutines, "descriptors": descriptors} {
		third := len(samples) / 3
		early, late := slices.Min(samples[third/2:third+third/2]), slices.Min(samples[2*third:])
		t.Logf("%d rounds; the least %s: %d early, %d late", rounds, name, early, late)
		assert.LessOrEqual(t, late, early+early/10, name)
	}
}
