package saserver_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// separated returns a rig under the policy tenants, whose switches have so many MLIDs.
func separated(t *testing.T, config saserver.Config, mlids uint16) *rig {
	r := newRig(t, config, tenants)
	r.subnet.Separated = true
	r.edit(func(f *topology.Fabric) {
		for _, node := range f.Nodes() {
			node.Switch.MulticastFDBCap = mlids
		}
	})
	return r
}

func TestATenantChangesOnlyWhatIsItsOwn(t *testing.T) {
	r, ctx := separated(t, saserver.Config{}, 64), t.Context()
	owner, service := r.client(1), mad.ServiceRecord{ID: 7, GID: r.gid(1), PKey: red}
	must(owner.SetService(ctx, service))(t)
	alias := mad.NewGID(mad.DefaultSubnetPrefix, must(owner.SetAlias(ctx, r.lid(1), 1, 0))(t))
	must(owner.SetService(ctx, mad.ServiceRecord{ID: 8, GID: alias}))(t)
	group := mad.IPoIBBroadcastGID(red, mad.ScopeLink)
	must(owner.Join(ctx, sa.JoinRequest{MGID: group, PortGID: alias}))(t)
	must(r.trusted(2).Join(ctx, sa.JoinRequest{MGID: group, PortGID: r.gid(5)}))(t)

	for _, key := range []mad.Key{0, 1} {
		other := sa.Options{Key: key}.NewClient(r.fabric.Connect(t, r.hosts[2]))
		must(other.Service(ctx, sa.ServiceQuery{GID: r.gid(1)}))(t)
		assert.ErrorIs(t, other.DeleteService(ctx, service), mad.StatusRequestDenied)
		for _, gid := range []mad.GID{r.gid(1), alias, mad.NewGID(mad.DefaultSubnetPrefix, 0xdead)} {
			assert.ErrorAs(t, failure(other.SetService(ctx, mad.ServiceRecord{ID: 9, GID: gid})), new(mad.Status))
		}
		assert.ErrorIs(t, failure(other.SetAlias(ctx, r.lid(1), 2, 0)), mad.StatusRequestDenied)
		assert.ErrorIs(t, failure(other.Join(ctx, sa.JoinRequest{MGID: group, PortGID: r.gid(1)})), mad.StatusInvalidRequest)
		assert.ErrorIs(t, other.Leave(ctx, sa.Member{MGID: group, PortGID: r.gid(5)}), mad.StatusInvalidRequest)
	}
	require.NoError(t, r.client(5).Leave(ctx, sa.Member{MGID: group}))
	require.NoError(t, r.trusted(2).DeleteService(ctx, service))
}

// fill has a host make groups until it is refused, and returns how many it got.
func (r *rig) fill(host int, key mad.PKey) (made int) {
	for client := r.client(host); ; made++ {
		_, err := client.Join(r.t.Context(), sa.JoinRequest{Create: &sa.GroupSettings{PKey: key}})
		if err != nil {
			require.ErrorIs(r.t, err, mad.StatusNoResources)
			return made
		}
	}
}

func (r *rig) report() (report status.Report) {
	problems, warnings := r.Shortages()
	for _, err := range problems {
		report.Fail(nil, err)
	}
	for _, err := range warnings {
		report.Warn(nil, err)
	}
	return report
}

func TestPartitionsShareTheMLIDs(t *testing.T) {
	r := separated(t, saserver.Config{Limits: saserver.Limits{Groups: 1000}}, 64)
	// Eight are set aside for each of three partitions, and for the next. A broadcast group counts.
	assert.Equal(t, 64-3*8-1, r.fill(1, red))
	assert.Equal(t, 8-1, r.fill(3, blue))
	assert.Len(t, r.report().Warnings, 2)
	assert.Empty(t, r.report().Problems)
	displaced, _ := r.TakeShortage()
	assert.Empty(t, displaced)

	policy := tenants
	for key := mad.PKey(0x30); key < 0x3c; key++ {
		policy += fmt.Sprintf("t=%v,ipoib,defmember=full: #4;", key)
		r.reload(policy)
		must(r.client(4).Join(t.Context(), sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(key.Full(), mad.ScopeLink)}))(t)
		assert.Positive(t, r.fill(4, key.Full()), "each new partition gets a share, %v too", key)
	}
	displaced, _ = r.TakeShortage()
	assert.Equal(t, r.guids(1), displaced, "only the largest holder gives way")
}

func TestAGroupOfThePolicyThatCannotBeMadeIsAProblem(t *testing.T) {
	r := separated(t, saserver.Config{}, 4)
	r.reload(strings.Replace(tenants, ": #1", ":\n mgid=ff12:7::1\n mgid=ff12:7::2\n mgid=ff12:7::3\n #1", 1))
	problems := r.report().Problems
	require.Len(t, problems, 1)
	assert.ErrorIs(t, problems[0].Err, status.ErrCapacity)
	assert.NotZero(t, r.group(mad.IPoIBBroadcastGID(blue, mad.ScopeLink)).Record.MLID)
	r.reload(tenants)
	assert.Empty(t, r.report().Problems)
}
