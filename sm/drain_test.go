package sm_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

func cableAt(port *topology.Port) sm.DrainTarget {
	return sm.DrainTarget{Node: port.Node.GUID(), Port: port.Number}
}

func wholeSwitch(node *topology.Node) sm.DrainTarget { return sm.DrainTarget{Node: node.GUID()} }

// spines returns the switches that have no hosts.
func (r *rig) spines() []*topology.Node {
	return slices.DeleteFunc(slices.Collect(r.design.Switches()), func(node *topology.Node) bool {
		return slices.ContainsFunc(r.hosts, func(host *topology.Port) bool { return host.Peer.Node == node })
	})
}

// trunksOf returns the ports of a switch that lead to other switches.
func trunksOf(node *topology.Node) (ports []*topology.Port) {
	for port, peer := range node.Links() {
		if peer.Node.IsSwitch() {
			ports = append(ports, port)
		}
	}
	return ports
}

// crosses reports whether a packet between two hosts leaves by a port that matches.
func (r *rig) crosses(matches func(*topology.Port) bool) bool {
	for _, from := range r.hosts {
		for _, to := range r.hosts {
			path, err := r.Trace(from, r.LID(to))
			require.NoError(r.t, err)
			if slices.ContainsFunc(path, matches) {
				return true
			}
		}
	}
	return false
}

func (r *rig) usesSwitch(node *topology.Node) bool {
	return r.crosses(func(port *topology.Port) bool { return port.Node == node })
}

func (r *rig) usesCable(end *topology.Port) bool {
	return r.crosses(func(port *topology.Port) bool { return port == end || port == end.Peer })
}

func (m *manager) drains() []sm.Drain {
	m.t.Helper()
	list, err := m.Drains(m.t.Context())
	require.NoError(m.t, err)
	return list
}

func TestADrainedSwitchStaysSoThroughItsReboots(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, spine, began := r.bringUp(sm.Config{}), r.spines()[0], time.Now()
		before := r.state()
		require.NoError(t, m.Drain(t.Context(), wholeSwitch(spine), sm.DrainOptions{Reason: "firmware"}))
		assert.False(t, r.usesSwitch(spine))
		r.requireHealthy()
		for range 3 {
			r.PowerOff(spine)
			r.settle()
			assert.Empty(t, m.Snapshot().Warnings())
			r.Reboot(spine)
			r.settle()
			assert.False(t, r.usesSwitch(spine))
		}
		assert.Equal(t, []sm.Drain{{Target: wholeSwitch(spine), Cause: sm.DrainRequested, Reason: "firmware", Since: began, State: sm.DrainComplete}}, m.drains())

		require.NoError(t, m.Undrain(t.Context(), wholeSwitch(spine)))
		assert.True(t, r.usesSwitch(spine))
		assert.Empty(t, m.drains())
		assert.ErrorIs(t, m.Undrain(t.Context(), wholeSwitch(spine)), sm.ErrNotDrained)
		assert.Len(t, m.events(sm.EventDrained), 1)
		assert.Len(t, m.events(sm.EventUndrained), 1)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, before, r.state())
	})
}

func TestACableIsDrainedByEitherEndAndForATime(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, cable := r.bringUp(sm.Config{}), r.trunks()[3]
		require.NoError(t, m.Drain(t.Context(), cableAt(cable), sm.DrainOptions{Reason: "first", For: time.Second}))
		expires := time.Now().Add(time.Minute)
		require.NoError(t, m.Drain(t.Context(), cableAt(cable.Peer), sm.DrainOptions{Reason: "second", For: time.Minute}))
		time.Sleep(30 * time.Second)
		require.Len(t, m.drains(), 1)
		drain := m.drains()[0]
		assert.Equal(t, sm.Drain{
			Target: cableAt(cable), Peer: cableAt(cable.Peer), Cause: sm.DrainRequested, Reason: "second",
			Since: drain.Since, Expires: expires, State: sm.DrainComplete,
		}, drain)
		assert.False(t, r.usesCable(cable))
		time.Sleep(31 * time.Second)
		assert.Empty(t, m.drains())
		assert.True(t, r.usesCable(cable))

		require.NoError(t, m.Drain(t.Context(), cableAt(cable), sm.DrainOptions{}))
		r.Cut(cable)
		r.settle()
		require.NoError(t, m.Undrain(t.Context(), cableAt(cable.Peer)))
		assert.Empty(t, m.drains())
	})
}

func TestDrainsThatAreRefused(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, standby := r.startPair(sm.Config{}, sm.Config{})
		leaf := r.hosts[4].Peer.Node
		require.NoError(t, m.Drain(t.Context(), cableAt(trunksOf(leaf)[0]), sm.DrainOptions{}))
		r.ResetCounts()
		for target, want := range map[sm.DrainTarget][]*topology.Port{
			wholeSwitch(leaf): r.hosts[3:6], cableAt(trunksOf(leaf)[1]): r.hosts[3:6], wholeSwitch(trunksOf(leaf)[1].Peer.Node): r.hosts[3:6],
			cableAt(r.hosts[7]): r.hosts[7:8], cableAt(r.hosts[7].Peer): r.hosts[7:8],
		} {
			var refusal *sm.CutOffError
			require.ErrorAs(t, m.Drain(t.Context(), target, sm.DrainOptions{}), &refusal)
			assert.Len(t, refusal.Hosts, len(want))
			for _, host := range want {
				assert.ErrorContains(t, refusal, host.String())
			}
		}
		for _, target := range []sm.DrainTarget{{}, {Node: 7}, {Node: leaf.GUID(), Port: 200}, wholeSwitch(r.hosts[1].Node)} {
			assert.ErrorIs(t, m.Drain(t.Context(), target, sm.DrainOptions{}), sm.ErrNoSuchTarget)
			assert.ErrorIs(t, m.Undrain(t.Context(), target), sm.ErrNotDrained)
		}
		spine := wholeSwitch(trunksOf(leaf)[0].Peer.Node)
		assert.ErrorIs(t, m.Drain(t.Context(), spine, sm.DrainOptions{For: -1}), sm.ErrInvalidDrain)
		assert.ErrorIs(t, m.Drain(t.Context(), spine, sm.DrainOptions{Reason: strings.Repeat("x", sm.MaxDrainReason+1)}), sm.ErrInvalidDrain)
		assert.ErrorIs(t, standby.Drain(t.Context(), spine, sm.DrainOptions{}), sm.ErrNotMaster)
		assert.Len(t, m.drains(), 1)
		assert.Zero(t, r.Counts().Sets(mad.AttrLinearForwardingTable))
	})
}

