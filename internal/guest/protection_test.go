//go:build guest && linux

package guest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
)

func TestATenantReadsAndChangesNothing(t *testing.T) {
	const red mad.PKey = 0x8010
	r := newRig(t, 3)
	loadIPoIB(t)
	policy := fmt.Sprintf("Default=0x7fff, ipoib : ALL=limited, SELF=full;\nred=%v, ipoib, defmember=full : %v, %v, %v;\n",
		red.Base(), r.hosts[1].GUID, r.hosts[2].GUID, r.hosts[4].GUID)
	master := r.startManager(refsm, settings{priority: 1, partitions: policy})
	master.Await(subnetUp)
	link("ib1").up(t)
	tenant := link("ib1").child(t, red)
	r.eventually("IPoIB has carrier", tenant.hasCarrier)
	r.awaitPath(tenant, r.hosts[2])

	assert.Equal(t, leaves+spines, strings.Count(r.run(1, "ibnetdiscover", "").OK(), "\nSwitch"))
	assert.Equal(t, 2*(len(r.hosts)+leaves*spines), strings.Count(r.run(1, "iblinkinfo", "").OK(), "Active/  LinkUp"))
	assert.Regexp(t, `(?s)Mkey:\.+0x0{16}\n.*ProtectBits:\.+1\n`, r.run(1, "smpquery", "-K -D PI 0,1 0").OK())
	assert.Contains(t, r.run(1, "saquery", fmt.Sprintf("--src-to-dst %v:%v", r.lid(1), r.lid(2))).OK(), "PathRecord dump")

	r.OnSet(func(p testfabric.Packet) {
		if p.To != r.hosts[0] && p.From != r.hosts[0] {
			t.Errorf("a Set of %s between %v and %v was applied", p.AttributeID.Name(p.Class), p.From, p.To)
		}
	})
	victim := r.hosts[5].Peer
	refused := r.run(1, "ibportstate", fmt.Sprintf("%v %d disable", r.LID(victim), victim.Number))
	assert.NotZero(t, refused.Code, refused.Stdout)
	assert.Equal(t, mad.PortActive, r.PortInfo(victim).State)
	assert.Contains(t, master.Await("first raised by"), r.hosts[1].Node.GUID().String())

	rogue := r.startManager(opensm, settings{adapter: 2, priority: 15})
	rogue.Await("Entering STANDBY state")
	master.Await("ignoring the manager on port " + r.hosts[2].GUID.String())
	time.Sleep(10 * time.Second) // twice as long as OpenSM bears with a silent master here
	r.Reboot(r.hosts[4].Node)
	master.Await(subnetUp)
	for _, host := range r.hosts {
		assert.Equal(t, r.lid(0), r.PortInfo(host).MasterSMLID, host)
	}
	r.OnSet(nil)
	assert.NotContains(t, rogue.Log(), "Entering MASTER state")
	assert.Equal(t, 1, strings.Count(master.Log(), "ignoring the manager"))
	require.Contains(t, r.PKeys(r.hosts[4]), red)
	assert.NotContains(t, r.PKeys(r.hosts[5]), mad.DefaultPKey.Full())
	r.awaitPath(tenant, r.hosts[4])
}
