package sm_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

var (
	adaptively         = sm.Config{Vendor: sm.VendorConfig{AdaptiveRouting: true}}
	adaptiveAttributes = []mad.AttributeID{mad.AttrAdaptiveRoutingInfo, mad.AttrAdaptiveGroupTable, mad.AttrAdaptiveForwardingTable}
)

// adaptiveDevices are slow. One adapter in eight is too old to take packets out of order. quirk may be nil.
func adaptiveDevices(quirk func(*topology.Node, *testfabric.Adaptive)) testfabric.Options {
	return testfabric.Options{Timing: testfabric.SlowDevices(), Device: func(n *topology.Node, d *testfabric.Device) {
		if !n.IsSwitch() {
			d.Vendor.OutOfOrder = n.Index()%8 != 3
			return
		}
		d.Vendor.Adaptive.Groups = 64
		if quirk != nil {
			quirk(n, &d.Vendor.Adaptive)
		}
	}}
}

// lastCapableHost is far from the manager.
func (r *rig) lastCapableHost() *topology.Port {
	for _, host := range slices.Backward(r.hosts) {
		if host.Node.Index()%8 != 3 {
			return host
		}
	}
	return nil
}

func (r *rig) adaptiveSwitches() (count int) {
	for node := range r.design.Switches() {
		if r.AdaptiveInfo(node).Enabled {
			count++
		}
	}
	return count
}

// leaveAdaptive has a manager bring the fabric up and go, and then turns adaptive routing on as NVIDIA's would.
func (r *rig) leaveAdaptive() {
	m := r.bringUp(sm.Config{})
	groups, err := m.Snapshot().Tables().PortGroups(r.t.Context(), nil)
	require.NoError(r.t, err)
	m.stop()
	for node := range r.design.Switches() {
		r.EnableAdaptive(node, func(lid mad.LID) []mad.PortNumber {
			if id, found := groups.Group(node, lid); found {
				return groups.Ports(node, id)
			}
			return nil
		})
	}
}

func TestATakeoverSwitchesAdaptiveRoutingOff(t *testing.T) {
	for name, firmware := range map[string]testfabric.Firmware{
		"as inferred": {},
		"tables that cannot be read": {
			Refuses: func(q testfabric.Request) mad.Status {
				if q.IsSMP() && q.AttributeID == mad.AttrAdaptiveForwardingTable {
					return mad.StatusInvalidValue
				}
				return mad.StatusOK
			},
		},
		"tables that read as nonsense": {
			Answers: func(q testfabric.Request, answer []byte) bool {
				for i := 0; q.IsSMP() && q.AttributeID == mad.AttrAdaptiveForwardingTable && i < len(answer); i++ {
					answer[i] = byte(i * 7 % 11)
				}
				return false
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft3-128", adaptiveDevices(nil), func(t *testing.T, r *rig) {
				r.leaveAdaptive()
				r.SetFirmware(firmware)
				before := r.state()
				announcement := fmt.Sprintf("adaptive routing is on at %d switches: it is switched off", r.adaptiveSwitches())

				r.ResetCounts()
				preview, err := sm.DryRun(t.Context(), r.Connect(t, r.hosts[64]), sm.Config{})
				require.NoError(t, err)
				require.Len(t, preview.Notes, 1)
				assert.Contains(t, preview.Notes[0], announcement)
				assert.True(t, slices.ContainsFunc(preview.Writes, func(w sm.Write) bool { return w.Attribute == mad.AttrAdaptiveRoutingInfo }))
				require.Zero(t, r.Counts().Sets())

				var log lockedBuffer
				m := r.start(r.hosts[64], sm.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
				m.await((*sm.Snapshot).Up)
				assert.Zero(t, r.adaptiveSwitches())
				assert.Zero(t, r.Counts().Sets(mad.AttrAdaptiveGroupTable, mad.AttrAdaptiveForwardingTable, mad.AttrMellanoxPortInfo))
				r.requireHealthy()
				require.NoError(t, r.CheckChoices())
				if firmware.Answers == nil {
					assert.Equal(t, before, r.state(), "the static ports are kept")
				}
				r.settle()
				assert.Contains(t, log.String(), announcement)
			})
		})
	}
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestAStandbyOnlyReadsAdaptiveRoutingUntilItTakesOver(t *testing.T) {
	simulate(t, "ft2-64", adaptiveDevices(nil), func(t *testing.T, r *rig) {
		master := r.bringUp(sm.Config{Priority: 9, Vendor: adaptively.Vendor})
		r.start(r.hosts[40], sm.Config{}).await((*sm.Snapshot).Warm)
		require.Zero(t, r.Counts().From(r.hosts[40]).Sets(adaptiveAttributes...))
		require.NotZero(t, r.adaptiveSwitches())
		master.crash()
		time.Sleep(5 * time.Second)
		assert.Zero(t, r.adaptiveSwitches())
		r.requireHealthy()
	})
}

