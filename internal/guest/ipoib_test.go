//go:build guest && linux

package guest_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// joins records how the managers answer the kernel's joins.
type joins struct {
	mu      sync.Mutex
	answers map[join]mad.LID
}

// join is an answer to a join. A refusal has no group.
type join struct {
	manager, host *topology.Port
	group         mad.GID
}

func (j *joins) observe(p testfabric.Packet) (drop bool) {
	var member mad.MCMemberRecord
	if p.Class == mad.ClassSA && p.Method == mad.MethodGetResp && p.AttributeID == mad.AttrMCMemberRecord {
		if p.Status == mad.StatusOK {
			_ = p.Decode(&member)
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		j.answers[join{p.From, p.To, member.MGID}] = member.MLID
	}
	return false
}

func (j *joins) await(r *rig, want join) (mlid mad.LID) {
	r.t.Helper()
	r.eventually(fmt.Sprintf("%v answers %v for %v", want.manager, want.host, want.group), func() (ok bool) {
		j.mu.Lock()
		defer j.mu.Unlock()
		mlid, ok = j.answers[want]
		return ok
	})
	return mlid
}

func loadIPoIB(t *testing.T) {
	for _, name := range []string{"ib_cm", "ib_ipoib"} {
		require.NoError(t, loadModule(name, ""))
		t.Cleanup(func() { assert.NoError(t, unloadModule(name)) })
	}
}

// link is an IPoIB interface. Those of the adapters are ib0 and on.
type link string

func (l link) child(t *testing.T, key mad.PKey) link {
	require.NoError(t, os.WriteFile("/sys/class/net/"+string(l)+"/create_child", []byte(key.String()), 0))
	return link(fmt.Sprintf("%s.%04x", l, uint16(key))).up(t)
}

func (l link) up(t *testing.T) link {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq(string(l))
	require.NoError(t, err)
	require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request))
	request.SetUint16(request.Uint16() | unix.IFF_UP)
	require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
	return l
}

func (l link) hasCarrier() bool {
	text, _ := os.ReadFile("/sys/class/net/" + string(l) + "/carrier")
	return strings.TrimSpace(string(text)) == "1"
}

func TestIPoIBGetsCarrierInItsOwnPartitions(t *testing.T) {
	const blue, red mad.PKey = 0x8005, 0x8006
	forEachManager(t, func(t *testing.T, m manager) {
		r := newRig(t, 4)
		loadIPoIB(t)
		seen := &joins{answers: map[join]mad.LID{}}
		r.SetFilter(seen.observe)
		both, onlyBlue := r.hosts[2], r.hosts[3]
		policy := fmt.Sprintf("Default=0x7fff, ipoib : ALL=full;\nblue=%v, ipoib : %v=full, %v=full;\nred=%v, ipoib : %[2]v=full;\n",
			blue.Base(), both.GUID, onlyBlue.GUID, red.Base())
		master := r.startManager(m, settings{adapter: 0, priority: 10, partitions: policy, options: "allowed_sm_guids " + r.hosts[1].GUID.String() + "\n"})
		master.Await(subnetUp)
		r.startManager(m, settings{adapter: 1, priority: 5, partitions: policy})
		r.awaitRole(1, mad.SMStandby)

		ib2, ib3 := link("ib2").up(t), link("ib3").up(t)
		allowed := []link{ib2, ib3, ib2.child(t, blue), ib3.child(t, blue), ib2.child(t, red)}
		forbidden := ib3.child(t, red)
		check := func(manager *topology.Port) {
			for _, key := range []mad.PKey{mad.DefaultPKey.Full(), blue} {
				group := mad.IPoIBBroadcastGID(key, mad.ScopeLink)
				mlid := seen.await(r, join{manager, both, group})
				assert.Equal(t, mlid, seen.await(r, join{manager, onlyBlue, group}))
				r.eventually("a broadcast arrives once", func() bool { return r.Multicast(both, mlid, key)[onlyBlue] == 1 })
			}
			seen.await(r, join{manager, both, mad.IPoIBBroadcastGID(red, mad.ScopeLink)})
			for _, l := range allowed {
				r.eventually(string(l)+" has carrier", l.hasCarrier)
			}
			assert.False(t, forbidden.hasCarrier())
		}
		check(r.hosts[0])
		master.Kill()
		r.awaitMaster(1)
		check(r.hosts[1])

		// A host that writes the key into its own table does ask to join, and is refused.
		r.SetPKeys(onlyBlue, mad.DefaultPKey.Full(), blue, red)
		seen.await(r, join{manager: r.hosts[1], host: onlyBlue})
		assert.False(t, forbidden.hasCarrier())
	})
}
