package sm_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

var defaultBroadcast = mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)

// audience is a multicast group as its members know it.
type audience struct {
	*rig
	mgid    mad.GID
	mlid    mad.LID
	members map[*topology.Port]mad.JoinState
}

func (r *rig) saClient(host *topology.Port) *sa.Client { return sa.NewClient(r.Connect(r.t, host)) }

// gather has hosts join a group as full members, and creates it if need be.
func (r *rig) gather(mgid mad.GID, hosts ...*topology.Port) *audience {
	a := &audience{rig: r, mgid: mgid, members: map[*topology.Port]mad.JoinState{}}
	for _, host := range hosts {
		a.join(host, mad.JoinFull)
	}
	return a
}

func (a *audience) join(host *topology.Port, state mad.JoinState) {
	a.t.Helper()
	record, err := a.saClient(host).Join(a.t.Context(), sa.JoinRequest{MGID: a.mgid, State: state, Create: &sa.GroupSettings{QKey: 0xb1b}})
	require.NoError(a.t, err)
	if a.members[host] = record.JoinState; a.mlid != record.MLID { // a hook may be reading it
		a.mlid = record.MLID
	}
}

func (a *audience) leave(host *topology.Port) {
	a.t.Helper()
	require.NoError(a.t, a.saClient(host).Leave(a.t.Context(), sa.Member{MGID: a.mgid, State: a.members[host]}))
	delete(a.members, host)
}

// requireDelivery checks that each member's packet reaches each other receiver once, and nobody else.
func (a *audience) requireDelivery() {
	a.t.Helper()
	for sender := range a.members {
		want, got := map[string]int{}, map[string]int{}
		for member, state := range a.members {
			if member != sender && state.Receives() {
				want[member.String()] = 1
			}
		}
		for port, copies := range a.Multicast(sender, a.mlid, mad.DefaultPKey) {
			got[port.String()] = copies
		}
		require.Equal(a.t, want, got, "from %v to %v", sender, a.mlid)
	}
}

func TestMulticastReachesEachReceiverOnce(t *testing.T) {
	for name, shape := range map[string]topology.Shape{
		"two levels": topology.TwoLevel{Leaves: 4, Spines: 3, Hosts: 5, Radix: 36}, "three levels": topology.ThreeLevel{Radix: 6, Pods: 3},
		"torus": topology.Torus{Side: 3, Hosts: 2},
	} {
		t.Run(name, func(t *testing.T) {
			design, err := topology.Generate(shape, topology.GenerateOptions{Shuffle: true})
			require.NoError(t, err)
			simulateOn(t, design, testfabric.Options{}, churnMulticast)
		})
	}
}

func churnMulticast(t *testing.T, r *rig) {
	random, trunks := rand.New(rand.NewPCG(1, 1)), r.trunks()
	r.bringUp(sm.Config{Links: sm.LinkConfig{Flaps: -1}})
	groups := []*audience{r.gather(defaultBroadcast, r.hosts...), r.gather(mad.GID{0xff, 0x12, 15: 1}, r.hosts[0]), r.gather(mad.GID{0xff, 0x12, 15: 2}, r.hosts[0])}
	r.settle()
	r.OnSet(func(p testfabric.Packet) {
		for _, g := range groups {
			if p.AttributeID == mad.AttrMulticastForwardingTable {
				for _, copies := range r.Multicast(r.hosts[0], g.mlid, mad.DefaultPKey) {
					assert.Equal(t, 1, copies, "a loop, while the tables are half written")
				}
			}
		}
	})
	var cut []*topology.Port
	for range 25 {
		for range 6 {
			if g, host := groups[random.IntN(3)], r.hosts[1+random.IntN(len(r.hosts)-1)]; g.members[host] != 0 && random.IntN(2) == 0 {
				g.leave(host)
			} else {
				g.join(host, 1<<random.IntN(4))
			}
		}
		// Two cables are out at a time, which parts none of these fabrics. Those of a tree are preferred.
		if len(cut) == 2 {
			r.Restore(cut[0])
			cut = cut[1:]
		}
		random.Shuffle(len(trunks), func(i, j int) { trunks[i], trunks[j] = trunks[j], trunks[i] })
		next := trunks[slices.IndexFunc(trunks, func(p *topology.Port) bool {
			return !slices.Contains(cut, p) && slices.Contains(r.MFT(p.Node, groups[0].mlid), p.Number)
		})]
		r.Cut(next)
		cut = append(cut, next)
		time.Sleep(5 * time.Second) // writes that were under way over the cable have to time out
		r.settle()
		for _, g := range groups {
			g.requireDelivery()
		}
	}
}

func TestMulticastSurvivesASwitchReboot(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(_ *testing.T, r *rig) {
		r.bringUp(sm.Config{})
		g := r.gather(defaultBroadcast, r.hosts...)
		r.settle()
		for _, peer := range r.hosts[0].Peer.Node.Links() {
			if peer.Node.IsSwitch() {
				r.Reboot(peer.Node)
				r.settle()
				g.requireDelivery()
			}
		}
	})
}

func TestHostsBehindACutAreAskedToJoinAgain(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		m, far := r.bringUp(sm.Config{}), r.hosts[len(r.hosts)-1]
		g := r.gather(defaultBroadcast, r.hosts[0], r.hosts[1], far)
		uplinks := slices.DeleteFunc(r.trunks(), func(p *topology.Port) bool { return p.Node != far.Peer.Node && p.Peer.Node != far.Peer.Node })
		for _, port := range uplinks {
			r.Cut(port)
		}
		time.Sleep(time.Minute)
		groups, err := m.Groups()
		require.NoError(t, err)
		require.Len(t, groups[0].Members, 2)
		asked := r.Reregistrations(far)
		for _, port := range uplinks {
			r.Restore(port)
		}
		r.settle()
		assert.Greater(t, r.Reregistrations(far), asked, "its own link never went down, so nothing else tells it")
		delete(g.members, far)
		g.requireDelivery()
		g.join(far, mad.JoinFull)
		r.settle()
		g.requireDelivery()
	})
}

func TestJoinStormSharesItsWrites(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.bringUp(sm.Config{})
		r.SetFaults(testfabric.Faults{Latency: time.Millisecond})
		r.ResetCounts()
		g := r.gather(defaultBroadcast)
		for _, host := range r.hosts {
			g.mlid, g.members[host] = mad.MinMulticastLID, mad.JoinFull
			client := r.saClient(host)
			go func() {
				_, err := client.Join(t.Context(), sa.JoinRequest{MGID: g.mgid})
				assert.NoError(t, err)
			}()
		}
		r.settle()
		g.requireDelivery()
		assert.Less(t, r.Counts().Sets(mad.AttrMulticastForwardingTable), len(r.hosts)/2)
	})
}

func TestNewGroupCostsOnlyItsOwnSwitches(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.bringUp(sm.Config{})
		for n := range 3 * mad.MLIDsPerBlock {
			r.ResetCounts()
			g := r.gather(mad.GID{0xff, 0x12, 15: byte(n)}, r.hosts[1:3]...)
			time.Sleep(moment)
			g.requireDelivery()
			require.LessOrEqual(t, r.Counts().Sets(mad.AttrMulticastForwardingTable), 2)
		}
	})
}
