package sm_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// gpuCloud is a rail-optimized fabric of 8 hosts with 4 adapters each.
type gpuCloud struct {
	*rig
	machines []topology.Host
}

func simulateGPUs(t *testing.T, test func(*testing.T, *gpuCloud)) {
	design, err := topology.Generate(topology.RailOptimized{Radix: 8, Hosts: 8, Rails: 4}, topology.GenerateOptions{})
	require.NoError(t, err)
	simulateOn(t, design, testfabric.Options{}, func(t *testing.T, r *rig) { test(t, &gpuCloud{r, design.Hosts()}) })
}

func (c *gpuCloud) port(host, rail int) *topology.Port {
	return c.machines[host].Adapters[rail].Port(1)
}

func (c *gpuCloud) names(from, to int) (names []string) {
	for _, host := range c.machines[from:to] {
		names = append(names, host.Name)
	}
	return names
}

// startPair starts a master and a standby on the first host. The default partition is closed, so the fabric is protected.
func (c *gpuCloud) startPair(stores [2]sm.Store) (master, standby *manager) {
	keys := sm.KeyConfig{AllowedManagers: []mad.GUID{c.port(0, 0).GUID, c.port(0, 1).GUID}}
	closed := &partition.Policy{Partitions: []partition.Partition{{Key: mad.DefaultPKey}}}
	master = c.start(c.port(0, 0), sm.Config{Store: stores[0], Priority: 1, Keys: keys, Partitions: closed})
	master.await((*sm.Snapshot).Up)
	standby = c.start(c.port(0, 1), sm.Config{Store: stores[1], Keys: keys, Partitions: closed})
	standby.await((*sm.Snapshot).Warm)
	time.Sleep(3 * time.Second)
	return master, standby
}

func eachKindOfPair(t *testing.T, test func(*testing.T, *gpuCloud, [2]sm.Store)) {
	shared := &sm.MemoryStore{Shared: true}
	for name, stores := range map[string][2]sm.Store{"shared": {shared, shared}, "own": {&sm.MemoryStore{}, &sm.MemoryStore{}}} {
		t.Run(name, func(t *testing.T) { simulateGPUs(t, func(t *testing.T, c *gpuCloud) { test(t, c, stores) }) })
	}
}

// during returns what the history gains through an act and the time that it takes to settle.
func (m *manager) during(act func()) []sm.Event {
	last := m.LastRecorded()
	act()
	time.Sleep(5 * time.Second)
	return m.History(sm.HistoryQuery{After: last}).Events
}

func messages(events []sm.Event) (all []string) {
	for _, event := range events {
		all = append(all, event.Message)
	}
	return all
}

func requireOne(t *testing.T, events []sm.Event, kind sm.EventKind, links int) sm.Event {
	t.Helper()
	require.Len(t, events, 1, "%v", messages(events))
	require.Equal(t, kind, events[0].Kind, events[0].Message)
	require.Len(t, events[0].Links, links)
	return events[0]
}

