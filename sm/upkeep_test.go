package sm_test

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

var (
	upkeepFabric = flag.String("upkeep.fabric", "", "the fabric on which spines are drained and cables decay, in place of a small one")
	upkeepSeed   = flag.Uint64("upkeep.seed", 0, "picks the hosts and the cables for those tests")
)

func upkeepFabricOr(small string) string {
	if *upkeepFabric != "" {
		return *upkeepFabric
	}
	return small
}

func (m *manager) warnings(cause error) []sm.Problem {
	return slices.DeleteFunc(slices.Clone(m.Snapshot().Warnings()), func(p sm.Problem) bool { return !errors.Is(p, cause) })
}

func (r *rig) routesOn(cable *topology.Port) (routes int) {
	r.crosses(func(port *topology.Port) bool {
		if port == cable {
			routes++
		}
		return false
	})
	return routes
}

// lossCheck looks after each write to a switch's tables for a packet that would be lost.
type lossCheck struct {
	*rig
	group *audience
	// senders holds a host of each leaf, since all hosts of a leaf take the same ways.
	senders []*topology.Port
	byLID   map[mad.LID]*topology.Port
	tables  map[*topology.Node][]byte

	writes, pairs, lost, copied int
	// brokenSince is set while some member of the group misses another's packets, and gaps holds how long that has lasted each time.
	brokenSince time.Time
	gaps        []time.Duration
}

func (r *rig) checkForLoss(group *audience) *lossCheck {
	c, leaves := &lossCheck{rig: r, group: group, byLID: map[mad.LID]*topology.Port{}}, map[*topology.Node]bool{}
	for _, host := range r.hosts {
		if !leaves[host.Peer.Node] {
			c.senders = append(c.senders, host)
		}
		leaves[host.Peer.Node], c.byLID[r.LID(host)] = true, host
	}
	c.tables = map[*topology.Node][]byte{}
	for node := range r.design.Switches() {
		c.tables[node] = r.LFT(node)
	}
	r.OnSet(func(p testfabric.Packet) {
		switch p.AttributeID {
		case mad.AttrLinearForwardingTable:
			c.checkSwitch(p.To.Node, mad.LID(64*p.Modifier))
		case mad.AttrMulticastForwardingTable:
			c.checkGroup()
		default:
		}
	})
	return c
}

// checkSwitch follows each entry that a write has changed. The ways between hosts that it concerns all go on from
// this switch, so they arrive if that from here does. Each is also tried from a host, and from all if it does not arrive.
func (c *lossCheck) checkSwitch(node *topology.Node, first mad.LID) {
	c.writes++
	before, now := c.tables[node], c.LFT(node)
	c.tables[node] = now
	for lid := first; lid < first+64; lid++ {
		to := c.byLID[lid]
		if to == nil || before[lid] == now[lid] {
			continue
		}
		senders := c.senders[c.pairs%len(c.senders):][:1]
		if _, err := c.Trace(&node.Ports[0], lid); err != nil {
			senders = c.senders
		}
		for _, from := range senders {
			c.pairs++
			if from != to && !c.Reaches(from, to, mad.DefaultPKey) {
				c.lost++
			}
		}
	}
}

func (c *lossCheck) checkGroup() {
	c.writes++
	broken := false
	for from := range c.group.members {
		copies := c.Multicast(from, c.group.mlid, mad.DefaultPKey)
		for to := range c.group.members {
			switch {
			case to != from && copies[to] == 0:
				broken = true
			case copies[to] > 1 || to == from && copies[to] > 0:
				c.copied++
			}
		}
	}
	if broken && c.brokenSince.IsZero() {
		c.brokenSince = time.Now()
	} else if !broken && !c.brokenSince.IsZero() {
		c.gaps, c.brokenSince = append(c.gaps, time.Since(c.brokenSince)), time.Time{}
	}
}

