package sm_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// carriesRoutes reports whether a switch sends any host's LID out by port.
func (r *rig) carriesRoutes(port *topology.Port) bool {
	table := r.LFT(port.Node)
	for _, host := range r.hosts {
		if table[r.LID(host)] == byte(port.Number) {
			return true
		}
	}
	return false
}

func TestFaultsHeal(t *testing.T) {
	faults := map[string]func(*rig){
		"pulled cable":             func(r *rig) { r.Cut(r.trunks()[20]) },
		"cable on the way to most": func(r *rig) { r.Cut(r.trunks()[0]) },
		"reseated cable":           func(r *rig) { r.Cut(r.trunks()[9]); r.Restore(r.trunks()[9]) },
		"rebooted leaf":            func(r *rig) { r.Reboot(r.hosts[100].Peer.Node) },
		"rebooted own leaf":        func(r *rig) { r.Reboot(r.hosts[0].Peer.Node) },
		"rebooted spine":           func(r *rig) { r.Reboot(r.trunks()[len(r.trunks())-1].Peer.Node) },
		"dead switch":              func(r *rig) { r.PowerOff(r.trunks()[0].Peer.Node) },
		"rebooted host":            func(r *rig) { r.Reboot(r.hosts[7].Node) },
		"own cable reseated":       func(r *rig) { r.Cut(r.hosts[0]); r.Restore(r.hosts[0]) },
		"swapped hosts": func(r *rig) {
			r.Cable(r.hosts[5], r.hosts[77].Peer)
			r.Cable(r.hosts[77], r.hosts[5].Peer)
		},
	}
	for name, fault := range faults {
		for by, lost := range map[string]bool{"trap": false, "light sweep": true} {
			t.Run(name+" by "+by, func(t *testing.T) {
				simulate(t, "ft3-128", testfabric.Options{}, func(t *testing.T, r *rig) {
					m := r.bringUp(sm.Config{})
					lids := r.state().LIDs
					r.SetFaults(testfabric.Faults{LoseTraps: lost})
					fault(r)
					// A switch that has lost its master's LID can send it no trap.
					if r.settle(); lost || name == "rebooted own leaf" {
						time.Sleep(10 * time.Second)
					}
					r.settle()
					r.requireHealthy()
					assert.True(t, m.Snapshot().Up(), m.Snapshot().Problems())
					assert.NotEmpty(t, slices.Concat(m.events(sm.EventLinkDown), m.events(sm.EventSwitchGone), m.events(sm.EventSwitchRestart)))
					if name != "dead switch" {
						assert.Equal(t, lids, r.state().LIDs)
					}
				})
			})
		}
	}
}

func TestNoPacketLoopsDuringARepair(t *testing.T) {
	simulate(t, "ft3-128", testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		var loops []error
		checked := 0
		r.OnSet(func(set testfabric.Packet) {
			if set.AttributeID != mad.AttrLinearForwardingTable {
				return
			}
			checked++
			for _, host := range r.hosts {
				if _, err := r.Trace(set.To, r.LID(host)); errors.Is(err, testfabric.ErrLoop) {
					loops = append(loops, err)
				}
			}
		})
		for i := 0; i < len(r.trunks()); i += 23 {
			r.Cut(r.trunks()[i])
			r.settle()
		}
		require.NoError(t, m.Rebalance(t.Context()))
		r.settle()
		assert.NotZero(t, checked)
		assert.Empty(t, loops)
		r.requireHealthy()
	})
}

func TestFullSweepUndoesTampering(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.bringUp(sm.Config{})
		before := r.state()
		r.SetRoute(r.hosts[0].Peer.Node, r.LID(r.hosts[9]), 1)
		r.SetPKeys(r.hosts[4], 0xffff, 0x8123)
		r.EditPortInfo(r.hosts[6], func(info *mad.PortInfo) { info.MasterSMLID = 99 })
		time.Sleep(16 * time.Minute)
		assert.Equal(t, before, r.state())
		assert.Equal(t, r.LID(r.hosts[0]), r.PortInfo(r.hosts[6]).MasterSMLID)
	})
}

func TestBabblingTrapIsOneEvent(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		m, port := r.bringUp(sm.Config{}), r.hosts[3].Peer
		for range 100 {
			notice := mad.Notice{Generic: true, Trap: mad.TrapLinkIntegrity}
			notice.Details[4] = byte(port.Number)
			r.Trap(port, notice)
			synctest.Wait()
		}
		events := m.events(sm.EventTrap)
		require.Len(t, events, 1)
		assert.Equal(t, port.Node.GUID(), events[0].Node)
		assert.Equal(t, port.Number, events[0].Port)
		assert.Zero(t, r.PendingTraps())
	})
}

