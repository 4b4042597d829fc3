package health_test

import (
	"context"
	"encoding/json"
	"flag"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/umad"
)

// rig is a fabric of 4x NDR links that has been up for a minute.
type rig struct {
	*testfabric.Fabric
	t      *testing.T
	fabric *topology.Fabric
	smps   *smp.Client
	client *health.Client
	trunk  *topology.Port // from the local leaf to a spine
}

func simulate(t *testing.T, name string, options testfabric.Options, test func(t *testing.T, r *rig)) {
	t.Helper()
	design, err := topology.Load(name)
	require.NoError(t, err)
	for a, b := range design.Links() {
		a.Speed, b.Speed = mad.NDR, mad.NDR
	}
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Fabric: testfabric.New(design, options), t: t}
		t.Cleanup(r.Close)
		r.Configure(design.Local)
		r.smps = smp.NewClient(r.Connect(t, design.Local))
		r.client, r.fabric = health.NewClient(r.smps), r.Topology()
		for port, peer := range r.fabric.Local.Peer.Node.Links() {
			if peer.Node.IsSwitch() {
				r.trunk = port
			}
		}
		time.Sleep(time.Minute)
		test(t, r)
		assert.Empty(t, r.Violations(), "nothing is cleared or written")
	})
}

func (r *rig) scan() *health.Scan {
	scan, err := r.client.Scan(r.t.Context(), r.fabric)
	require.NoError(r.t, err)
	return scan
}

func (r *rig) read(port *topology.Port) health.Sample { return r.client.Read(r.t.Context(), port)[0] }

func (r *rig) device(scan *health.Scan) health.Device { return scan.Devices[r.trunk.Node.Index()] }

func vendor(edit func(*testfabric.Vendor)) testfabric.Options {
	return testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) { edit(&d.Vendor) }}
}

func TestAllIsReadWithGetsAndInItsUnits(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		cable := health.Cable{
			Kind: health.Transceiver, Vendor: "NVIDIA", Part: "MMA4Z00-NS", Revision: "A3", Serial: "MT2301FT01234567",
			Firmware: &health.Version{Major: 46, Minor: 130, Subminor: 23}, Length: new(health.Metres(2.5)), Temperature: new(health.Celsius(-3.25)),
			RxPower: []health.Microwatts{1000, 500, 0, 1250}, TxPower: []health.Microwatts{1, 2, 3, 4},
			MaxTemperature: new(health.Celsius(75)), MinRxPower: new(health.Microwatts(79)),
		}
		r.SetCable(r.trunk, cable)
		r.EditVendor(r.trunk.Node, func(v *testfabric.Vendor) { v.Temperature = -3.25 })
		r.Decay(r.trunk, 0, 0)
		before := r.read(r.trunk)
		r.Decay(r.trunk, 1e-6, 0)
		r.Count(r.trunk, counters.RcvErrors, 3)
		time.Sleep(time.Minute)

		sample := r.read(r.trunk)
		require.NoError(t, sample.Err)
		assert.Equal(t, &cable, sample.Cable)
		assert.Equal(t, "-3.0 dBm", sample.Cable.RxPower[1].String())
		assert.Equal(t, &health.LinkErrors{Receive: 3}, sample.Link)
		assert.Equal(t, 2*time.Minute, sample.Bits.Period)
		assert.EqualValues(t, 120*400e9, sample.Bits.Received)
		assert.InDelta(t, 24e6, sample.Bits.Raw-before.Bits.Raw, 5)
		assert.InEpsilon(t, 5e-7, float64(sample.Bits.RawRate), 0.25)
		assert.Zero(t, sample.Bits.SymbolRate)
		assert.Len(t, sample.Bits.Lanes, 4)
		assert.Equal(t, health.RS544, sample.FEC.Mode)
		assert.InDelta(t, sample.Bits.Raw, sample.FEC.Counters.Corrected, 5)

		scan := r.scan()
		require.NoError(t, scan.Err())
		assert.Len(t, scan.Samples, 2*32)
		assert.Equal(t, "31.2012.1068", r.device(scan).Firmware.Version.String())
		assert.EqualValues(t, -3.25, *r.device(scan).Temperature)
		copper := scan.Samples[0].Cable
		assert.Equal(t, r.read(scan.Samples[0].Port.Peer).Cable.Serial, copper.Serial)
		assert.True(t, copper.Temperature == nil && copper.RxPower == nil && copper.Firmware == nil)
		assert.Zero(t, r.Counts().Sets()+r.Counts().Sum(mad.ClassPerformance, mad.MethodSet))
	})
}

