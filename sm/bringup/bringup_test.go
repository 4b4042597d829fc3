package bringup_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func bringUp(t *testing.T, sim *fabrictest.Fabric, rules *bringup.Rules) error {
	client, fabric := discover(t, sim)
	return errors.Join(
		bringup.Address(t.Context(), client, fabric, lids.Assign(fabric, lids.Options{LMC: 1}), rules),
		bringup.Activate(t.Context(), client, fabric, rules))
}

func discover(t *testing.T, sim *fabrictest.Fabric) (*smp.Client, *topology.Fabric) {
	client := smp.NewClient(sim.Conn())
	fabric, err := topology.Discover(t.Context(), client)
	require.NoError(t, err)
	return client, fabric
}

func inactive(sim *fabrictest.Fabric) (count int) {
	for port, peer := range sim.Topology().Links() {
		if port.Info.State != mad.PortActive || peer.Info.State != mad.PortActive {
			count++
		}
	}
	return count
}

func TestLinksGetTheirLanesAndARunningFabricKeepsItsPrefix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim, rules := fabrictest.Options{Unmanaged: true, Timing: fabrictest.SlowDevices()}.New(t, "ft2-16"), bringup.DefaultRules()
		rules.Subnet.VLs, rules.Subnet.Prefix = mad.VLs2, 0xfec0<<48
		require.NoError(t, bringUp(t, sim, rules))
		assert.Zero(t, inactive(sim))
		for port, peer := range sim.Topology().Links() {
			assert.Equal(t, []mad.VLCount{mad.VLs2, mad.VLs2}, []mad.VLCount{port.Info.OperationalVLs, peer.Info.OperationalVLs}, port)
		}
		assert.Equal(t, rules.Subnet.Prefix, sim.Port("node00007", 1).Info.GIDPrefix)

		sim.SetFirmware(fabrictest.Firmware{Refuses: func(r fabrictest.Request) mad.Status {
			assert.NotEqual(t, mad.MethodSet, r.Method, "%v is right already", r.Node)
			return 0
		}})
		require.NoError(t, bringUp(t, sim, nil))
	})
}

func TestAPortThatRefusesHoldsOnlyItsOwnLinkBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := fabrictest.Options{Unmanaged: true}.New(t, "ft2-16")
		sim.SetFirmware(fabrictest.Firmware{Refuses: func(r fabrictest.Request) mad.Status {
			if r.Method == mad.MethodSet && r.Node.HostName() == "node00005" {
				return mad.StatusInvalidValue
			}
			return 0
		}})
		err := bringUp(t, sim, nil)
		require.ErrorIs(t, err, mad.StatusInvalidValue)
		require.ErrorContains(t, err, "node00005")
		assert.Equal(t, 1, inactive(sim))
	})
}

func TestAFieldThatDevicesIgnoreStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := fabrictest.Options{Unmanaged: true}.New(t, "ft2-16")
		sim.SetFirmware(fabrictest.Firmware{Answers: func(r fabrictest.Request, answer []byte) bool {
			var info mad.PortInfo
			if r.AttributeID == mad.AttrPortInfo && info.Decode(answer) == nil {
				info.VLStallCount = 0
				info.Append(answer[:0])
			}
			return false
		}})
		require.NoError(t, bringUp(t, sim, nil))
		assert.Zero(t, inactive(sim))
	})
}

func TestPortsKeepTheirMKeyWhenTheyRegisterAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, sim, rules := t.Context(), fabrictest.Options{Unmanaged: true}.New(t, "ft2-16"), bringup.DefaultRules()
		rules.Subnet.MKey, rules.Subnet.Protection = 0x5ec2e7, 1
		client := smp.Options{MKeys: []mad.Key{rules.Subnet.MKey}}.NewClient(sim.Conn())
		fabric, err := topology.Discover(ctx, client)
		require.NoError(t, err)
		require.NoError(t, bringup.Address(ctx, client, fabric, lids.Assign(fabric, lids.Options{}), rules))
		require.NoError(t, bringup.Activate(ctx, client, fabric, rules))
		assert.Zero(t, inactive(sim))
		require.NoError(t, bringup.Reregister(ctx, client, slices.Collect(fabric.EndPorts())))

		_, hidden := discover(t, sim)
		require.ErrorContains(t, bringup.Reregister(ctx, client, slices.Collect(hidden.EndPorts())), "without its M_Key")
		fabric, err = topology.Discover(ctx, client)
		require.NoError(t, err)
		for end := range fabric.EndPorts() {
			assert.Equal(t, rules.Subnet.MKey, end.Info.MKey, end)
		}
	})
}
