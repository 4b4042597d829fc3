//go:build interop

package interop_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/mad/capture"
)

// dissected is a packet's values by tshark's names, less "infiniband.".
type dissected map[string]uint64

func (d dissected) addAttribute(t *testing.T, m *capture.MAD) {
	smp := m.Class == mad.ClassSMP || m.Class == mad.ClassSMPDirected
	switch id := m.AttributeID; {
	case smp && id == mad.AttrNodeInfo:
		var a mad.NodeInfo
		require.NoError(t, m.Attribute(&a))
		d["nodeinfo.nodeguid"], d["nodeinfo.portguid"] = uint64(a.NodeGUID), uint64(a.PortGUID)
		d["nodeinfo.numports"], d["nodeinfo.localportnum"] = uint64(a.NumPorts), uint64(a.LocalPort)
	case smp && id == mad.AttrPortInfo:
		var a mad.PortInfo
		require.NoError(t, m.Attribute(&a))
		d["portinfo.lid"], d["portinfo.mastersmlid"], d["portinfo.portstate"] = uint64(a.LID), uint64(a.MasterSMLID), uint64(a.State)
		d["portinfo.neighbormtu"], d["portinfo.capabilitymask"] = uint64(a.NeighborMTU), uint64(a.CapabilityMask)
	case smp && id == mad.AttrSwitchInfo:
		var a mad.SwitchInfo
		require.NoError(t, m.Attribute(&a))
		d["switchinfo.linearfdbtop"], d["switchinfo.linearfdbcap"] = uint64(a.LinearFDBTop), uint64(a.LinearFDBCap)
	case smp && id == mad.AttrLinearForwardingTable:
		var a mad.LinearForwardingTable
		require.NoError(t, m.Attribute(&a))
		d["linearforwardingtable.port"] = uint64(a.Ports[len(a.Ports)-1])
	case m.Class == mad.ClassPerformance && id == mad.AttrPortCounters:
		var a mad.PortCounters
		require.NoError(t, m.Attribute(&a))
		d["portcounters.portselect"], d["portcounters.portxmitdata"] = uint64(a.PortSelect), uint64(a.XmitData)
	case m.Class == mad.ClassSA && id == mad.AttrPathRecord:
		var a mad.PathRecord
		require.NoError(t, m.Attribute(&a))
		d["pathrecord.dlid"], d["pathrecord.slid"] = uint64(a.DLID), uint64(a.SLID)
	}
}

// dissect returns our reading of each packet, and the names that occur.
func dissect(t *testing.T, path string) (packets []dissected, names map[string]bool) {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	reader, err := capture.NewReader(file)
	require.NoError(t, err)
	names = map[string]bool{}
	for {
		p, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return packets, names
		}
		require.NoError(t, err)
		d := dissected{
			"lrh.slid": uint64(p.Datagram.SLID), "lrh.dlid": uint64(p.Datagram.DLID), "lrh.vl": uint64(p.Datagram.VL),
			"bth.destqp": uint64(p.Datagram.DestinationQP), "deth.q_key": uint64(p.Datagram.QKey),
			"mad.mgmtclass": uint64(p.MAD.Class), "mad.method": uint64(p.MAD.Method), "mad.transactionid": p.MAD.TransactionID,
			"mad.attributeid": uint64(p.MAD.AttributeID), "mad.attributemodifier": uint64(p.MAD.Modifier),
		}
		d.addAttribute(t, &p.MAD)
		for name := range d {
			names[name] = true
		}
		packets = append(packets, d)
	}
}

// checkWithTshark compares every packet, and demands that the capture holds the given fields.
func checkWithTshark(t *testing.T, path string, required ...string) {
	packets, present := dissect(t, path)
	for _, name := range required {
		require.Contains(t, present, name)
	}
	var names []string
	args := []string{"-r", path, "-T", "fields", "-E", "occurrence=l", "-e", "_ws.malformed"}
	for name := range present {
		names, args = append(names, name), append(args, "-e", "infiniband."+name)
	}
	lines := strings.Split(strings.TrimSuffix(interop.Run(t, "tshark", args...).OK(), "\n"), "\n")
	require.Len(t, lines, len(packets))
	compared := 0
	for i, line := range lines {
		columns := strings.Split(line, "\t")
		assert.Empty(t, columns[0], "packet %d", i+1)
		for j, name := range names {
			if ours, has := packets[i][name]; has {
				theirs, err := strconv.ParseUint(columns[j+1], 0, 64)
				require.NoError(t, err, "%s of packet %d", name, i+1)
				require.Equal(t, theirs, ours, "%s of packet %d", name, i+1)
				compared++
			}
		}
	}
	t.Logf("%d values of %d packets agree", compared, len(packets))
}

func TestTsharkReadsTheCaptureOfAnExamination(t *testing.T) {
	path := filepath.Join(t.TempDir(), "doctor.pcap")
	sim := interop.StartIBSim(t, builtInFile(t, "torus-144"))
	sim.StartOpenSM(interop.OpenSM{}).Await("SUBNET UP")
	fabricscan(t, sim, "doctor", "--interval=1ms", "--capture", path)
	checkWithTshark(t, path, "portcounters.portxmitdata", "pathrecord.dlid", "linearforwardingtable.port")
}

func TestTsharkReadsTheCaptureOfABringUp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "up.pcap")
	interop.Run(t, interop.Build(t, "refsm"), "--sim=ft2-64", "--once", "--capture", path).OK()
	checkWithTshark(t, path, "nodeinfo.nodeguid", "portinfo.lid", "switchinfo.linearfdbtop", "linearforwardingtable.port")
}