// A switch forwards a multicast packet by all ports of its entry but the one by which it came, so a tree that has a new
// cable before it has lost the old one is a loop. A group therefore has a gap when its tree moves, and at no other time.
func TestDrainingEachSpineInTurnLosesNoUnicastAndLoopsNoMulticast(t *testing.T) {
	simulate(t, upkeepFabricOr("ft2-64"), testfabric.Options{}, func(t *testing.T, r *rig) {
		m, random := r.bringUp(sm.Config{}), rand.New(rand.NewPCG(*upkeepSeed, 0))
		var members []*topology.Port
		for _, i := range random.Perm(len(r.hosts))[:24] {
			members = append(members, r.hosts[i])
		}
		group := r.gather(defaultBroadcast, members...)
		r.settle()
		check, before, treesMoved := r.checkForLoss(group), r.state().LFTs, 0
		for _, spine := range r.spines() {
			if len(r.MFT(spine, group.mlid)) > 0 {
				treesMoved++
			}
			require.NoError(t, m.Drain(t.Context(), wholeSwitch(spine), sm.DrainOptions{}))
			assert.Empty(t, r.MFT(spine, group.mlid))
			for _, neighbour := range spine.Links() {
				for lid, exit := range check.tables[neighbour.Node] {
					if check.byLID[mad.LID(lid)] != nil && exit == byte(neighbour.Number) {
						require.Fail(t, "a route still crosses the spine", "LID %d at %v", lid, neighbour)
					}
				}
			}
			require.NoError(t, m.Undrain(t.Context(), wholeSwitch(spine)))
		}
		time.Sleep(15 * time.Minute)
		t.Logf("%d spines, %d writes, %d pairs, %d lost; the tree moved %d times, with gaps of %v", len(r.spines()), check.writes, check.pairs, check.lost, treesMoved, check.gaps)
		require.Len(t, check.gaps, treesMoved)
		assert.Less(t, slices.Max(check.gaps), 5*time.Millisecond)
		assert.Zero(t, check.lost)
		assert.Zero(t, check.copied)
		assert.True(t, slices.EqualFunc(before, r.state().LFTs, slices.Equal), "the routes have settled back")
		group.requireDelivery()
	})
}

func TestRoutesFollowAChangeOfRate(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		m, cable := r.bringUp(sm.Config{}), uplinksOf(r.hosts[20])[1]
		before := r.routesOn(cable)
		r.Degrade(cable, mad.Width1x, mad.SDR)
		r.settle()
		assert.Less(t, r.routesOn(cable), before/4)
		require.Len(t, m.events(sm.EventLinkRate), 1)
		assert.Regexp(t, `from 4x \w+ to 1x SDR`, m.events(sm.EventLinkRate)[0].Message)
		assert.Len(t, m.warnings(sm.ErrBadLink), 1)

		r.Degrade(cable, 0, 0)
		time.Sleep(10 * time.Minute)
		assert.Equal(t, before, r.routesOn(cable))
		assert.Len(t, m.events(sm.EventLinkRate), 2)
		assert.Empty(t, m.Snapshot().Warnings())
	})
}

func TestDriftIsReportedAndMovesBackOnlyIfAllowed(t *testing.T) {
	for _, after := range []time.Duration{time.Minute, -time.Minute} {
		simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
			m, before := r.bringUp(sm.Config{SettleAfter: after}), r.state().LFTs
			for _, change := range []func(*topology.Port){r.Cut, r.Restore} {
				for i := range 5 {
					change(r.trunks()[7*i])
					r.settle()
				}
			}
			drifted := r.state().LFTs
			require.NotEqual(t, before, drifted)
			time.Sleep(time.Minute)
			drift, err := m.Drift()
			require.NoError(t, err)
			assert.Positive(t, drift.LIDs)
			assert.Equal(t, after > 0, drift.Settling)
			assert.Equal(t, drifted, r.state().LFTs, "it is measured first")

			time.Sleep(3 * time.Minute)
			drift, err = m.Drift()
			require.NoError(t, err)
			assert.False(t, drift.Settling)
			assert.Equal(t, after > 0, drift.LIDs == 0)
			assert.Equal(t, after > 0, slices.EqualFunc(before, r.state().LFTs, slices.Equal))
			assert.Equal(t, after < 0, slices.EqualFunc(drifted, r.state().LFTs, slices.Equal))
		})
	}
}