func TestOneCauseIsOneEvent(t *testing.T) {
	simulateGPUs(t, func(t *testing.T, c *gpuCloud) {
		port := c.port(5, 2)
		leaf := port.Peer.Node
		m := c.bringUp(sm.Config{Names: topology.NameMap{leaf.GUID(): "rack 7"}, Links: sm.LinkConfig{Flaps: -1}})
		event := requireOne(t, m.during(func() { c.Cut(port) }), sm.EventLinkDown, 1)
		assert.Equal(t, sm.Link{Width: port.Width, Speed: port.Speed, Gbps: 400, Ends: [2]sm.LinkEnd{
			{Node: port.Node.GUID(), Number: 1, Type: mad.NodeCA, GUID: port.GUID, Name: port.Node.Description, Host: c.machines[5].Name},
			{Node: leaf.GUID(), Number: port.Peer.Number, Type: mad.NodeSwitch, Name: "rack 7"},
		}}, event.Links[0])
		assert.Equal(t, 400.0, requireOne(t, m.during(func() { c.Restore(port) }), sm.EventLinkUp, 1).Links[0].Gbps)

		uplink := sm.DrainTarget{Node: leaf.GUID(), Port: 8}
		event = requireOne(t, m.during(func() { require.NoError(t, m.Drain(t.Context(), uplink, sm.DrainOptions{})) }), sm.EventDrained, 1)
		assert.Contains(t, event.Message, `between "rack 7" (0x`)

		watched := m.Snapshot().LastEvent()
		event = requireOne(t, m.during(func() { c.Reboot(leaf) }), sm.EventSwitchRestart, 8)
		assert.Equal(t, c.names(4, 8), event.Hosts)
		assert.Contains(t, event.Message, "rack 7")
		assert.LessOrEqual(t, m.Snapshot().LastEvent()-watched, uint64(4))

		requireOne(t, m.during(func() {
			for _, adapter := range c.machines[3].Adapters {
				c.PowerOff(adapter)
				time.Sleep(200 * time.Millisecond)
			}
		}), sm.EventLinkDown, 4)

		slowly := func(change func(*topology.Port), pause time.Duration) func() {
			return func() {
				for i := len(leaf.Ports) - 1; i > 0; i-- {
					change(&leaf.Ports[i])
					time.Sleep(pause)
				}
			}
		}
		requireOne(t, m.during(slowly(c.Cut, 100*time.Millisecond)), sm.EventSwitchGone, 8)
		requireOne(t, m.during(slowly(c.Restore, 2*time.Second)), sm.EventSwitchBack, 8)
	})
}

func TestHistoryOutlivesItsMasters(t *testing.T) {
	eachKindOfPair(t, func(t *testing.T, c *gpuCloud, stores [2]sm.Store) {
		first, second := c.startPair(stores)
		ctx, began := sm.WithActor(t.Context(), "alice"), time.Now()
		require.NoError(t, first.ApplyBatch(ctx, c.tenants()))
		first.during(func() { c.Cut(c.port(2, 1)) })
		midnight := time.Now()
		first.during(func() { c.Cut(c.port(6, 1)) })
		require.NoError(t, first.Drain(ctx, sm.DrainTarget{Node: c.trunks()[0].Node.GUID(), Port: c.trunks()[0].Number}, sm.DrainOptions{}))
		require.NoError(t, first.ApplyBatch(ctx, c.move(2, 3)))
		want := first.History(sm.HistoryQuery{Since: began}).Events
		require.Len(t, want, 5, "%v", messages(want))
		first.crash()

		check := func(m *manager) {
			t.Helper()
			m.await((*sm.Snapshot).Up)
			for _, q := range []struct {
				sm.HistoryQuery
				want []sm.Event
			}{
				{sm.HistoryQuery{Since: began, Limit: 5}, want},
				{sm.HistoryQuery{Since: began, Until: midnight}, want[:2]},
				{sm.HistoryQuery{After: want[2].ID, Limit: 1}, want[3:4]},
				{sm.HistoryQuery{Kinds: []sm.EventKind{sm.EventLinkDown, sm.EventDrained}, Limit: 3}, want[1:4]},
				{sm.HistoryQuery{Host: strings.ToUpper(c.machines[2].Name) + ".example"}, []sm.Event{want[0], want[1], want[4]}},
				{sm.HistoryQuery{Partition: tenantB, Limit: 3}, []sm.Event{want[0], want[2], want[4]}},
			} {
				page := m.History(q.HistoryQuery)
				assert.Equal(t, q.want, page.Events, "%+v", q.HistoryQuery)
				assert.False(t, page.Missed)
			}
		}
		check(second)
		assert.Equal(t, []string{"alice"}, want[3].Actors)
		assert.Equal(t, []string{"alice"}, want[4].Actors)
		second.stop()
		check(c.start(c.port(0, 1), sm.Config{Store: stores[1]}))
	})
}

// meteredStore takes a while for each commit, and can be down.
type meteredStore struct {
	sm.MemoryStore
	down    atomic.Bool
	largest atomic.Int64
}

const commitTime = 300 * time.Millisecond

