package smp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

func TestPortInfoDeclaresExtendedSpeedsWhereThatIsRight(t *testing.T) {
	declares := func(q testfabric.Request) bool { return q.Modifier&mad.ExtendedSpeedsModifier != 0 }
	hides := func(q testfabric.Request, answer []byte) bool {
		if !declares(q) {
			answer[62], answer[63] = 0, 0
		}
		return false
	}
	refuses := func(q testfabric.Request) mad.Status {
		if declares(q) {
			return mad.StatusInvalidValue
		}
		return mad.StatusOK
	}
	for name, c := range map[string]struct {
		firmware                        testfabric.Firmware
		old, shown                      bool
		adapterGets, switchGets, ifTold uint64
	}{
		"shows them":              {shown: true, adapterGets: 1, switchGets: 1, ifTold: 1},
		"hides them":              {firmware: testfabric.Firmware{Answers: hides}, shown: true, adapterGets: 2, switchGets: 3, ifTold: 1},
		"has none":                {firmware: testfabric.Firmware{Answers: hides}, old: true, adapterGets: 1, switchGets: 2, ifTold: 1},
		"claims them and refuses": {firmware: testfabric.Firmware{Answers: hides, Refuses: refuses}, adapterGets: 2, switchGets: 3, ifTold: 2},
	} {
		inLab(t, func(t *testing.T, l *lab) {
			l.SetFirmware(c.firmware)
			check := func(port *topology.Port, route smp.Route, gets uint64) {
				if c.old {
					l.EditPortInfo(port.EndPort(), func(p *mad.PortInfo) { p.CapabilityMask &^= mad.CapExtendedSpeeds })
				}
				sent := l.conn.Sent()
				info, err := l.client.PortInfo(t.Context(), route, port.Number)
				require.NoError(t, err, name)
				assert.Equal(t, mad.PortActive, info.State, name)
				assert.Equal(t, c.shown, info.LinkSpeedExtActive != 0, name)
				assert.Equal(t, gets, l.conn.Sent()-sent, name)

				told, err := l.client.PortInfoWith(t.Context(), route, port.Number, l.PortInfo(port.EndPort()).CapabilityMask)
				require.NoError(t, err, name)
				assert.Equal(t, info, told, name)
				assert.Equal(t, gets+c.ifTold, l.conn.Sent()-sent, name)
			}
			check(l.neighbour, l.toNeighbour, c.adapterGets)
			check(l.neighbour.Peer, l.toLeaf, c.switchGets)
			assert.Empty(t, l.Violations(), name)
		})
	}
}
