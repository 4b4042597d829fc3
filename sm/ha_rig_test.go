package sm_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/topology"
)

// wire makes packets take time, so that things can happen in the middle of a pass.
var wire = testfabric.Faults{Latency: 20 * time.Microsecond}

// simulateSmall runs a test on two spines and four leaves, with three hosts each.
func simulateSmall(t *testing.T, options testfabric.Options, test func(*testing.T, *rig)) {
	t.Helper()
	design, err := topology.Generate(topology.TwoLevel{Leaves: 4, Spines: 2, Hosts: 3}, topology.GenerateOptions{})
	require.NoError(t, err)
	options.Device = func(_ *topology.Node, d *testfabric.Device) { d.PartitionCap = min(d.PartitionCap, 32) }
	simulateOn(t, design, options, func(t *testing.T, r *rig) {
		r.SetFaults(wire)
		test(t, r)
	})
}

// startPair brings up a master on the first host, and a warm standby of lower priority on the last.
func (r *rig) startPair(first, second sm.Config) (master, standby *manager) {
	r.t.Helper()
	return r.startUnlistedPair(r.withStandby(first), second)
}

// withStandby allows a manager on the last host.
func (r *rig) withStandby(config sm.Config) sm.Config {
	config.Keys.AllowedManagers = []mad.GUID{r.hosts[len(r.hosts)-1].GUID}
	return config
}

// startUnlistedPair is startPair without telling the master of the standby.
func (r *rig) startUnlistedPair(first, second sm.Config) (master, standby *manager) {
	r.t.Helper()
	first.Priority, second.Priority = 9, 5
	master, standby = r.bringUp(first), r.start(r.hosts[len(r.hosts)-1], second)
	standby.await((*sm.Snapshot).Warm)
	r.settle()
	return master, standby
}

// freeze stops a manager's packets and its election, as SIGSTOP does.
func (m *manager) freeze() (thaw func()) {
	resume := m.Freeze()
	m.process.Pause()
	thaw = sync.OnceFunc(func() { m.process.Resume(); resume() })
	m.t.Cleanup(thaw)
	return thaw
}

// freezeChecked is freeze with a check of the lease. As it thaws, the manager's loop runs for a moment before its
// election does. If the lease has run out, only the SMPs that were already being sent may leave in that moment.
func (r *rig) freezeChecked(m *manager) (thaw func()) {
	const lease, underWay = 200 * time.Millisecond, 2 // one of the loop, and one that looks into an earlier pause
	resume, since, master := m.Freeze(), time.Now(), m.Snapshot().Role() == mad.SMMaster
	m.process.Pause()
	sent := func() int {
		counts := r.Counts().From(m.port)
		return counts.Gets() + counts.Sets() - counts.Gets(mad.AttrSMInfo) - counts.Sets(mad.AttrSMInfo)
	}
	thaw = sync.OnceFunc(func() {
		before, lapsed := sent(), master && time.Since(since) > lease
		m.process.Resume()
		time.Sleep(time.Millisecond)
		if stale := sent() - before; lapsed && stale > underWay {
			r.t.Errorf("%v has sent %d SMPs without a lease", m.port.GUID, stale)
		}
		resume()
	})
	m.t.Cleanup(thaw)
	return thaw
}

func inRole(role mad.SMState) func(*sm.Snapshot) bool {
	return func(s *sm.Snapshot) bool { return s.Role() == role }
}

func suffers(cause error) func(*sm.Snapshot) bool {
	return func(s *sm.Snapshot) bool {
		return slices.ContainsFunc(s.Problems(), func(p sm.Problem) bool { return errors.Is(p, cause) })
	}
}

// requireMaster checks that every port takes m for its master.
func (r *rig) requireMaster(m *manager) {
	r.t.Helper()
	for end := range r.design.EndPorts() {
		require.Equal(r.t, r.LID(m.port), r.PortInfo(end).MasterSMLID, end)
	}
}

// isolate cuts a switch off from the other switches.
func (r *rig) isolate(node *topology.Node) (heal func()) {
	cables := slices.DeleteFunc(r.trunks(), func(p *topology.Port) bool { return p.Node != node && p.Peer.Node != node })
	for _, port := range cables {
		r.Cut(port)
	}
	return func() {
		for _, port := range cables {
			r.Restore(port)
		}
	}
}

const sharedKey mad.PKey = 0x10

// together returns a policy under which only the given hosts can talk to each other.
func together(hosts ...*topology.Port) *partition.Policy {
	tenant := partition.Partition{Key: sharedKey}
	for _, host := range hosts {
		tenant.Members = append(tenant.Members, partition.Member{GUID: host.GUID, Membership: partition.Full})
	}
	return &partition.Policy{Partitions: []partition.Partition{tenant}}
}

