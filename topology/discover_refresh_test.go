package topology_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// asManager returns options that acknowledge each change, as a subnet manager's do.
func (l *lab) asManager() topology.DiscoverOptions {
	return topology.DiscoverOptions{OnSwitch: func(ctx context.Context, node *topology.Node) error {
		if !node.Switch.PortStateChange {
			return nil
		}
		info, err := l.client.SetSwitchInfo(ctx, node.Ports[0].Route(), node.Switch)
		if err == nil {
			node.Switch = info
		}
		return err
	}}
}

// bringUp configures the fabric and discovers it.
func (l *lab) bringUp(t testing.TB) *topology.Fabric {
	t.Helper()
	l.Configure(l.design.Local)
	l.SetFaults(testfabric.Faults{LoseTraps: true})
	found, problems := l.discover(t)
	require.Empty(t, problems)
	l.ResetCounts()
	return found
}

func (l *lab) refresh(t testing.TB, old *topology.Fabric, nodes ...*topology.Node) (*topology.Fabric, []topology.Problem) {
	t.Helper()
	found, err := l.asManager().Refresh(t.Context(), l.client, old, nodes...)
	return found, problemsOf(t, found, err)
}

// requireCurrent compares a refreshed fabric with a new discovery.
func (l *lab) requireCurrent(t testing.TB, refreshed *topology.Fabric, note ...any) {
	t.Helper()
	fresh, _ := l.discover(t)
	require.Empty(t, cmp.Diff(inventory(fresh), inventory(refreshed)), note...)
	l.requirePathsWork(t, refreshed)
}

func TestAQuietSweepAsksEachSwitchOnce(t *testing.T) {
	inLab(t, "ft3-128", func(t *testing.T, l *lab) {
		old := l.bringUp(t)
		spine := old.Node(l.node("pod03-spine01").GUID())
		spine.Switch.LifeTimeValue++ // none of the signs of a change
		swept, problems := l.refresh(t, old)
		assert.Same(t, old, swept)
		assert.Empty(t, problems)
		assert.Equal(t, 80, l.Counts().Gets(mad.AttrSwitchInfo))
		assert.Equal(t, 80+1, l.Counts().Gets())

		spine.Switch.LinearFDBTop++
		swept, _ = l.refresh(t, old)
		assert.Equal(t, spine.Switch.LinearFDBTop-1, swept.Node(spine.GUID()).Switch.LinearFDBTop)
	})
}

func TestRefreshFollowsEachCableFromEitherEndWithoutATimeout(t *testing.T) {
	for _, fabric := range []string{"ft2-16", oddCabling} {
		inLab(t, fabric, func(t *testing.T, l *lab) {
			for a, b := range l.design.Links() {
				if names := a.Node.Description + b.Node.Description; strings.Contains(names, "leaf002") || strings.Contains(names, "leaf003") {
					continue // they are placed as leaf001 is
				}
				for _, told := range [][]*topology.Node{nil, {a.Node}, {b.Node}} {
					old := l.bringUp(t)
					before, began := inventory(old), time.Now()
					l.Cut(a)
					cut, problems := l.refresh(t, old, told...)
					require.Empty(t, problems, a)
					l.requireCurrent(t, cut, "cut at %v, told of %v", a, told)
					require.Equal(t, before, inventory(old))

					l.Restore(a)
					if told != nil && (!told[0].IsSwitch() || cut.Node(told[0].GUID()) == nil) {
						told = nil // no trap comes from there
					}
					restored, problems := l.refresh(t, cut, told...)
					require.Empty(t, problems, a)
					l.requireCurrent(t, restored, "restored at %v, told of %v", a, told)
					require.Zero(t, time.Since(began), a)
				}
			}
		})
	}
}

func TestRefreshAfterATrapReadsOnlyTheTwoSwitches(t *testing.T) {
	inLab(t, "ft3-128", func(t *testing.T, l *lab) {
		old := l.bringUp(t)
		port := l.node("pod05-leaf02").Port(7)
		l.Cut(port)
		l.refresh(t, old, port.Node)
		assert.Equal(t, 2, l.Counts().Gets(mad.AttrNodeDescription))
		assert.Less(t, l.Counts().Gets(), 40)
	})
}

