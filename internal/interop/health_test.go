//go:build interop

package interop_test

import (
	"encoding/hex"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

// scanLeaf discovers a simulated fabric, and returns what the leaf of its local port says.
func scanLeaf(t *testing.T, sim *interop.Sim) (*topology.Port, *health.Scan) {
	client := smp.NewClient(sim.Dial(""))
	fabric, err := topology.Discover(t.Context(), client)
	require.NoError(t, err)
	leaf := fabric.Local.Peer.EndPort()
	scan, err := health.NewClient(client).Scan(t.Context(), fabric, leaf.Node)
	require.NoError(t, err)
	require.NoError(t, scan.Err())
	return leaf, scan
}

func TestPerfqueryAndVendstatPrintWhatWeRead(t *testing.T) {
	for fabric, c := range map[string]struct {
		leaf string
		mode health.FECMode
	}{"ft2-16": {"leaf000", health.RS528}, "rail-128": {"group00-rail0", health.RS544}} {
		sim := interop.StartSimfabric(t, fabric)
		sim.StartOpenSM(interop.OpenSM{Node: "node00001 mlx5_0"}).Await("SUBNET UP")
		// The counters stand still again after a burst, so that both programs see the same.
		sim.Console("decay %s[2] 2e-3 0", c.leaf)
		sim.Console("firmware %s 31.2014.0977", c.leaf)
		sim.Console("decay %s[2] 0 0", c.leaf)
		leaf, scan := scanLeaf(t, sim)
		fec := scan.Samples[1].FEC
		assert.Equal(t, c.mode, fec.Mode)
		require.NotZero(t, fec.Counters.UncorrectableBlocks)

		printed := regexp.MustCompile(`\.{2,}`).ReplaceAllString(sim.Run("", "perfquery", "-T", leaf.LID().String(), "2").OK(), "")
		want := map[string]uint64{
			"PortFECCorrectableBlockCtr": fec.Counters.CorrectedBlocks, "PortFECUncorrectableBlockCtr": fec.Counters.UncorrectableBlocks,
			"PortFECCorrectedSymbolCtr": fec.Counters.Corrected,
		}
		for lane, n := range fec.Counters.Lanes {
			want[fmt.Sprintf("FECCorrectableSymbolCtrLane%d", lane)] = n
		}
		require.Len(t, want, 3+4)
		for name, n := range want {
			assert.Contains(t, printed, fmt.Sprintf("%s:%d\n", name, n))
		}

		firmware := scan.Devices[0].Firmware
		assert.Equal(t, "31.2014.0977", firmware.Version.String())
		printed = sim.Run("", "vendstat", "-N", leaf.LID().String()).OK()
		assert.Contains(t, printed, fmt.Sprintf("fw_version:  %02d.%02d.%02d\n", firmware.Version.Major, firmware.Version.Minor, firmware.Version.Subminor))
		for _, line := range []string{"fw_psid:     '" + firmware.PSID + "'", "hw_dev_rev:  0x00a0", "hw_dev_id:   0xd2f0", "fw_build_id: 0x0007", "fw_date:     11/23/2023"} {
			assert.Contains(t, printed, line)
		}
		assert.Regexp(t, `hw_uptime:   0x000000[0-9a-f]{2}\n`, printed)
		assert.Empty(t, sim.Console("violations"))
	}
}

func TestMstflintReadsTheSimulatedRegisters(t *testing.T) {
	libraries, err := filepath.Glob("/usr/lib/*/mstflint/python_tools/cmtcr.so")
	require.NoError(t, err)
	require.Len(t, libraries, 1, "install mstflint")
	source, err := filepath.Abs("testdata/registers.c")
	require.NoError(t, err)
	program := filepath.Join(t.TempDir(), "registers")
	interop.Run(t, "gcc", "-o", program, source, libraries[0], "-Wl,-rpath,"+filepath.Dir(libraries[0])).OK()

	design := loadFabric(t, "ft2-16")
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	fabric.Configure(design.Local)
	trunk := design.Local.Peer.Node.Port(5)
	fabric.Decay(trunk, 2e-3, 0)
	fabric.EditVendor(trunk.Node, func(v *testfabric.Vendor) { v.Temperature = -3.25 })
	fabric.Decay(trunk, 0, 0)
	leaf, scan := scanLeaf(t, sim)
	run := func(args ...string) interop.Result {
		command := sim.Command("", "env", append([]string{program, "lid-" + leaf.LID().String()}, args...)...)
		return interop.Start(t, command).Wait()
	}
	read := func(register mad.Register, args ...string) {
		data, err := hex.DecodeString(strings.TrimSpace(run(args...).OK()))
		require.NoError(t, err)
		require.NoError(t, register.Decode(data))
	}

	for _, carrier := range []string{"get", "smp"} {
		var sensor mad.TemperatureSensor
		read(&sensor, carrier, "0x900a", "32")
		assert.EqualValues(t, 0xffe6, sensor.Temperature, "mstflint's register file gives this for -3.25 °C")
		assert.EqualValues(t, -3.25, *scan.Devices[0].Temperature)
		assert.Equal(t, 1, run(carrier, "0x9999", "32").Code, "an unknown register")
	}
	ours := scan.Samples[4]
	var bits mad.PhysicalCounters
	read(&bits, "get", "0x5008", "256", "0x00054016")
	require.NotZero(t, ours.Bits.Effective)
	assert.Equal(t, []uint64{ours.Bits.Effective, ours.Bits.Symbol}, []uint64{bits.EffectiveErrors, bits.SymbolErrors})
	assert.Equal(t, ours.Bits.Lanes, bits.LaneErrors[:4])
	var module mad.ModuleInfo
	read(&module, "get", "0x5031", "256", "0x00054000", "0x20000003")
	assert.Equal(t, ours.Cable.Serial, strings.TrimSpace(string(module.Serial[:])))
	assert.EqualValues(t, ours.Cable.RxPower[3], module.RxPower[3])
	assert.Empty(t, fabric.Violations())
}

// ibsim has neither FEC counters nor the vendor's class.
func TestHealthFindsNothingWrongOnIBSim(t *testing.T) {
	sim := interop.StartIBSim(t, builtInFile(t, "ft2-16"))
	sim.StartOpenSM(interop.OpenSM{}).Await("SUBNET UP")
	out := sim.Run("", interop.Build(t, "fabricscan"), "--ibsim", "health", "--interval", "1ms").OK()
	assert.Equal(t, "32 links: 0 failing, 0 degraded, 0 unknown, 32 healthy. For 32 of those the raw error rate is unknown, so a decay would not show early.\n", out)
	assert.Contains(t, sim.Run("node00003 mlx5_0", "sminfo").OK(), "SMINFO_MASTER", "the scan has not crashed OpenSM's shim")
}
