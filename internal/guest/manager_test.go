//go:build guest && linux

package guest_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/smp"
)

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
	for _, pair := range [][2]manager{{opensm, opensm}} {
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
