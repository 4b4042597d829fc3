//go:build interop && unix

package interop_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// Stock ibsim has no RMPP. The standby has no file and a state directory of its own, so all that it knows has crossed the fabric.
func TestStandbyGetsTheStateOverStockIBSim(t *testing.T) {
	const tenant mad.PKey = 0x8010
	a, ctx := newArena(t, "ft2-64"), t.Context()
	host, err := a.host.Info()
	require.NoError(t, err)
	var others strings.Builder
	for key := 0x100; key < 0x900; key++ { // so that the policy takes hundreds of packets
		fmt.Fprintf(&others, "t%d=%#[1]x : %#x=full;\n", key, uint64(key)*0x9e3779b97f4a7c15)
	}
	text := "Default=0x7fff : ALL=limited, SELF=full;\n" + others.String()
	file := interop.TempFile(t, "partitions.conf", text)
	keys, patience := []string{"sm_key 0x5a17", "sa_key 0x5a18", "m_key 0x5a19"}, "--failover-after=2s"
	master := a.StartManager(interop.Contender{Node: firstNode, Priority: 9, Config: keys, Flags: []string{"-P", file, patience}})
	master.AwaitUp()
	standby := a.StartManager(interop.Contender{Node: secondNode, Priority: 5, Config: keys, Flags: []string{patience}})
	standby.AwaitStandby()

	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, "%sred=%v : %v=full;\n", text, tenant.Base(), host.GUID), 0o600))
	master.Signal(syscall.SIGHUP)
	master.Await("reload done")
	client, mgid := sa.NewClient(a.host), mad.GID{0xff, 0x12, 15: 1}
	joined, err := client.Join(ctx, sa.JoinRequest{MGID: mgid, Create: &sa.GroupSettings{QKey: 1, PKey: tenant}})
	require.NoError(t, err)
	_, err = client.SetService(ctx, mad.ServiceRecord{ID: 7, PKey: tenant})
	require.NoError(t, err)
	before := a.subnet()

	master.Kill()
	standby.AwaitUp()
	a.requireMaster(standby)
	assert.NotContains(t, standby.Log(), "may not be the latest")
	after := a.subnet()
	assert.Equal(t, before.LIDs, after.LIDs)
	assert.Contains(t, after.PKeys[host.GUID], tenant)
	client = sa.NewClient(a.host)
	_, err = client.Service(ctx, sa.ServiceQuery{ID: new(mad.ServiceID(7))})
	assert.NoError(t, err)
	again, err := client.Join(ctx, sa.JoinRequest{MGID: mgid})
	require.NoError(t, err, "the group exists, so a join need not create it")
	assert.Equal(t, joined.MLID, again.MLID)
}