func TestRefreshEqualsDiscoveryAfterRandomEvents(t *testing.T) {
	for seed, fabric := range []string{"ft2-16", "ft2-16", oddCabling, oddCabling} {
		inLab(t, fabric, func(t *testing.T, l *lab) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			anyPort := func() *topology.Port {
				node := l.design.Nodes()[random.IntN(len(l.design.Nodes()))]
				return &node.Ports[1+random.IntN(len(node.Ports)-1)]
			}
			for round := range 15 {
				known, events := l.bringUp(t), ""
				for range 3 {
					for range 1 + random.IntN(4) {
						port, other, kind := anyPort(), anyPort(), random.IntN(5)
						[]func(){
							func() { l.Cut(port) }, func() { l.Restore(port) }, func() { l.Cable(port, other) },
							func() { l.Reboot(port.Node) }, func() { l.PowerOff(port.Node); l.Reboot(l.design.Local.Node) },
						}[kind]()
						events += fmt.Sprintln(kind, port, other)
					}
					began := time.Now()
					var problems []topology.Problem
					known, problems = l.refresh(t, known, l.troubled(known, seed%2 == 1)...)
					require.Empty(t, problems, "round %d:\n%s", round, events)
					l.requireCurrent(t, known, "round %d:\n%s", round, events)
					require.Zero(t, time.Since(began), "round %d:\n%s", round, events)
				}
				for _, node := range l.design.Nodes() {
					l.Reboot(node)
				}
				for a, b := range l.design.Links() {
					l.Cable(a, b)
				}
			}
		})
	}
}

