package sm_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

func forgetful(_ *topology.Node, device *testfabric.Device) { device.Forgetful = true }

func TestSecondPassSendsNoSet(t *testing.T) {
	for name, options := range map[string]testfabric.Options{
		"strict devices":             {},
		"devices that ignore fields": {Device: forgetful},
		"base port 0":                {Device: basePort0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-64", options, func(t *testing.T, r *rig) {
				m := r.bringUp(sm.Config{})
				r.requireHealthy()
				r.ResetCounts()
				require.NoError(t, m.Sweep(t.Context()))
				time.Sleep(16 * time.Minute) // light sweeps and a full one
				assert.NotZero(t, r.Counts().Gets())
				assert.Zero(t, r.Counts().Sets(), r.Counts())
			})
		})
	}
}

func TestBringUpWithLoss(t *testing.T) {
	for seed := range uint64(5) {
		simulate(t, "ft2-64", testfabric.Options{Seed: seed}, func(_ *testing.T, r *rig) {
			r.SetFaults(testfabric.Faults{Loss: 0.05, Duplication: 0.01, Latency: 10 * time.Microsecond, Jitter: 50 * time.Microsecond})
			r.start(r.hosts[0], sm.Config{}).await((*sm.Snapshot).Up)
			r.requireHealthy()
		})
	}
}

// cabled reads a fabric in ibsim's format.
func cabled(t *testing.T, text string) *topology.Fabric {
	t.Helper()
	fabric, err := topology.Read(strings.NewReader(text))
	require.NoError(t, err)
	return fabric
}

const oddFabric = `
Switch 8 "a"
[1] "h1"[1]
[2] "dual"[1]
[3] "b"[3]
[4] "b"[4]
[5] "a"[6]
[6] "a"[5]

Switch 8 "b"
[1] "router"[1]
[2] "dual"[2]
[3] "a"[3]
[4] "a"[4]

Hca 1 "h1"
[1] "a"[1]

Hca 2 "dual"
[1] "a"[2]
[2] "b"[2]

Rt 1 "router"
[1] "b"[1]
`

func TestOddFabricsComeUp(t *testing.T) {
	torus, err := topology.Load("torus-144")
	require.NoError(t, err)
	for name, design := range map[string]*topology.Fabric{
		"loopback, router and dual ports": cabled(t, oddFabric),
		"back to back":                    cabled(t, "Hca 1 \"x\"\n[1] \"y\"[1]\n\nHca 1 \"y\"\n[1] \"x\"[1]\n"),
		"torus":                           torus,
	} {
		t.Run(name, func(t *testing.T) {
			simulateOn(t, design, testfabric.Options{}, func(t *testing.T, r *rig) {
				m := r.bringUp(sm.Config{})
				r.requireHealthy()
				r.ResetCounts()
				require.NoError(t, m.Sweep(t.Context()))
				assert.Zero(t, r.Counts().Sets())
			})
		})
	}
}

func TestManagerOnASwitch(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(_ *testing.T, r *rig) {
		r.start(r.trunks()[0].EndPort(), sm.Config{}).await((*sm.Snapshot).Up)
		r.requireHealthy()
	})
}

func TestRestartChangesNothing(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		config := sm.Config{Store: new(sm.MemoryStore)}
		r.bringUp(config).crash()
		r.ResetCounts()
		r.bringUp(config)
		assert.Zero(t, r.Counts().Sets(), r.Counts())
	})
}

func TestLIDsOutliveAPowerCut(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		config, late := sm.Config{Store: new(sm.MemoryStore)}, r.hosts[3]
		// Coming late gives the host a LID that no fresh assignment would.
		r.PowerOff(late.Node)
		m := r.bringUp(config)
		r.Reboot(late.Node)
		r.settle()
		before := r.state().LIDs
		m.stop()
		for _, node := range r.design.Nodes() {
			r.Reboot(node)
		}
		r.PowerOff(r.hosts[5].Node)
		r.bringUp(config)
		r.Reboot(r.hosts[5].Node)
		r.settle()
		assert.Equal(t, before, r.state().LIDs)
		r.requireHealthy()
	})
}

func TestLMCSpreadsAPortsLIDs(t *testing.T) {
	simulate(t, "ft2-64", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.bringUp(sm.Config{Addresses: sm.AddressConfig{LMC: 2}})
		from, to := r.hosts[0], r.hosts[63]
		require.Zero(t, r.LID(to)%4)
		uplinks := map[*topology.Port]bool{}
		for i := range mad.LID(4) {
			hops, err := r.Trace(from, r.LID(to)+i)
			require.NoError(t, err)
			uplinks[hops[1]] = true
		}
		assert.Len(t, uplinks, 4)
	})
}