func TestNewDescriptionIsSeen(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		m, node := r.bringUp(sm.Config{}), r.hosts[3].Node
		r.Rename(node, "renamed")
		r.settle()
		assert.Equal(t, "renamed", m.Snapshot().Fabric().Node(node.GUID()).Description)
	})
}

func TestRepairTouchesLittle(t *testing.T) {
	simulate(t, "ft3-128", testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		cable, since := r.trunks()[20], m.Snapshot().LastEvent()
		r.ResetCounts()
		r.Cut(cable)
		time.Sleep(moment)
		r.requireHealthy()
		assert.Less(t, r.Counts().Gets(mad.AttrNodeInfo), 10, "no rediscovery")
		assert.Zero(t, r.Counts().Sets(mad.AttrPortInfo, mad.AttrPKeyTable))
		var kinds []sm.EventKind
		for event := range m.Events(t.Context(), since) {
			if kinds = append(kinds, event.Kind); event.Kind == sm.EventUp {
				break
			}
		}
		assert.Equal(t, []sm.EventKind{sm.EventLinkDown, sm.EventUp}, kinds)

		r.Restore(cable)
		r.settle()
		assert.True(t, r.carriesRoutes(cable))
	})
}

func TestOrdinaryChangesBringNoFullSweep(t *testing.T) {
	simulate(t, "ft3-128", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.SetFaults(wire)
		r.bringUp(sm.Config{})
		r.ResetCounts()
		cable, host := r.trunks()[20], r.hosts[7]
		for _, change := range []func(){
			func() { r.Cut(cable) }, func() { r.Restore(cable) }, func() { r.Reboot(host.Node) },
			func() { r.PowerOff(host.Node) }, func() { r.Reboot(host.Node) },
		} {
			change()
			time.Sleep(time.Minute)
		}
		assert.Less(t, r.Counts().Gets(mad.AttrNodeInfo), len(r.hosts))
	})
}

func TestCableThatNeverHoldsBringsEverFewerFullSweeps(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		cable := r.trunks()[0]
		r.Cut(cable)
		r.bringUp(sm.Config{})
		sweeps := 0
		r.SetFilter(func(p testfabric.Packet) bool {
			if p.To == r.hosts[5] && p.AttributeID == mad.AttrNodeDescription {
				sweeps++
			}
			return false
		})
		for range 600 {
			r.Restore(cable)
			r.Cut(cable)
			time.Sleep(time.Second)
		}
		r.SetFilter(nil)
		assert.Equal(t, 5, sweeps, "after 10, 20, 40, 80 and 160 seconds")
	})
}

func TestFlappingCableIsDamped(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		m, cable := r.bringUp(sm.Config{}), r.trunks()[9]
		for flap := range 3 {
			require.True(t, r.carriesRoutes(cable), "before flap %d", flap)
			r.Cut(cable)
			r.settle()
			r.Restore(cable)
			r.settle()
		}
		assert.False(t, r.carriesRoutes(cable) || r.carriesRoutes(cable.Peer))
		assert.Len(t, m.events(sm.EventLinkDamped), 1)
		require.Len(t, m.Snapshot().Warnings(), 1)
		assert.ErrorContains(t, m.Snapshot().Warnings()[0], "flaps")
		r.requireHealthy()

		time.Sleep(6 * time.Minute)
		assert.True(t, r.carriesRoutes(cable))
		assert.Empty(t, m.Snapshot().Warnings())
	})
}

// A link can restart unseen, and a late Set then arm one end. That end refuses to become Active, because of the other.
func TestALinkThatIsArmedAtOneEndOnlyHeals(t *testing.T) {
	design, err := topology.Generate(topology.Named("ft2-16"), topology.GenerateOptions{})
	require.NoError(t, err)
	simulateRacing(t, design, testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		neighbour, front := r.hosts[2], r.hosts[1].Peer
		require.Same(t, front.Node, neighbour.Peer.Node)
		r.SetFaults(testfabric.Faults{LoseTraps: true})
		r.Cut(front)
		r.Restore(front)

		client, route := smp.NewClient(r.Connect(t, neighbour)), smp.Directed(neighbour.Number)
		info, err := client.PortInfo(t.Context(), route, front.Number)
		require.NoError(t, err)
		info = info.Unchanged()
		info.State = mad.PortArmed
		require.NoError(t, client.Set(t.Context(), route, uint32(front.Number), &info))

		time.Sleep(time.Minute)
		require.Empty(t, m.Snapshot().Problems())
		r.requireHealthy()
	})
}
