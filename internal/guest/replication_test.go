//go:build guest && linux

package guest_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// The standby has no file and a state directory of its own, so all that it knows has passed through both kernels' MAD layers.
func TestStandbyGetsTheStateThroughTheKernel(t *testing.T) {
	const tenant mad.PKey = 0x8010
	r, ctx := newRig(t, 2), t.Context()
	member, absent := r.hosts[7], r.hosts[8]
	var policy strings.Builder
	fmt.Fprintf(&policy, "Default=0x7fff : ALL=limited, SELF=full;\nred=%v, defmember=full : %v, %v;\n", tenant.Base(), member.GUID, absent.GUID)
	for key := 0x100; key < 0x300; key++ { // so that the policy takes many packets
		fmt.Fprintf(&policy, "t%d=%#[1]x : %#x=full;\n", key, uint64(key)*0x9e3779b97f4a7c15)
	}
	const keys = "sm_key 0x5a17\nsa_key 0x5a18\nm_key 0x5a19\n"
	master := r.startManager(refsm, settings{adapter: 0, priority: 10, partitions: policy.String(), options: keys})
	master.Await(subnetUp)
	lid := r.LID(absent)
	r.PowerOff(absent.Node)
	standby := r.startManager(refsm, settings{adapter: 1, priority: 5, options: keys})
	standby.Await("the standby is warm")
	conn, mgid := r.Connect(t, member), mad.GID{0xff, 0x12, 15: 1}
	joined, err := sa.NewClient(conn).Join(ctx, sa.JoinRequest{MGID: mgid, Create: &sa.GroupSettings{QKey: 1, PKey: tenant}})
	require.NoError(t, err)

	master.Kill()
	standby.Await(subnetUp)
	r.Reboot(absent.Node)
	r.eventually("the host that was off gets its key", func() bool { return r.Reaches(absent, member, tenant) })
	assert.Equal(t, lid, r.LID(absent))
	assert.False(t, slices.Contains(r.PKeys(absent), mad.DefaultPKey.Full()))
	again, err := sa.NewClient(conn).Join(ctx, sa.JoinRequest{MGID: mgid})
	require.NoError(t, err, "the group exists, so a join need not create it")
	assert.Equal(t, joined.MLID, again.MLID)
	assert.NotContains(t, standby.Log(), "may not be the latest")
}