func TestAGoneSwitchAndAFlappingHostAreWarningsAndEvents(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m, spine := r.bringUp(sm.Config{}), r.spines()[1]
		r.PowerOff(spine)
		r.flap(r.hosts[4])
		require.Len(t, m.warnings(sm.ErrSwitchGone), 1)
		assert.ErrorContains(t, m.warnings(sm.ErrSwitchGone)[0], spine.String())
		require.Len(t, m.warnings(sm.ErrBadLink), 1)
		assert.Equal(t, r.hosts[4].GUID, m.warnings(sm.ErrBadLink)[0].Port.GUID)
		r.Reboot(spine)
		time.Sleep(6 * time.Minute)
		assert.Empty(t, m.Snapshot().Warnings())
		for _, kind := range []sm.EventKind{sm.EventSwitchGone, sm.EventSwitchBack, sm.EventLinkHealth} {
			assert.Len(t, m.events(kind), 1, kind)
		}
	})
}

// A round over the links begins each 15 minutes. Midway all links have a burst of errors for an hour.
func TestDecayingCablesAreDrainedBeforeTheirLimit(t *testing.T) {
	simulate(t, upkeepFabricOr("ft2-64"), testfabric.Options{Seed: *upkeepSeed}, func(t *testing.T, r *rig) {
		const step, burstFrom, burstTo = 5 * time.Minute, 2 * time.Hour, 3 * time.Hour
		m, began := r.bringUp(sm.Config{Sweep: sm.SweepConfig{Interval: time.Hour, FullInterval: -1}}), time.Now()
		noise, trunks := testfabric.Noise{Wander: 0.1}, r.trunks()
		r.SetNoise(noise)
		decaying, leaves := map[sm.DrainTarget]*topology.Port{}, map[*topology.Node]int{}
		for _, i := range rand.New(rand.NewPCG(*upkeepSeed, 1)).Perm(len(trunks)) {
			port := trunks[i]
			// No switch is to lose more cables than it can spare.
			if len(decaying) == 20 || 2*leaves[port.Node] >= len(trunksOf(port.Node))-1 || 2*leaves[port.Peer.Node] >= len(trunksOf(port.Peer.Node))-1 {
				continue
			}
			leaves[port.Node]++
			leaves[port.Peer.Node]++
			r.Decay(port, 1e-8, time.Duration(45+7*len(decaying))*time.Minute)
			decaying[cableAt(port)], decaying[cableAt(port.Peer)] = port, port
		}
		drained, highest := map[*topology.Port]bool{}, health.BER(0)
		for len(drained) < 10 {
			time.Sleep(step)
			age := time.Since(began).Truncate(step)
			require.Less(t, age, 24*time.Hour)
			for _, drain := range m.drains() {
				port := decaying[drain.Target]
				require.NotNil(t, port, "a sound cable is drained after %v: %v", age, drain)
				require.Equal(t, sm.DrainFailing, drain.Cause)
				if !drained[port] && drain.State == sm.DrainComplete {
					r.SetNoise(testfabric.Noise{}) // to read the cable's own rate
					drained[port], highest = true, max(highest, r.RawRate(port))
					t.Log(port, "is drained after", age, "at", r.RawRate(port))
					assert.False(t, r.carriesRoutes(port) || r.carriesRoutes(port.Peer))
				}
			}
			noise.Interference = 0
			if age >= burstFrom && age < burstTo {
				noise.Interference = 1e-3
			}
			r.SetNoise(noise)
		}
		t.Logf("all ten were drained after %v, at raw rates of up to %v", time.Since(began).Round(step), highest)
		assert.Greater(t, time.Since(began), burstTo)
		code := health.RS544
		if trunks[0].Speed <= mad.EDR {
			code = health.RS528
		}
		assert.Less(t, highest, code.RawLimit())
		assert.Len(t, m.events(sm.EventLinkDamped), 10)
		assert.Empty(t, m.events(sm.EventUndrained))
	})
}

