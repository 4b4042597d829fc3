package fabrictest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/topology/health"
)

func TestSlowDevicesWithQuirks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := fabrictest.Options{Timing: fabrictest.SlowDevices()}.New(t, "ft2-16")
		time.Sleep(time.Second)
		client, began := smp.NewClient(fabric.Conn()), time.Now()
		_, err := client.NodeInfo(t.Context(), smp.Directed(1))
		require.NoError(t, err)
		assert.Equal(t, 210*time.Microsecond, time.Since(began))

		fabric.SetFirmware(fabrictest.Firmware{
			Takes: func(fabrictest.Request) time.Duration { return time.Millisecond },
			Refuses: func(q fabrictest.Request) mad.Status {
				return map[bool]mad.Status{false: mad.StatusInvalidValue}[q.Node.IsSwitch()]
			},
			Answers: func(_ fabrictest.Request, answer []byte) bool { answer[3] = 99; return false },
		})
		began = time.Now()
		info, err := client.NodeInfo(t.Context(), smp.Directed(1))
		require.NoError(t, err)
		assert.Equal(t, 1010*time.Microsecond, time.Since(began))
		assert.EqualValues(t, 99, info.NumPorts)
		_, err = client.NodeInfo(t.Context(), smp.Directed(1, 2))
		assert.ErrorIs(t, err, mad.StatusInvalidValue)
		assert.Zero(t, fabric.Dropped())
	})
}

func TestWhatDevicesReportOfTheirHealthCanBeSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fabric := fabrictest.New(t, "ft2-16")
		port, firmware := fabric.Port("node00003", 1), health.Firmware{Version: health.Version{Major: 20, Minor: 1}, PSID: "MT_1"}
		fabric.SetVersion(port.Node, firmware)
		fabric.SetTemperature(port.Node, 99)
		fabric.SetCable(port, health.Cable{Serial: "S1"})
		fabric.SetNoise(fabrictest.Noise{Interference: 1e-6})
		time.Sleep(time.Hour)
		scan, err := health.NewClient(smp.NewClient(fabric.Conn())).Scan(t.Context(), fabric.Topology(), port.Node)
		require.NoError(t, err)
		assert.Equal(t, firmware, *scan.Devices[0].Firmware)
		assert.EqualValues(t, 99, *scan.Devices[0].Temperature)
		assert.Equal(t, "S1", scan.Samples[0].Cable.Serial)
		assert.InEpsilon(t, 1e-6, float64(scan.Samples[0].Bits.RawRate), 0.01)
	})
}
