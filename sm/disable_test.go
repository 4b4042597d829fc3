package sm_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

func (m *manager) disable(port *topology.Port) error {
	return m.DisablePort(m.t.Context(), port.Node.GUID(), port.Number, "ticket 7")
}

func (m *manager) enable(port *topology.Port) error {
	return m.EnablePort(m.t.Context(), port.Node.GUID(), port.Number)
}

func (m *manager) disabledPorts() []sm.DisabledPort {
	m.t.Helper()
	list, err := m.DisabledPorts(m.t.Context())
	require.NoError(m.t, err)
	return list
}

func (r *rig) isDisabled(port *topology.Port) bool {
	return r.PortInfo(port).PhysState == mad.PhysDisabled
}

// forbidTraffic fails the test if a port is taken beyond Init from now on.
func (r *rig) forbidTraffic(port *topology.Port) {
	r.OnSet(func(testfabric.Packet) { assert.Less(r.t, r.PortInfo(port).State, mad.PortArmed) })
}

func TestADisabledCableLosesNothingAndStaysDisabledThroughReboots(t *testing.T) {
	for name, pick := range map[string]func(*rig) *topology.Port{
		"the port by which SMPs arrive": func(r *rig) *topology.Port { return uplinksOf(r.hosts[4])[0] },
		"the port by which they leave":  func(r *rig) *topology.Port { return uplinksOf(r.hosts[4])[0].Peer },
		"a port that they do not pass":  func(r *rig) *topology.Port { return uplinksOf(r.hosts[4])[1] },
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				m, port, began := r.bringUp(sm.Config{}), pick(r), time.Now()
				r.OnSet(func(testfabric.Packet) { assert.Empty(t, r.severedPairs(r.hosts)) })
				require.NoError(t, m.disable(port))
				assert.Less(t, time.Since(began), time.Second)
				assert.True(t, r.isDisabled(port))
				seen := m.Snapshot().Fabric()
				assert.Equal(t, mad.PhysDisabled, seen.Node(port.Node.GUID()).Port(port.Number).Info.PhysState)
				assert.Equal(t, mad.PhysPolling, seen.Node(port.Peer.Node.GUID()).Port(port.Peer.Number).Info.PhysState)

				r.forbidTraffic(port)
				for _, node := range []*topology.Node{port.Node, port.Peer.Node, port.Node, port.Node} {
					r.Reboot(node)
					time.Sleep(15 * time.Second)
					assert.True(t, r.isDisabled(port))
					assert.True(t, m.Snapshot().Up(), m.Snapshot().Problems())
				}
				assert.Equal(t, []sm.DisabledPort{{Target: cableAt(port), Peer: cableAt(port.Peer), Reason: "ticket 7", Since: began, Down: true}}, m.disabledPorts())
				assert.ErrorIs(t, m.Undrain(t.Context(), sm.DrainTarget{Node: 7}), sm.ErrNotDrained)

				r.OnSet(nil)
				require.NoError(t, m.enable(port.Peer))
				time.Sleep(10 * time.Minute)
				r.requireHealthy()
				assert.True(t, r.usesCable(port))
				assert.Empty(t, m.disabledPorts())
				assert.ErrorIs(t, m.enable(port), sm.ErrNotDisabled)
				assert.Len(t, m.events(sm.EventPortDisabled), 1)
				assert.Len(t, m.events(sm.EventPortEnabled), 1)
			})
		})
	}
}

func TestAHostIsDisabledAtItsSwitch(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, host := r.bringUp(sm.Config{}), r.hosts[4]
		require.NoError(t, m.disable(host))
		require.NoError(t, m.disable(host))
		assert.ErrorIs(t, m.Undrain(t.Context(), cableAt(host.Peer)), sm.ErrNotDrained)
		assert.Empty(t, m.drains())
		r.forbidTraffic(host)
		r.Reboot(host.Peer.Node)
		time.Sleep(15 * time.Second)
		assert.True(t, r.isDisabled(host.Peer))
		assert.True(t, m.Snapshot().Up(), m.Snapshot().Problems())
		require.Len(t, m.disabledPorts(), 1)
		r.OnSet(nil)
		require.NoError(t, m.enable(host))
		r.settle()
		assert.True(t, r.Reaches(host, r.hosts[0], mad.DefaultPKey))
	})
}

func TestAnEmptyPortIsDisabledAndAnotherToolsIsEnabled(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, empty, foreign := r.bringUp(sm.Config{}), r.hosts[4].Peer, r.hosts[1].Peer
		r.Cut(empty)
		require.NoError(t, smp.NewClient(r.Connect(t, r.hosts[2])).DisablePort(t.Context(), smp.Directed(1), foreign.Number))
		r.settle()
		require.NoError(t, m.disable(empty))
		r.Restore(empty)
		require.NoError(t, m.Sweep(t.Context()))
		assert.True(t, r.isDisabled(empty) && r.isDisabled(foreign))
		require.NoError(t, m.enable(empty))
		require.NoError(t, m.enable(foreign))
		r.settle()
		assert.Empty(t, r.severedPairs(r.hosts))
	})
}

func TestADisabledCableThatIsTheOnlyWayCanBeEnabledAgain(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, cables := r.bringUp(sm.Config{}), uplinksOf(r.hosts[4])
		require.NoError(t, m.disable(cables[0]))
		r.Cut(cables[1])
		r.settle()
		var degraded *sm.DegradedError
		require.ErrorAs(t, m.enable(cables[0]), &degraded, "its switch is out of reach")
		r.Restore(cables[1])
		r.settle()
		assert.False(t, r.isDisabled(cables[0]))

		require.NoError(t, m.disable(cables[0]))
		r.Cut(cables[1])
		r.forbidTraffic(cables[0])
		r.Reboot(cables[0].Node)
		time.Sleep(15 * time.Second)
		assert.False(t, r.isDisabled(cables[0]))
		assert.True(t, r.isDisabled(cables[0].Peer))
		r.OnSet(nil)
		require.NoError(t, m.enable(cables[0]))
		r.settle()
		assert.Empty(t, r.severedPairs(r.hosts))
	})
}

func TestDisablingThatIsRefused(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, cables := r.bringUp(sm.Config{}), uplinksOf(r.hosts[4])
		require.NoError(t, m.disable(cables[0]))
		for port, hosts := range map[*topology.Port]int{cables[1]: 3, r.hosts[0]: 1, r.hosts[0].Peer: 1} {
			var refusal *sm.CutOffError
			require.ErrorAs(t, m.disable(port), &refusal)
			assert.Len(t, refusal.Hosts, hosts)
		}
		leaf := cables[0].Node.GUID()
		for _, target := range []sm.DrainTarget{{}, {Node: 7, Port: 1}, {Node: leaf}, {Node: leaf, Port: 200}} {
			assert.ErrorIs(t, m.DisablePort(t.Context(), target.Node, target.Port, ""), sm.ErrNoSuchTarget)
			assert.ErrorIs(t, m.EnablePort(t.Context(), target.Node, target.Port), sm.ErrNotDisabled)
		}
		assert.ErrorIs(t, m.DisablePort(t.Context(), leaf, 1, strings.Repeat("x", sm.MaxDrainReason+1)), sm.ErrInvalidDrain)
		assert.Len(t, m.disabledPorts(), 1)
	})
}