func TestADrainGivesWayWhenHostsHaveNoOtherWay(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, cables := r.bringUp(sm.Config{}), trunksOf(r.hosts[4].Peer.Node)
		require.NoError(t, m.Drain(t.Context(), wholeSwitch(cables[0].Peer.Node), sm.DrainOptions{}))
		r.Cut(cables[1])
		r.settle()
		require.NoError(t, r.CheckReachability())
		assert.Equal(t, sm.DrainNeeded, m.drains()[0].State)
		assert.EqualValues(t, 2*3*9, m.drains()[0].Routes)
		assert.ErrorContains(t, m.Snapshot().Warnings()[0], "still carries routes")
		var degraded *sm.DegradedError
		assert.ErrorAs(t, m.Drain(t.Context(), wholeSwitch(cables[0].Peer.Node), sm.DrainOptions{}), &degraded)

		r.Restore(cables[1])
		r.settle()
		assert.Equal(t, sm.DrainComplete, m.drains()[0].State)
		assert.False(t, r.usesSwitch(cables[0].Peer.Node))
	})
}

func TestADrainIsNotCompleteWhileANeighbourCannotBeWritten(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, spine, leaf := r.bringUp(sm.Config{}), r.spines()[0], r.hosts[4].Peer.Node
		r.Silence(leaf)
		var degraded *sm.DegradedError
		require.ErrorAs(t, m.Drain(t.Context(), wholeSwitch(spine), sm.DrainOptions{}), &degraded)
		assert.True(t, r.usesSwitch(spine))
		assert.Equal(t, sm.DrainMoving, m.drains()[0].State)
		assert.Contains(t, m.drains()[0].Obstacle, leaf.String())
		r.Revive(leaf)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, sm.DrainComplete, m.drains()[0].State)
		assert.False(t, r.usesSwitch(spine))
	})
}

func (r *rig) flap(cables ...*topology.Port) {
	for range 3 {
		for _, cable := range cables {
			r.Cut(cable)
			r.settle()
			r.Restore(cable)
			r.settle()
		}
	}
}

func countStates(list []sm.Drain) map[sm.DrainState]int {
	states := map[sm.DrainState]int{}
	for _, drain := range list {
		states[drain.State]++
	}
	return states
}

func TestAutomaticDrainsLeaveALeafHalfOfItsCapacity(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		m, cables := r.bringUp(sm.Config{}), trunksOf(r.hosts[20].Peer.Node)
		half := len(cables) / 2
		r.flap(cables...)
		assert.Equal(t, map[sm.DrainState]int{sm.DrainComplete: half, sm.DrainDeferred: half}, countStates(m.drains()))
		for i, cable := range cables {
			assert.Equal(t, i >= half, r.usesCable(cable), i)
		}
		// The operator's word counts first.
		require.NoError(t, m.Drain(t.Context(), cableAt(cables[half]), sm.DrainOptions{}))
		assert.True(t, r.usesCable(cables[half-1]))
		require.NoError(t, m.Undrain(t.Context(), cableAt(cables[0])))
		assert.True(t, r.usesCable(cables[0]))
		assert.False(t, r.usesCable(cables[half-1]))
	})
}

func TestAllCablesOfOneBadSpineCanBeDrained(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		m, spine := r.bringUp(sm.Config{}), r.spines()[1]
		r.flap(trunksOf(spine)...)
		assert.Equal(t, map[sm.DrainState]int{sm.DrainComplete: len(trunksOf(spine))}, countStates(m.drains()))
		assert.False(t, r.usesSwitch(spine))
	})
}

func TestErrorTrapsOnEveryLinkDrainNothing(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		r.ResetCounts()
		for range 12 {
			for _, cable := range r.trunks() {
				r.reportErrors(cable, mad.TrapLinkIntegrity, 1, time.Microsecond)
			}
			time.Sleep(time.Second)
		}
		assert.Equal(t, map[sm.DrainState]int{sm.DrainDeferred: len(r.trunks())}, countStates(m.drains()))
		assert.True(t, r.usesCable(r.trunks()[0]))
		assert.LessOrEqual(t, len(m.Snapshot().Warnings()), 17)
	})
}

func TestAdaptiveRoutesKeepOffADrainedSwitch(t *testing.T) {
	simulate(t, "ft2-64", adaptiveDevices(nil), func(t *testing.T, r *rig) {
		m, spine := r.bringUp(adaptively), r.spines()[0]
		choices := func() (count int) {
			for _, neighbour := range spine.Links() {
				for _, host := range r.hosts {
					if slices.Contains(r.Choices(neighbour.Node, r.LID(host)), neighbour.Number) {
						count++
					}
				}
			}
			return count
		}
		require.Greater(t, choices(), len(trunksOf(spine))*len(r.hosts)/2)
		require.NoError(t, m.Drain(t.Context(), wholeSwitch(spine), sm.DrainOptions{}))
		assert.Zero(t, choices())
	})
}
