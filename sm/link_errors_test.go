package sm_test

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// reportErrors has a port raise one of the traps 129 to 131 a number of times, with a pause after each.
func (r *rig) reportErrors(port *topology.Port, trap mad.TrapNumber, times int, pause time.Duration) {
	notice := mad.Notice{Generic: true, Type: mad.NoticeUrgent, Producer: mad.Producer(port.Node.Info.NodeType), Trap: trap}
	binary.BigEndian.PutUint16(notice.Details[2:], uint16(r.LID(port)))
	notice.Details[4] = byte(port.Number)
	for range times {
		r.Trap(port.EndPort(), notice)
		time.Sleep(pause)
	}
}

func TestACableThatReportsErrorsIsRoutedAround(t *testing.T) {
	for trap := mad.TrapLinkIntegrity; trap <= mad.TrapFlowControlWatchdog; trap++ {
		t.Run(trap.String(), func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				m, cable := r.bringUp(sm.Config{}), r.trunks()[3]
				r.reportErrors(cable, trap, 5, time.Second)
				r.reportErrors(cable.Peer, trap, 4, time.Second)
				require.True(t, r.carriesRoutes(cable) && r.carriesRoutes(cable.Peer))
				r.reportErrors(cable, trap, 1, time.Second)
				assert.False(t, r.carriesRoutes(cable) || r.carriesRoutes(cable.Peer))
				require.Len(t, m.Snapshot().Warnings(), 1)
				assert.ErrorContains(t, m.Snapshot().Warnings()[0], "reports errors")
				assert.True(t, m.Snapshot().Up())
				r.requireHealthy()

				r.reportErrors(cable, trap, 3, 50*time.Second)
				assert.False(t, r.carriesRoutes(cable) || r.carriesRoutes(cable.Peer), "it has not been quiet for a minute")
				time.Sleep(25 * time.Second)
				assert.True(t, r.carriesRoutes(cable) || r.carriesRoutes(cable.Peer))
				assert.Empty(t, m.Snapshot().Warnings())
				assert.Len(t, m.events(sm.EventLinkDamped), 1)
			})
		})
	}
}

func TestErrorsThatMoveNoRoute(t *testing.T) {
	for name, c := range map[string]struct {
		links sm.LinkConfig
		port  func(*rig) *topology.Port
		pause time.Duration
	}{
		"far apart":        {port: func(r *rig) *topology.Port { return r.trunks()[3] }, pause: 15 * time.Second},
		"with damping off": {port: func(r *rig) *topology.Port { return r.trunks()[3] }, pause: time.Second, links: sm.LinkConfig{Flaps: -1}},
		"towards a host":   {port: func(r *rig) *topology.Port { return r.hosts[4].Peer }, pause: time.Second},
		"of a host":        {port: func(r *rig) *topology.Port { return r.hosts[4] }, pause: time.Second},
		"of a port that the switch lacks": {
			port: func(r *rig) *topology.Port { return &topology.Port{Node: r.trunks()[3].Node, Number: 200} }, pause: time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				m := r.bringUp(sm.Config{Links: c.links})
				r.ResetCounts()
				r.reportErrors(c.port(r), mad.TrapLinkIntegrity, 15, c.pause)
				assert.Zero(t, r.Counts().Sets(mad.AttrLinearForwardingTable))
				assert.Empty(t, m.events(sm.EventLinkDamped))
				assert.NotEmpty(t, m.events(sm.EventTrap))
			})
		})
	}
}

func TestCablesThatReportErrorsAreUsedIfThereIsNoOtherWay(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		m := r.bringUp(sm.Config{})
		for port, peer := range r.hosts[4].Peer.Node.Links() {
			if peer.Node.IsSwitch() {
				r.reportErrors(port, mad.TrapLinkIntegrity, 10, time.Second)
			}
		}
		assert.Len(t, m.events(sm.EventLinkDamped), 2)
		r.requireHealthy()
	})
}
