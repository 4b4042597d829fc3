package sm_test

import (
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// lease is that of derived M_Keys.
const lease = time.Minute

// ownStore returns a Store of one manager's own that outlasts it.
func ownStore() *flakyStore { return &flakyStore{Store: new(sm.MemoryStore)} }

// tenants returns a configuration with no keys, under which only hosts 1 and 2 can talk.
func (r *rig) tenants(store sm.Store) sm.Config {
	return sm.Config{Store: store, Partitions: together(r.hosts[1], r.hosts[2])}
}

// requireProtected checks that each port has a key of its own, and that it is the one which a manager wants.
func (r *rig) requireProtected(m *manager, absent ...*topology.Port) {
	r.t.Helper()
	seen := map[mad.Key]bool{0: true}
	for end := range r.design.EndPorts() {
		if slices.Contains(absent, end) {
			continue
		}
		info := r.PortInfo(end)
		require.False(r.t, seen[info.MKey], "%v has no key of its own", end)
		require.Equal(r.t, m.Keys().MKeys(end.GUID)[0], info.MKey, end)
		require.Equal(r.t, []int{1, 60}, []int{int(info.MKeyProtectBits), int(info.MKeyLeasePeriod)}, end)
		seen[info.MKey] = true
	}
}

// tool returns a client on a host, which sends each SMP once with each key.
func (r *rig) tool(host *topology.Port, keys ...mad.Key) *smp.Client {
	return smp.Options{Attempts: 1, MKeys: keys}.NewClient(r.Connect(r.t, host))
}

// grab tries to give the port at the end of a route every tenant's key.
func (r *rig) grab(client *smp.Client, route smp.Route, port mad.PortNumber) error {
	table := mad.PKeyTable{Keys: [mad.PKeysPerBlock]mad.PKey{mad.DefaultPKey.Full(), sharedKey.Full()}}
	return client.Set(r.t.Context(), route, mad.PKeyTableModifier(port, 0), &table)
}

// within fails the test unless a manager gets ready in time.
func (m *manager) within(limit time.Duration, ready func(*sm.Snapshot) bool) {
	m.t.Helper()
	began := time.Now()
	m.await(ready)
	require.LessOrEqual(m.t, time.Since(began), limit)
}

func warnsOf(cause error) func(*sm.Snapshot) bool {
	return func(s *sm.Snapshot) bool {
		return slices.ContainsFunc(s.Warnings(), func(p sm.Problem) bool { return errors.Is(p, cause) })
	}
}