func TestAFailingCableIsNamedAndReturnsOnceReplaced(t *testing.T) {
	for _, noDrain := range []bool{false, true} {
		simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
			m := r.bringUp(sm.Config{Health: sm.HealthConfig{Interval: time.Minute, NoDrain: noDrain}})
			cable, host := uplinksOf(r.hosts[4])[0], r.hosts[7]
			r.Decay(cable, 1e-3, 0)
			r.Decay(host, 1e-3, 0)
			time.Sleep(5 * time.Minute)
			links, err := m.LinkHealth()
			require.NoError(t, err)
			for i, verdict := range links.Verdicts {
				assert.Equal(t, i < 2, verdict.State == health.Failing, verdict)
			}
			require.Len(t, m.warnings(sm.ErrBadLink), 2)
			assert.Contains(t, m.events(sm.EventLinkHealth)[0].Message, "serial")
			assert.Equal(t, noDrain, r.usesCable(cable))
			assert.True(t, r.Reaches(host, r.hosts[0], mad.DefaultPKey), "a host's cable stays in use")

			r.Cable(cable, cable.Peer)
			time.Sleep(2 * time.Minute)
			assert.Empty(t, m.drains())
			assert.True(t, r.usesCable(cable))
			assert.Len(t, m.warnings(sm.ErrBadLink), 1)
		})
	}
}

func TestWatchingKeepsToItsRateAndDelaysNoRepair(t *testing.T) {
	repair := func(interval time.Duration) (took time.Duration) {
		onSlowDevices(t, upkeepFabricOr("ft2-64"), func(t *testing.T, r *rig) {
			r.bringUp(sm.Config{Health: sm.HealthConfig{Interval: interval}})
			cable := uplinksOf(r.hosts[20])[1]
			time.Sleep(time.Millisecond)
			r.ResetCounts()
			const watched = 500 * time.Millisecond
			time.Sleep(watched)
			queries := 0
			for key, n := range r.Counts() {
				if key.Method == mad.MethodGet {
					queries += n
				}
			}
			if interval > 0 {
				assert.InDelta(t, 500*watched.Seconds(), queries, 80)
			}
			var written time.Time
			r.OnSet(func(p testfabric.Packet) {
				if p.AttributeID == mad.AttrLinearForwardingTable {
					written = time.Now()
				}
			})
			cut := time.Now()
			r.Cut(cable)
			r.settle()
			r.OnSet(nil)
			require.Empty(t, r.severedPairs(r.hosts))
			took = written.Sub(cut)
		})
		return took
	}
	alone, watching := repair(-1), repair(time.Millisecond)
	t.Logf("a repair takes %v alone, and %v during a round", alone, watching)
	assert.Positive(t, alone)
	assert.LessOrEqual(t, watching, alone+testfabric.SlowDevices().Service)
}

func TestWatchingAProtectedFabricWritesNothingAndViolatesNoKey(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{
			Partitions: together(r.hosts[1], r.hosts[2]), Keys: sm.KeyConfig{M: 0x1234, Protection: 2}, Health: sm.HealthConfig{Interval: time.Minute},
		})
		r.ResetCounts()
		time.Sleep(130 * time.Second)
		links, err := m.LinkHealth()
		require.NoError(t, err)
		require.Len(t, links.Verdicts, len(r.hosts)+len(r.trunks()))
		assert.Equal(t, health.Healthy, links.Verdicts[0].State, links.Verdicts[0])
		assert.Zero(t, r.Counts().Sets())
		for end := range r.design.EndPorts() {
			assert.Zero(t, r.PortInfo(end).MKeyViolations, end)
		}
	})
}