func TestRunningOutOfLIDs(t *testing.T) {
	design, err := topology.Load("ft2-1k")
	require.NoError(t, err)
	// Few cables between switches keep the tables of 49,152 LIDs quick to write.
	spines := 0
	design.RemoveFunc(func(node *topology.Node) bool {
		if strings.HasPrefix(node.Description, "spine") {
			spines++
			return spines > 1
		}
		return false
	})
	simulateOn(t, design, testfabric.Options{}, func(t *testing.T, r *rig) {
		snapshot := r.start(r.hosts[0], sm.Config{Addresses: sm.AddressConfig{LMC: 6}}).await((*sm.Snapshot).Configured)
		left := map[mad.GUID]bool{}
		for _, problem := range snapshot.Problems() {
			require.ErrorIs(t, problem, sm.ErrCapacity)
			left[problem.Port.GUID] = true
		}
		assert.Len(t, left, len(r.hosts)-767)
		for _, host := range r.hosts[1:] {
			assert.Equal(t, !left[host.GUID], r.Reaches(r.hosts[0], host, mad.DefaultPKey), host)
		}
	})
}

func TestSwitchWithASmallTable(t *testing.T) {
	small := func(node *topology.Node, device *testfabric.Device) {
		if node.Description == "spine000" {
			device.LinearFDBCap = 64
		}
	}
	simulate(t, "ft2-64", testfabric.Options{Device: small}, func(t *testing.T, r *rig) {
		problems := r.start(r.hosts[0], sm.Config{}).await((*sm.Snapshot).Configured).Problems()
		require.Len(t, problems, 1)
		assert.ErrorIs(t, problems[0], sm.ErrCapacity)
		assert.Equal(t, "spine000", problems[0].Port.Node.Description)
		for _, from := range r.hosts {
			for _, to := range r.hosts {
				require.NoError(t, r.Deliver(from, to, mad.DefaultPKey))
			}
		}
	})
}

func TestSickNodesDoNotStopTheRest(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		silent, twin, liar := r.hosts[5], r.hosts[9], r.hosts[12]
		r.Silence(silent.Node)
		r.Impersonate(twin.Node, r.hosts[1].Node)
		r.Tamper(liar.Node, func(response testfabric.Packet) {
			var info mad.PortInfo
			if response.AttributeID == mad.AttrPortInfo && response.Decode(&info) == nil {
				info.LID = 0
				response.Encode(&info)
			}
		})
		m := r.start(r.hosts[0], sm.Config{})
		var places []string
		for _, problem := range m.await((*sm.Snapshot).Configured).Problems() {
			places = append(places, problem.Port.String())
		}
		assert.ElementsMatch(t, []string{silent.Peer.String(), twin.Peer.String(), liar.String()}, places)
		for _, host := range r.hosts[1:] {
			assert.Equal(t, host != silent && host != twin && host != liar, r.Reaches(r.hosts[0], host, mad.DefaultPKey), host)
		}
		r.Revive(silent.Node)
		r.Tamper(liar.Node, nil)
		r.PowerOff(twin.Node)
		m.await((*sm.Snapshot).Up)
		r.requireHealthy()
	})
}

func TestDryRun(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		conn, config := r.Connect(t, r.hosts[0]), sm.Config{Store: new(sm.MemoryStore)}
		preview, err := sm.DryRun(t.Context(), conn, config)
		require.NoError(t, err)
		assert.Zero(t, r.Counts().Sets())
		assert.Empty(t, preview.Problems)
		assert.NotEmpty(t, preview.Writes)
		stored, err := config.Store.Load(t.Context())
		require.NoError(t, err)
		assert.Zero(t, stored.Epoch)

		r.bringUp(config).stop()
		for node := range r.design.Switches() {
			held := r.LFT(node)
			assert.Equal(t, preview.Tables.Row(node)[:len(held)], held)
		}
		preview, err = sm.DryRun(t.Context(), conn, config)
		require.NoError(t, err)
		assert.Empty(t, preview.Writes)
	})
}

func TestBadConfigIsRefused(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		_, err := sm.New(r.Connect(t, r.hosts[0]), sm.Config{Priority: 16, Addresses: sm.AddressConfig{LMC: 8}})
		assert.ErrorContains(t, err, "the priority is 16")
		assert.ErrorContains(t, err, "the LMC is 8")
	})
}

func TestEngineWithACreditLoopIsPassedOver(t *testing.T) {
	simulate(t, "torus-144", testfabric.Options{}, func(t *testing.T, r *rig) {
		engine, err := sm.Engines(sm.EngineOptions{Names: []string{"minhop"}})
		require.NoError(t, err)
		snapshot := r.bringUp(sm.Config{Routing: engine}).Snapshot()
		assert.Equal(t, "updn", snapshot.Engine())
		require.Len(t, snapshot.Warnings(), 1)
		assert.ErrorIs(t, snapshot.Warnings()[0], routing.ErrCreditLoop)
	})
	_, err := sm.Engines(sm.EngineOptions{Names: []string{"lash"}})
	assert.ErrorContains(t, err, `"lash"`)
}
