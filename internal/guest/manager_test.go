//go:build guest && linux

package guest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/smp"
)

func TestRefsmNeedsNoFlag(t *testing.T) {
	r := newRig(t, 2)
	daemon := r.start(refsm.program)
	daemon.Await(subnetUp)
	r.awaitMaster(0)
	assert.NoError(t, r.CheckReachability())
	links := r.run(1, "iblinkinfo", "").OK()
	assert.Equal(t, 2*(len(r.hosts)+leaves*spines), strings.Count(links, "Active/  LinkUp"), links)

	assert.Contains(t, r.run(1, "smpquery", fmt.Sprint("PortInfo ", r.lid(0))).OK(), "IsSM\n")
	second := r.start(refsm.program, "-g", r.hosts[0].GUID.String(), "--state-dir", t.TempDir()).Wait()
	assert.Equal(t, 1, second.Code)
	assert.Regexp(t, "another subnet manager.* vhca0 port 1", second.Stderr)

	// The periodic sweep would find this too, so the repress is what shows that the trap arrived.
	r.Reboot(r.hosts[5].Node)
	r.eventually("the rebooted host is back", func() bool { return r.PortInfo(r.hosts[5]).State == mad.PortActive })
	r.eventually("the trap is repressed", func() bool {
		return r.Counts().Sum(mad.ClassSMP, mad.MethodTrap) > 0 && r.PendingTraps() == 0
	})
	assert.Empty(t, r.Violations())

	daemon.Stop().OK()
	r.eventually("issm is released", func() bool { return !r.PortInfo(r.hosts[0]).CapabilityMask.Has(mad.CapIsSM) })
}

func TestRefsmExitsWhenItsAdapterGoes(t *testing.T) {
	r := newRig(t, 1)
	daemon := r.startManager(refsm, settings{})
	daemon.Await(subnetUp)
	r.unplug()
	result := daemon.Wait()
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "vhca0 port 1 is gone")
}

func TestReportsAreAcknowledged(t *testing.T) {
	r, ctx := newRig(t, 2), t.Context()
	r.startManager(refsm, settings{}).Await(subnetUp)
	client := sa.Options{Timeout: 5 * time.Second}.NewClient(r.connect(1))
	subscription, err := client.Subscribe(ctx, sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGroupCreated, mad.TrapGroupDeleted}})
	require.NoError(t, err)
	membership, err := client.StayJoined(ctx, sa.JoinRequest{Create: &sa.GroupSettings{QKey: 7}})
	require.NoError(t, err)
	require.NoError(t, membership.Close(ctx))
	for _, trap := range []mad.TrapNumber{mad.TrapGroupCreated, mad.TrapGroupDeleted} {
		select {
		case notice := <-subscription.Notices():
			assert.Equal(t, trap, notice.Trap)
		case <-time.After(patience):
			t.Fatalf("no report of %v", trap)
		}
	}
	// The second waits for the first, which is sent four times unless its acknowledgement gets through.
	assert.Contains(t, []int{2, 3}, r.Counts().Sum(mad.ClassSA, mad.MethodReport))
	require.NoError(t, subscription.Close(ctx))
}

// TestFirstTrial follows docs/first-trial.md.
func TestFirstTrial(t *testing.T) {
	r := newRig(t, 3)
	r.startManager(opensm, settings{priority: 5}).Await(subnetUp)
	trial := r.hosts[1]
	lids, routes := r.lids(), r.LFT(trial.Peer.Node)
	plan := r.start(refsm.program, "-g", trial.GUID.String(), "--dry-run", "-v", "--state-dir", t.TempDir()).Wait().OK()
	assert.Contains(t, plan, "Set(PortInfo)")
	assert.NotRegexp(t, "PKeyTable|LinearForwardingTable", plan)
	assert.False(t, r.PortInfo(trial).CapabilityMask.Has(mad.CapIsSM))

	standby := r.startManager(refsm, settings{adapter: 1})
	standby.Await("this manager is now standby")
	standby.Await("the standby is warm")
	standby.Stop().OK()
	assert.Positive(t, r.Counts().From(trial).Gets(mad.AttrLinearForwardingTable))
	assert.Zero(t, r.Counts().From(trial).Sets())

	master := r.startManager(refsm, settings{adapter: 1, priority: 15})
	master.Await(subnetUp)
	r.awaitMaster(1)
	assert.Equal(t, lids, r.lids())
	assert.Equal(t, routes, r.LFT(trial.Peer.Node))
	master.Stop().OK()
	r.awaitMaster(0)
}

// awaitRole asks the manager on a host from the last adapter.
func (r *rig) awaitRole(host int, role mad.SMState) {
	r.t.Helper()
	conn := r.connect(len(r.adapters) - 1)
	defer conn.Close()
	client := smp.NewClient(conn)
	r.eventually(adapterName(host)+" is "+role.String(), func() bool {
		info, err := client.SMInfo(r.t.Context(), smp.ToLID(r.lid(host)))
		return err == nil && info.State == role
	})
}

// awaitMaster waits until a host's manager runs the fabric and answers the last adapter's queries.
func (r *rig) awaitMaster(host int) {
	r.t.Helper()
	r.awaitRole(host, mad.SMMaster)
	for _, port := range r.hosts {
		r.eventually(port.String()+" knows its master", func() bool { return r.PortInfo(port).MasterSMLID == r.lid(host) })
	}
	conn := r.connect(len(r.adapters) - 1)
	defer conn.Close()
	path, err := sa.Options{Timeout: 5 * time.Second}.NewClient(conn).Path(r.t.Context(), sa.PathQuery{DLID: r.lid(5)})
	require.NoError(r.t, err)
	assert.Equal(r.t, r.hosts[5].GUID, path.DGID.GUID())
}

func TestTwoManagersElectAndFailOver(t *testing.T) {
	for _, pair := range [][2]manager{{refsm, refsm}, {refsm, opensm}, {opensm, refsm}} {
		t.Run(pair[0].name+" beside "+pair[1].name, func(t *testing.T) {
			r := newRig(t, 3)
			r.startManager(pair[0], settings{adapter: 0, priority: 5}).Await(subnetUp)
			r.awaitMaster(0)
			lids := r.lids()

			better := r.startManager(pair[1], settings{adapter: 1, priority: 10})
			better.Await(subnetUp)
			r.awaitMaster(1)
			r.awaitRole(0, mad.SMStandby)

			better.Kill()
			r.awaitMaster(0)
			assert.Equal(t, lids, r.lids())
			assert.NoError(t, r.CheckReachability())
			assert.Empty(t, r.Violations())
		})
	}
}

func (r *rig) lids() (lids []mad.LID) {
	for host := range r.hosts {
		lids = append(lids, r.lid(host))
	}
	return lids
}