func TestASwitchThatStaysAdaptiveIsAProblem(t *testing.T) {
	simulate(t, "ft2-16", adaptiveDevices(nil), func(t *testing.T, r *rig) {
		r.leaveAdaptive()
		stubborn := r.hosts[15].Peer.Node
		r.SetFirmware(testfabric.Firmware{Refuses: func(q testfabric.Request) mad.Status {
			if q.Node == stubborn && q.IsSet() && q.AttributeID == mad.AttrAdaptiveRoutingInfo {
				return mad.StatusInvalidValue
			}
			return mad.StatusOK
		}})
		problems := r.start(r.hosts[0], sm.Config{}).await((*sm.Snapshot).Configured).Problems()
		require.Len(t, problems, 1)
		assert.ErrorContains(t, problems[0], "switching adaptive routing off")
		assert.Equal(t, 1, r.adaptiveSwitches())
	})
}

func TestOnlyNVIDIAsSwitchesInUseAreAskedAboutAdaptiveRouting(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	var deaf *topology.Node
	for node := range design.Switches() {
		node.Info.DeviceID = 0xd2f0
		if deaf == nil {
			deaf = node
		} else {
			node.Info.VendorID = 0x1175
		}
	}
	simulateOn(t, design, testfabric.Options{}, func(t *testing.T, r *rig) {
		asked := map[*topology.Node]bool{}
		r.SetFilter(func(p testfabric.Packet) bool {
			if p.AttributeID > 0xff00 {
				asked[p.To.Node] = true
			}
			return p.AttributeID > 0xff00
		})
		r.bringUp(sm.Config{}).stop()
		require.Empty(t, asked)
		before := r.state()
		warnings := r.start(r.hosts[9], sm.Config{}).await((*sm.Snapshot).Up).Warnings()
		assert.Equal(t, map[*topology.Node]bool{deaf: true}, asked)
		assert.Contains(t, fmt.Sprint(warnings), "does not say whether it has adaptive routing")
		assert.Equal(t, before, r.state())
	})
}

// watchForLoops fails the test if any choice can take a packet round in a circle after any Set of a route or a group.
func (r *rig) watchForLoops() {
	r.OnSet(func(p testfabric.Packet) {
		if id := p.AttributeID; id == mad.AttrLinearForwardingTable || slices.Contains(adaptiveAttributes, id) {
			err := r.CheckChoices()
			assert.NotErrorIs(r.t, err, testfabric.ErrLoop)
			assert.NotErrorIs(r.t, err, testfabric.ErrOutOfOrder)
		}
	})
}

func TestEveryAdaptiveChoiceArrivesThroughCutsAndReboots(t *testing.T) {
	for seed, name := range []string{"ft2-16", "ft2-64", "ft3-128", "rail-128"} {
		t.Run(name, func(t *testing.T) {
			options := adaptiveDevices(func(_ *topology.Node, a *testfabric.Adaptive) { a.LinearWritesApply = seed%2 == 0 })
			simulate(t, name, options, func(t *testing.T, r *rig) {
				config := adaptively
				config.Links.Flaps = -1
				m := r.bringUp(config)
				far, leaf := r.lastCapableHost(), r.hosts[0].Peer.Node
				whole := r.Choices(leaf, r.LID(far))
				check := func() {
					t.Helper()
					r.settle()
					require.Empty(t, m.await((*sm.Snapshot).Up).Warnings())
					require.Equal(t, len(slices.Collect(r.design.Switches())), r.adaptiveSwitches())
					require.NoError(t, r.CheckChoices())
					r.requireHealthy()
				}
				check()
				require.Greater(t, len(whole), 1)
				if len(r.hosts) <= 16 {
					r.watchForLoops()
				}

				random, trunks := rand.New(rand.NewPCG(uint64(seed), 1)), r.trunks()
				random.Shuffle(len(trunks), func(i, j int) { trunks[i], trunks[j] = trunks[j], trunks[i] })
				for _, cable := range trunks[:3] {
					r.Cut(cable)
					check()
				}
				for _, node := range []*topology.Node{trunks[3].Peer.Node, far.Node} {
					r.Reboot(node)
					check()
				}
				for _, cable := range trunks[:3] {
					r.Restore(cable)
				}
				check()
				require.NoError(t, m.Rebalance(t.Context()))
				check()
				assert.Equal(t, whole, r.Choices(leaf, r.LID(far)))

				r.ResetCounts()
				require.NoError(t, m.Sweep(t.Context()))
				assert.Zero(t, r.Counts().Sets(), "a fabric that is right gets no Set")

				require.NoError(t, m.Reload(t.Context(), sm.Config{}))
				assert.Zero(t, r.adaptiveSwitches())
				r.requireHealthy()
			})
		})
	}
}

