package sm_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

func laneSettings(weight uint8) *qos.Settings {
	return &qos.Settings{
		Default: qos.PortSettings{SLToVL: &mad.SLToVLTable{VLs: [16]mad.VL{0, 1, 2, 7, 15}}, HighLimit: new(uint8(9))},
		CA:      qos.PortSettings{High: []mad.VLWeight{{VL: 7, Weight: weight}}},
		Switch:  qos.PortSettings{High: []mad.VLWeight{{VL: 7, Weight: weight + 1}}},
	}
}

// requireLanes checks both ends of each cable for laneSettings. The link of narrow has two lanes, and the others eight.
func (r *rig) requireLanes(weight uint8, narrow *topology.Port) {
	r.t.Helper()
	for a, b := range r.design.Links() {
		lanes := [16]mad.VL{0, 1, 2, 7, 15}
		if a == narrow || b == narrow {
			lanes = [16]mad.VL{0, 1, 0, 1, 15}
		}
		for _, port := range []*topology.Port{a, b} {
			want := mad.VLWeight{VL: lanes[3], Weight: weight}
			if port.Node.IsSwitch() {
				want.Weight++
			}
			_, high := r.VLArbitration(port)
			require.Equal(r.t, want, high[0], port)
			require.Equal(r.t, uint8(9), r.PortInfo(port).VLHighLimit, port)
			for in := range port.Node.Ports {
				require.Equal(r.t, lanes, r.SLToVL(mad.PortNumber(in), port).VLs, "%v, from port %d", port, in)
			}
		}
	}
}

func TestLanesFitEachLink(t *testing.T) {
	for _, optimized := range []bool{true, false} {
		t.Run(fmt.Sprint("one Set for all inputs: ", optimized), func(t *testing.T) {
			const narrowHost = 6
			options := testfabric.Options{Device: func(node *topology.Node, d *testfabric.Device) {
				if d.OptimizedSLToVL = optimized; node.Index() == narrowHost {
					d.VLs = mad.VLs2
				}
			}}
			simulate(t, "ft2-16", options, func(t *testing.T, r *rig) {
				narrow, config := r.hosts[narrowHost], sm.Config{QoS: laneSettings(20), Store: new(sm.MemoryStore)}
				m := r.bringUp(config)
				r.requireLanes(20, narrow)

				r.ResetCounts()
				require.NoError(t, m.Sweep(t.Context()))
				m.crash()
				m = r.bringUp(config)
				assert.Zero(t, r.Counts().Sets(mad.AttrSLToVLTable, mad.AttrVLArbitrationTable), "in a second sweep, or after a restart")

				r.Reboot(narrow.Peer.Node)
				time.Sleep(time.Minute)
				r.requireLanes(20, narrow)

				config.QoS = laneSettings(30)
				require.NoError(t, m.Reload(t.Context(), config))
				r.requireLanes(30, narrow)
				r.requireHealthy()
			})
		})
	}
}

func TestWithoutQoSLanesAreLeftAlone(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.bringUp(sm.Config{})
		assert.Zero(t, r.Counts().Sets(mad.AttrSLToVLTable, mad.AttrVLArbitrationTable))
	})
}

func TestPathsTakeTheLimitsOfTheirLevel(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		server := r.hosts[9].GUID
		servers := &qos.PortGroup{GUIDs: []qos.Range[mad.GUID]{{First: server, Last: server}}}
		m := r.bringUp(sm.Config{QoS: &qos.Settings{}, QoSPolicy: &qos.Policy{
			Default: qos.Level{SL: 1},
			Rules:   []qos.Rule{{Destination: []*qos.PortGroup{servers}, Level: qos.Level{SL: 2, MTU: mad.MTU1024, Rate: mad.Rate10}}},
		}})
		for to, want := range map[mad.GUID]qos.Level{
			server:          {SL: 2, MTU: mad.MTU1024, Rate: mad.Rate10},
			r.hosts[8].GUID: {SL: 1, MTU: mad.MTU4096, Rate: mad.Rate100},
		} {
			paths, err := m.Paths(r.hosts[1].GUID, to)
			require.NoError(t, err)
			assert.Equal(t, want, qos.Level{SL: paths[0].SL, MTU: paths[0].MTU, Rate: paths[0].Rate})
		}
	})
}