func (s *meteredStore) Commit(ctx context.Context, epoch sm.Epoch, changes map[string][]byte) error {
	select {
	case <-time.After(commitTime):
	case <-ctx.Done():
	}
	if s.down.Load() {
		return errors.New("down")
	}
	s.largest.Store(max(s.largest.Load(), int64(sizeOf(changes))))
	return s.MemoryStore.Commit(ctx, epoch, changes)
}

func sizeOf(values map[string][]byte) (size int) {
	for _, value := range values {
		size += len(value)
	}
	return size
}

func TestARefusedChangeLeavesNoEvent(t *testing.T) {
	simulateGPUs(t, func(t *testing.T, c *gpuCloud) {
		store := &meteredStore{}
		m := c.bringUp(sm.Config{Store: store})
		store.down.Store(true)
		require.ErrorIs(t, m.ApplyBatch(t.Context(), c.tenants()), sm.ErrStoreUnavailable)
		store.down.Store(false)
		time.Sleep(3 * time.Second)
		m.crash()
		assert.Empty(t, c.bringUp(sm.Config{Store: store}).History(sm.HistoryQuery{Partition: tenantA}).Events)
	})
}

func heapInUse() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

var floodEvents = flag.Int("flood.events", 12000, "how many events TestAFloodOfEventsStaysWithinBounds makes")

// The edits fall at all moments of the history's commits.
func TestAFloodOfEventsStaysWithinBounds(t *testing.T) {
	count := *floodEvents
	simulateGPUs(t, func(t *testing.T, c *gpuCloud) {
		const edits = 20
		store := &meteredStore{}
		m := c.bringUp(sm.Config{Store: store})
		heap, first, slowest := heapInUse(), m.LastRecorded(), time.Duration(0)
		for round := range edits {
			for i := range count / edits {
				m.EmitTrap(c.port(i%8, i%4), fmt.Sprintf("trap %d of round %d: %x", i, round, uint64(i)*0x9e3779b97f4a7c15))
			}
			time.Sleep(1070 * time.Millisecond)
			began := time.Now()
			require.NoError(t, m.UpdatePartitions(t.Context(), func(p *partition.Policy) error { return p.Add(partition.Partition{Key: mad.PKey(round + 1)}) }))
			slowest = max(slowest, time.Since(began))
		}
		time.Sleep(time.Minute)
		state, err := store.Load(t.Context())
		require.NoError(t, err)
		grown := heapInUse() - heap
		t.Logf("%d events: heap +%d KiB, store %d KiB in %d values, largest commit %d KiB, slowest edit %v",
			count, grown>>10, sizeOf(state.Values)>>10, len(state.Values), store.largest.Load()>>10, slowest)
		assert.Less(t, slowest, commitTime+moment)
		assert.Less(t, grown, 16<<20)
		assert.Less(t, sizeOf(state.Values), 2<<20)
		assert.Less(t, store.largest.Load(), int64(64<<10))

		kept := m.History(sm.HistoryQuery{Kinds: []sm.EventKind{sm.EventTrap}}).Events
		m.crash()
		next := c.bringUp(sm.Config{Store: store})
		page := next.History(sm.HistoryQuery{After: first, Kinds: []sm.EventKind{sm.EventPartitions}})
		assert.Len(t, page.Events, edits, "no flood pushes out who changed what")
		assert.True(t, page.Missed)
		assert.Greater(t, len(kept), 5000)
		assert.Equal(t, kept[len(kept)-5000:], next.History(sm.HistoryQuery{After: kept[len(kept)-5001].ID, Kinds: []sm.EventKind{sm.EventTrap}}).Events)
	})
}

func TestEventKindsAreAllListed(t *testing.T) {
	source, err := os.ReadFile("events.go")
	require.NoError(t, err)
	var declared []sm.EventKind
	for _, match := range regexp.MustCompile(`EventKind = "(.*?)"`).FindAllSubmatch(source, -1) {
		declared = append(declared, sm.EventKind(match[1]))
	}
	assert.ElementsMatch(t, declared, sm.EventKinds())
}