func TestSwitchesRecoverFromACutBeforeTheManagerActs(t *testing.T) {
	simulate(t, "ft2-16", adaptiveDevices(nil), func(t *testing.T, r *rig) {
		r.bringUp(adaptively).crash()
		leaf := r.hosts[0].Peer.Node
		r.Cut(leaf.Port(r.Choices(leaf, r.LID(r.lastCapableHost()))[0]))
		lost := map[bool]int{}
		for _, to := range r.hosts[1:] {
			for range 8 {
				if errors.Is(r.Deliver(r.hosts[0], to, mad.DefaultPKey), testfabric.ErrLinkDown) {
					lost[to.Node.Index()%8 != 3]++
				}
			}
		}
		assert.Zero(t, lost[true])
	})
}

func TestATakeoverChangesNoGroup(t *testing.T) {
	for _, warm := range []bool{true, false} {
		simulate(t, "ft3-128", adaptiveDevices(nil), func(t *testing.T, r *rig) {
			first := r.bringUp(sm.Config{Priority: 9, Vendor: adaptively.Vendor})
			r.Cut(r.trunks()[5]) // so that the groups are not numbered as a fresh start would
			r.settle()
			var second *manager
			if warm {
				second = r.start(r.hosts[100], adaptively)
				second.await((*sm.Snapshot).Warm)
			}
			first.crash()
			r.ResetCounts()
			if !warm {
				second = r.start(r.hosts[100], adaptively)
			}
			require.Empty(t, second.await((*sm.Snapshot).Up).Warnings())
			r.settle()
			assert.Zero(t, r.Counts().Sets(adaptiveAttributes...))
			assert.Zero(t, r.Counts().Sets(mad.AttrLinearForwardingTable, mad.AttrMellanoxPortInfo))
			r.Cut(r.trunks()[70])
			r.settle()
			require.NoError(t, r.CheckChoices())
			assert.Greater(t, len(r.Choices(r.hosts[0].Peer.Node, r.LID(r.lastCapableHost()))), 1)
		})
	}
}

func TestAdaptiveRoutingOfAnotherManagerIsSetUpAnew(t *testing.T) {
	simulate(t, "ft2-64", adaptiveDevices(nil), func(t *testing.T, r *rig) {
		r.leaveAdaptive()
		require.ErrorIs(t, r.CheckChoices(), testfabric.ErrOutOfOrder)
		require.Empty(t, r.bringUp(adaptively).Snapshot().Warnings())
		require.NoError(t, r.CheckChoices())
		assert.Greater(t, len(r.Choices(r.hosts[0].Peer.Node, r.LID(r.lastCapableHost()))), 1)
	})
}

func TestASwitchThatDiffersLeavesWorkingStaticRoutes(t *testing.T) {
	for name, c := range map[string]struct {
		quirk   func(*testfabric.Adaptive)
		warning string
	}{
		"routes":  {func(a *testfabric.Adaptive) { a.OtherRouteModifier = true }, "has stopped answering"},
		"groups":  {func(a *testfabric.Adaptive) { a.OtherGroupModifier = true }, "reads the modifier in another way"},
		"too old": {func(a *testfabric.Adaptive) { a.Groups = 0 }, "lacks the adaptive routing"},
	} {
		for _, only := range []string{"", "leaf003", "spine001"} {
			t.Run(name+"/"+only, func(t *testing.T) {
				options := adaptiveDevices(func(n *topology.Node, a *testfabric.Adaptive) {
					if only == "" || n.Description == only {
						c.quirk(a)
					}
				})
				simulate(t, "ft2-64", options, func(t *testing.T, r *rig) {
					m := r.bringUp(adaptively)
					assert.Contains(t, fmt.Sprint(m.Snapshot().Warnings()), c.warning)
					assert.Zero(t, r.adaptiveSwitches())
					require.NoError(t, r.CheckChoices())
					r.requireHealthy()
				})
			})
		}
	}
}

func TestGroupsFollowDrains(t *testing.T) {
	simulate(t, "ft2-16", adaptiveDevices(nil), func(t *testing.T, r *rig) {
		m := r.bringUp(adaptively)
		leaf, lid := r.hosts[0].Peer.Node, r.LID(r.lastCapableHost())
		whole := r.Choices(leaf, lid)
		r.OnSet(func(testfabric.Packet) { assert.NoError(t, r.CheckChoices()) })
		for _, target := range []sm.DrainTarget{{Node: leaf.GUID(), Port: whole[0]}, {Node: leaf.Port(whole[0]).Peer.Node.GUID()}} {
			require.NoError(t, m.Drain(t.Context(), target, sm.DrainOptions{}))
			assert.NotContains(t, r.Choices(leaf, lid), whole[0], "no packet may take the cable once Drain has returned")
			r.settle()
			assert.Equal(t, whole[1:], r.Choices(leaf, lid))
			require.NoError(t, m.Undrain(t.Context(), target))
			r.settle()
			assert.Equal(t, whole, r.Choices(leaf, lid))
		}
	})
}