// troubled returns the switches that raise a trap, in place of the nothing that asks for a sweep, if byTrap is set.
func (l *lab) troubled(known *topology.Fabric, byTrap bool) []*topology.Node {
	var nodes []*topology.Node
	for node := range known.Switches() {
		if byTrap && l.SwitchInfo(node).PortStateChange {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func TestRefreshDropsASilentSwitchAndTakesItBack(t *testing.T) {
	for _, name := range []string{"spine000", "leaf002", "leaf000"} {
		inLab(t, "ft2-16", func(t *testing.T, l *lab) {
			old := l.bringUp(t)
			l.Silence(l.node(name))
			without, problems := l.refresh(t, old)
			require.NotEmpty(t, problems)
			require.ErrorIs(t, problems[0], umad.ErrTimeout)
			l.requireCurrent(t, without)

			still, again := l.refresh(t, without)
			assert.Len(t, again, len(problems))
			if name != "spine000" { // there the ports have been read by other ways, and say so
				assert.Same(t, without, still)
			}

			l.Revive(l.node(name))
			back, problems := l.refresh(t, still)
			assert.Empty(t, problems)
			assert.Equal(t, inventory(old), inventory(back))
		})
	}
}

func TestASweepReadsAgainAPortThatDidNotAnswer(t *testing.T) {
	inLab(t, "ft2-16", func(t *testing.T, l *lab) {
		old := l.bringUp(t)
		port := l.node("leaf001").Port(2)
		l.Cut(port)
		l.SetFilter(func(p testfabric.Packet) bool { return p.To.Node == port.Node && uint8(p.Modifier) == 2 })
		stale, problems := l.refresh(t, old)
		require.Len(t, problems, 1)
		l.SetFilter(nil)
		swept, problems := l.refresh(t, stale)
		assert.Empty(t, problems)
		l.requireCurrent(t, swept)
	})
}

func TestADuplicateLeavesSweepsUnchanged(t *testing.T) {
	inLab(t, "ft2-16", func(t *testing.T, l *lab) {
		old := l.bringUp(t)
		l.Impersonate(l.node("node00001"), l.node("node00015"))
		l.Reboot(l.node("node00001"))
		first, _ := l.refresh(t, old)
		assert.Equal(t, mad.PortActive, first.Node(l.node("node00015").GUID()).Port(1).Info.State)
		second, problems := l.refresh(t, first)
		assert.Same(t, first, second)
		require.Len(t, problems, 1)
		assert.ErrorIs(t, problems[0], topology.ErrDuplicateGUID)
	})
}

// A tool that is not the manager looks when the manager has long acknowledged the change and activated the links.
func TestRefreshFindsWhatAnotherManagerHasDealtWith(t *testing.T) {
	for name, change := range map[string]func(l *lab) []*topology.Node{
		"hosts swapped": func(l *lab) []*topology.Node {
			a, b := l.node("node00005").Port(1), l.node("node00009").Port(1)
			l.Cable(a, b.Peer)
			l.Cable(b, a.Peer)
			return []*topology.Node{a.Peer.Node}
		},
		"spines swapped on the way": func(l *lab) []*topology.Node {
			a, b := l.node("leaf000").Port(5), l.node("leaf000").Port(6)
			l.Cable(a, b.Peer)
			l.Cable(b, a.Peer)
			return []*topology.Node{a.Node}
		},
		"the way cut": func(l *lab) []*topology.Node {
			l.Cut(l.node("leaf000").Port(5))
			return []*topology.Node{l.node("spine000")}
		},
		"renamed": func(l *lab) []*topology.Node {
			l.Rename(l.node("node00007"), "db1 mlx5_0")
			return []*topology.Node{l.node("node00007")}
		},
	} {
		inLab(t, "ft2-16", func(t *testing.T, l *lab) {
			old := l.bringUp(t)
			told := change(l)
			l.Configure(l.design.Local)
			found, err := topology.Refresh(t.Context(), l.client, old, told...)
			require.NoError(t, err, name)
			l.requireCurrent(t, found, name)
		})
	}
}

func TestRefreshNeedsADiscovery(t *testing.T) {
	inLab(t, "ft2-16", func(t *testing.T, l *lab) {
		_, err := topology.Refresh(t.Context(), l.client, l.design)
		require.ErrorContains(t, err, "only a fabric that was discovered")
	})
}

func BenchmarkRefresh(b *testing.B) {
	for _, name := range []string{"ft3-8k", "ft3-44k"} {
		b.Run(name, func(b *testing.B) {
			design, err := topology.Load(name)
			require.NoError(b, err)
			l := newLab(b, design)
			old := l.bringUp(b)
			b.Run("sweep", func(b *testing.B) {
				for b.ReportAllocs(); b.Loop(); {
					found, _ := l.refresh(b, old)
					require.Same(b, old, found)
				}
			})
			// The paths to most of the fabric lead over the second cable.
			for i, port := range []*topology.Port{l.node("pod05-leaf05").Port(40), design.Local.Peer.Node.Port(33)} {
				b.Run([]string{"cut", "cut on the way"}[i], func(b *testing.B) {
					for b.ReportAllocs(); b.Loop(); {
						l.Restore(port)
						l.Cut(port)
						found, _ := l.refresh(b, old, port.Node)
						require.Nil(b, found.Node(port.Node.GUID()).Port(port.Number).Peer)
					}
				})
			}
		})
	}
}

func TestACableLostDuringAManagersWalkHidesNothing(t *testing.T) {
	const latency = time.Millisecond
	for name, walk := range map[string]func(context.Context, *lab, *topology.Fabric) (*topology.Fabric, error){
		"discovery": func(ctx context.Context, l *lab, _ *topology.Fabric) (*topology.Fabric, error) {
			return l.asManager().Discover(ctx, l.client)
		},
		"refresh": func(ctx context.Context, l *lab, known *topology.Fabric) (*topology.Fabric, error) {
			return l.asManager().Refresh(ctx, l.client, known, known.Nodes()...)
		},
	} {
		for moment := range 100 {
			inLab(t, "ft2-16", func(t *testing.T, l *lab) {
				known := l.bringUp(t)
				// The first cable between switches is on the way to most of the fabric.
				var trunk *topology.Port
				for port, peer := range l.node("leaf").Links() {
					if trunk == nil && peer.Node.IsSwitch() {
						trunk = port
					}
				}
				l.SetFaults(testfabric.Faults{LoseTraps: true, Latency: latency})
				defer time.AfterFunc(time.Duration(moment)*latency+latency/2, func() { l.Cut(trunk) }).Stop()
				found, err := walk(t.Context(), l, known)
				require.NoError(t, err, "%s, moment %d", name, moment)
				require.Len(t, found.Nodes(), len(known.Nodes()), "%s, moment %d", name, moment)
			})
		}
	}
}