func TestOlderAndOtherDevices(t *testing.T) {
	simulate(t, "ft2-16", vendor(func(v *testfabric.Vendor) { v.WholeDBm = true }), func(t *testing.T, r *rig) {
		cable := r.read(r.trunk).Cable
		assert.Equal(t, "0.0 dBm -10.0 dBm", cable.RxPower[0].String()+" "+cable.MinRxPower.String())
	})
	simulate(t, "ft2-16", vendor(func(v *testfabric.Vendor) { v.RegisterGet = false }), func(t *testing.T, r *rig) {
		assert.EqualValues(t, 56.5, *r.device(r.scan()).Temperature)
		r.EditPortInfo(r.trunk.EndPort(), func(info *mad.PortInfo) { info.MKey, info.MKeyProtectBits = 7, 1 })
		var err error
		r.fabric, err = topology.Discover(t.Context(), r.smps)
		require.NoError(t, err)
		scan, err := r.client.Scan(t.Context(), r.fabric, r.trunk.Node)
		require.NoError(t, err)
		assert.NoError(t, scan.Err())
		assert.Nil(t, scan.Devices[0].Temperature)
		assert.Zero(t, r.PortInfo(r.trunk.EndPort()).MKeyViolations, "no Set is sent without the key")
	})
	simulate(t, "ft2-16", vendor(func(v *testfabric.Vendor) { v.Class = false }), func(t *testing.T, r *rig) {
		scan := r.scan()
		require.NoError(t, scan.Err())
		text, err := json.Marshal(scan)
		require.NoError(t, err)
		for _, absent := range []string{"bits", "cable", "firmware", "temperature_c", "error"} {
			assert.NotContains(t, string(text), `"`+absent+`"`)
		}
		assert.Contains(t, string(text), `"mode":"RS(544,514)"`)
	})
}

func TestASilenceSpoilsOnlyWhatItHides(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		host := r.fabric.Nodes()[9]
		r.Silence(host)
		r.SetFilter(func(p testfabric.Packet) bool {
			return p.To.Node.GUID() == r.trunk.Node.GUID() && p.Modifier == uint32(mad.RegisterPDDR)
		})
		began := time.Now()
		scan := r.scan()
		assert.Less(t, time.Since(began), 2*time.Second)
		assert.ErrorContains(t, scan.Err(), "9 of 64 ports")
		for _, sample := range scan.Samples {
			assert.Equal(t, sample.Port.Node == host, sample.Bits == nil)
			assert.Equal(t, sample.Port.Node == host || sample.Port.Node == r.trunk.Node, sample.Cable == nil)
		}
		assert.ErrorIs(t, scan.Devices[9].Err, umad.ErrTimeout)
		verdicts := health.Judge(scan)
		assert.Equal(t, []health.State{health.Unknown, health.Healthy}, []health.State{verdicts[0].State, verdicts[1].State})
	})
}

func TestEveryQueryWaitsForBeforeSend(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		calls := 0
		client := health.Options{BeforeSend: func(context.Context) error { calls++; return nil }}.NewClient(r.smps)
		samples := client.Read(t.Context(), r.trunk, r.trunk.Node.Port(1), r.trunk.Peer)
		assert.Same(t, r.trunk.Peer, samples[2].Port)
		sent := 0
		for _, n := range r.Counts() {
			sent += n
		}
		assert.Equal(t, [2]int{2*2 + 3*5, 2*2 + 3*5}, [2]int{calls, sent})
	})
}

func TestInventoryPointsOutMixedVersions(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.EditVendor(r.fabric.Nodes()[3], func(v *testfabric.Vendor) { v.Firmware.Version.Minor = 36 })
		r.SetCable(r.fabric.Local, health.Cable{Vendor: "evil\x1b[2J"})
		var text strings.Builder
		require.NoError(t, r.scan().Inventory().Write(&text, 0))
		assert.Equal(t, `"SIM_ADAPTER": MIXED VERSIONS
    15 devices with firmware 28.39.1002
    1 device with firmware 28.36.1002
        "node00003 mlx5_0" (0x0002c90300000010)
"SIM_SWITCH": 8 devices with firmware 31.2012.1068
"evil\x1b[2J": 1 cable end
"ibkit SIM-COPPER": 31 cable ends
"ibkit SIM-FIBRE": 32 cable ends with firmware 46.130.0023
`, text.String())
	})
}

var large = flag.Bool("large", false, "also run the tests on fabrics of over a thousand hosts")

func skipUnlessLarge(t *testing.T) {
	if !*large {
		t.Skip("takes some seconds; give -large")
	}
}

func TestAScanOf8192HostsOnSlowDevices(t *testing.T) {
	skipUnlessLarge(t)
	simulate(t, "ft3-8k", testfabric.Options{Timing: testfabric.SlowDevices()}, func(t *testing.T, r *rig) {
		began := time.Now()
		scan := r.scan()
		t.Log(len(scan.Samples), "ports in", time.Since(began))
		assert.NoError(t, scan.Err())
		assert.Less(t, time.Since(began), 10*time.Second)
		assert.Zero(t, r.Dropped())
	})
}

// FuzzAnswers lets every device answer with the same bytes, whatever it is asked.
func FuzzAnswers(f *testing.F) {
	f.Add([]byte(strings.Repeat("\xff", 224)))
	f.Add([]byte(strings.Repeat("\x00\x10\x00\x02", 56)))
	f.Fuzz(func(t *testing.T, data []byte) {
		simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
			first := r.scan()
			r.SetFirmware(testfabric.Firmware{Answers: func(q testfabric.Request, answer []byte) bool {
				copy(answer, data)
				return q.AttributeID != mad.AttrPKeyTable
			}})
			second := r.scan()
			verdicts := health.Judge(first, second, r.scan(), first)
			_, err := json.Marshal([]any{verdicts, second, second.Inventory()})
			require.NoError(t, err)
			assert.NotContains(t, verdicts[0].String(), "\x1b")
		})
	})
}
