package topology_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

var slowDevices = testfabric.Options{Timing: testfabric.SlowDevices()}

// parallelCables is a host and two switches that are joined by 40 cables.
func parallelCables() string {
	var a, b strings.Builder
	for port := 2; port <= 41; port++ {
		fmt.Fprintf(&a, "[%d] \"b\"[%d]\n", port, port)
		fmt.Fprintf(&b, "[%d] \"a\"[%d]\n", port, port)
	}
	return fmt.Sprintf("Ca 1 \"h\"\n[1] \"a\"[1]\n\nSwitch 41 \"a\"\n[1] \"h\"[1]\n%s\nSwitch 41 \"b\"\n%s", &a, &b)
}

func TestWalksOverrunNoSlowDevice(t *testing.T) {
	for name, fabric := range map[string]string{
		"two levels": "ft2-64", "three levels": "ft3-128", "torus": "torus-144", "odd cabling": oddCabling, "parallel cables": parallelCables(),
	} {
		t.Run(name, func(t *testing.T) {
			inLabWith(t, fabric, slowDevices, func(t *testing.T, l *lab) {
				old := l.bringUp(t)
				assert.Equal(t, inventory(l.Topology()), inventory(old))

				// Without OnSwitch this looks along every known cable again.
				_, err := topology.Refresh(t.Context(), l.client, old, old.Nodes()...)
				require.NoError(t, err)

				for node := range l.design.Switches() {
					l.Reboot(node)
				}
				swept, problems := l.refresh(t, old)
				assert.Empty(t, problems)
				assert.Equal(t, inventory(l.Topology()), inventory(swept))
				assert.Zero(t, l.Dropped())
			})
		})
	}
}

func TestALargeWalkKeepsManySlowDevicesBusy(t *testing.T) {
	inLabWith(t, "ft3-1k", slowDevices, func(t *testing.T, l *lab) {
		began := time.Now()
		found, problems := l.discover(t)
		assert.Empty(t, problems)
		assert.Len(t, found.Nodes(), len(l.design.Nodes()))
		assert.Zero(t, l.Dropped())
		oneByOne := time.Duration(l.Counts().Gets()) * slowDevices.Timing.Service
		assert.Less(t, time.Since(began), oneByOne/8, "in simulated time")
	})
}

func TestASwitchThatFallsSilentCostsAWalkABoundedTime(t *testing.T) {
	for name, withheld := range map[string]func(testfabric.Packet) bool{
		"its ports":  func(p testfabric.Packet) bool { return p.AttributeID == mad.AttrPortInfo && uint8(p.Modifier) != 0 },
		"everything": func(testfabric.Packet) bool { return true },
	} {
		inLabWith(t, parallelCables(), slowDevices, func(t *testing.T, l *lab) {
			old, b := l.bringUp(t), l.node("b")
			l.SetFilter(func(p testfabric.Packet) bool { return p.To.Node == b && withheld(p) })
			began := time.Now()
			found, err := topology.Refresh(t.Context(), l.client, old, old.Nodes()...)
			assert.NotEmpty(t, problemsOf(t, found, err), name)
			assert.Less(t, time.Since(began), 5*time.Second, name)
		})
	}
}

func TestDiscoverReadsSpeedsThatPortsShowOnlyWhenAsked(t *testing.T) {
	inLab(t, "ft2-16", func(t *testing.T, l *lab) {
		l.SetFirmware(testfabric.Firmware{Answers: func(q testfabric.Request, answer []byte) bool {
			if q.AttributeID == mad.AttrPortInfo && q.Modifier&mad.ExtendedSpeedsModifier == 0 {
				answer[62], answer[63] = 0, 0
			}
			return false
		}})
		found, err := topology.Discover(t.Context(), l.client)
		require.NoError(t, err)
		assert.Greater(t, found.Local.Speed, mad.QDR)
		assert.Equal(t, inventory(l.Topology()), inventory(found))
		assert.Empty(t, l.Violations())
	})
}