// only makes the given hosts the members of sharedKey.
func only(hosts ...*topology.Port) func(*partition.Policy) error {
	return func(p *partition.Policy) error {
		p.Partition(sharedKey).Members = together(hosts...).Partitions[0].Members
		return nil
	}
}

func admit(host *topology.Port) func(*partition.Policy) error {
	return func(p *partition.Policy) error {
		return p.AddMember(sharedKey, partition.Member{GUID: host.GUID, Membership: partition.Full})
	}
}

func expel(host *topology.Port) func(*partition.Policy) error {
	return func(p *partition.Policy) error { return p.RemoveMember(sharedKey, host.GUID) }
}

func (r *rig) isMember(host *topology.Port) bool {
	return slices.Contains(r.PKeys(host), sharedKey.Full())
}

// forbidKey fails the test if host is given sharedKey from now on.
func (r *rig) forbidKey(host *topology.Port) {
	r.OnSet(func(testfabric.Packet) {
		if r.isMember(host) {
			r.t.Errorf("%v was given %v", host, sharedKey)
		}
	})
}

// flakyStore is one manager's way to a Store.
type flakyStore struct {
	sm.Store
	down  atomic.Bool
	delay atomic.Int64
	// stalled holds calls back for as long as it is set.
	stalled atomic.Bool
}

var errStoreDown = errors.New("no route to the store")

func (s *flakyStore) reach(ctx context.Context) error {
	for wait := time.Duration(s.delay.Load()); wait > 0 || s.stalled.Load(); wait = 0 {
		select {
		case <-time.After(max(wait, 10*time.Millisecond)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.down.Load() {
		return errStoreDown
	}
	return nil
}

func (s *flakyStore) Load(ctx context.Context) (sm.StoredState, error) {
	if err := s.reach(ctx); err != nil {
		return sm.StoredState{}, err
	}
	return s.Store.Load(ctx)
}

func (s *flakyStore) Acquire(ctx context.Context) (sm.Epoch, error) {
	if err := s.reach(ctx); err != nil {
		return 0, err
	}
	return s.Store.Acquire(ctx)
}

func (s *flakyStore) Commit(ctx context.Context, epoch sm.Epoch, changes map[string][]byte) error {
	if err := s.reach(ctx); err != nil {
		return err
	}
	return s.Store.Commit(ctx, epoch, changes)
}

// disk is a Store that can fill up, lose all, or be put back to a backup.
type disk struct {
	shared  bool
	content atomic.Pointer[sm.MemoryStore]
	full    atomic.Bool
	backup  sm.StoredState
}

var errDiskFull = errors.New("no space left on device")

func newDisk(shared bool) *disk {
	d := &disk{shared: shared}
	d.empty()
	return d
}

func (d *disk) Load(ctx context.Context) (sm.StoredState, error) { return d.content.Load().Load(ctx) }

func (d *disk) Acquire(ctx context.Context) (sm.Epoch, error) {
	if d.full.Load() {
		return 0, errDiskFull
	}
	return d.content.Load().Acquire(ctx)
}

func (d *disk) Commit(ctx context.Context, epoch sm.Epoch, changes map[string][]byte) error {
	if d.full.Load() {
		return errDiskFull
	}
	return d.content.Load().Commit(ctx, epoch, changes)
}

// policy returns what the disk holds, or nil if that cannot be read.
func (d *disk) policy() *policy.Stored {
	state, _ := d.Load(context.Background())
	stored, _ := policy.Decode(state.Values, policy.NewFile(nil))
	return stored
}

// backUp does nothing in the middle of a change. Such a backup says that ports may hold either policy, so they cannot contradict it.
func (d *disk) backUp() {
	isReal := func(key mad.PKey) bool { return key != markKey }
	if stored := d.policy(); stored != nil && !slices.ContainsFunc(stored.Pending(), isReal) && !stored.Hold().Active() {
		d.backup, _ = d.Load(context.Background())
	}
}

func (d *disk) empty() { d.content.Store(&sm.MemoryStore{Shared: d.shared}) }

func (d *disk) restore() {
	ctx, old := context.Background(), &sm.MemoryStore{Shared: d.shared}
	for range d.backup.Epoch {
		_, _ = old.Acquire(ctx)
	}
	_ = old.Commit(ctx, d.backup.Epoch, d.backup.Values) // fails only if there is no backup
	d.content.Store(old)
}

// isCopying picks the packets by which managers copy their state.
func isCopying(p testfabric.Packet) bool { return link.Carries(&p.Header) }
