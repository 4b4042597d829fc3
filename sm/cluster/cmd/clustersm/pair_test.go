//go:build interop

package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
	"github.com/ibkit/ibkit/topology"
)

var kills = flag.Int("kills", 8, "how many masters TestKilledMastersLoseNothing kills")

// pair is two clustersm processes, on the first and the last host of a simulated fabric, and an etcd with TLS.
type pair struct {
	t        *testing.T
	sim      *interop.Sim
	fabric   *testfabric.Fabric
	hosts    []*topology.Port
	etcd     *etcdtest.Cluster
	identity *testcert.Identity
	failover time.Duration
	servers  [2]atomic.Pointer[server]
}

// startPair takes a failover time that is longer than a busy machine's stalls.
func startPair(t *testing.T, failover time.Duration) *pair {
	design, hosts := smtest.Design(t, topology.Named("ft2-64"))
	p := &pair{t: t, hosts: hosts, identity: testcert.New(t), failover: failover}
	p.etcd = etcdtest.Start(t, 1, p.identity)
	p.sim, p.fabric = interop.Serve(t, design, simserver.Options{})
	p.start(0).until("GET /readyz", "master")
	p.start(1).until("GET /readyz", "standby")
	return p
}

func (p *pair) start(i int) *server {
	host := p.hosts[i*(len(p.hosts)-1)]
	s := serve(p.t, nil, []string{"IBSIM_SOCKNAME=" + p.sim.Socket, "SIM_HOST=" + host.Node.Description},
		"--ibsim", "--subnet=lab", "--set=master_sm_priority=15", "--set=sminfo_polling_timeout=2000", "--failover-after", p.failover.String(), "--etcd", p.etcd.Endpoints[0],
		"--etcd-ca", p.identity.CertFile, "--etcd-cert", p.identity.CertFile, "--etcd-key", p.identity.KeyFile)
	p.servers[i].Store(s)
	return s
}

// master waits for one that has configured the subnet.
func (p *pair) master() (i int) {
	require.Eventually(p.t, func() bool {
		i = 1 - i
		return p.servers[i].Load().Do("GET /readyz?role=master", "").Status == http.StatusOK
	}, time.Minute, 5*time.Millisecond)
	return i
}

func (p *pair) administration(host, attempts int) *sa.Client {
	return sa.Options{Timeout: 200 * time.Millisecond, Attempts: attempts}.NewClient(p.fabric.Connect(p.t, p.hosts[host]))
}

func groupID(n int) mad.GID { return mad.GID{0xff, 0x12, 14: byte(n >> 8), 15: byte(n)} }

// join is made once, and never repeated for a new master.
func join(ctx context.Context, client *sa.Client, group int) error {
	_, err := client.Join(ctx, sa.JoinRequest{MGID: groupID(group), Create: &sa.GroupSettings{QKey: 1}})
	return err
}

// ledger holds what has been acknowledged: for each place and port, whether the port is a member.
type ledger struct {
	sync.Mutex
	entries      map[entry]bool
	acknowledged atomic.Int64
	spent        atomic.Bool // the load has no entry left to change
}

type entry struct {
	list string // a path of the API
	port mad.GUID
}

// change claims nothing of an entry unless its latest change was acknowledged.
func (l *ledger) change(e entry, member bool, apply func() (acknowledged bool)) {
	l.Lock()
	delete(l.entries, e)
	l.Unlock()
	if !apply() {
		time.Sleep(5 * time.Millisecond)
		return
	}
	l.Lock()
	defer l.Unlock()
	l.entries[e] = member
	l.acknowledged.Add(1)
}

// check forgets the wrong entries of the ports that are excused.
func (l *ledger) check(s *server, excused map[mad.GUID]bool) {
	lists := map[string][]struct{ Port mad.GUID }{}
	for e, member := range l.entries {
		if _, read := lists[e.list]; !read {
			lists[e.list] = nil
			if s.Do("GET "+e.list, "").Status != http.StatusNotFound {
				lists[e.list] = smtest.List[struct{ Port mad.GUID }](s.Client, e.list+"?limit=1000")
			}
		}
		if slices.Contains(lists[e.list], struct{ Port mad.GUID }{e.port}) == member {
			continue
		}
		if !excused[e.port] {
			s.T.Fatalf("port %v in %s: the acknowledged membership was %v\n%s", e.port, e.list, member, s.Log())
		}
		delete(l.entries, e)
	}
}

const tenants, groups = 8, 32

// load changes partitions and groups until stop is called. No entry is changed twice within a load,
// so none that is lost can be put back by a later change.
func (p *pair) load(seed uint64, partitions, memberships *ledger, clients []*sa.Client) (stop func()) {
	var workers sync.WaitGroup
	var stopped atomic.Bool
	run := func(l *ledger, places int, change func(place, host int, member bool)) {
		l.spent.Store(false)
		random := rand.New(rand.NewPCG(seed, uint64(places)))
		workers.Go(func() {
			defer l.spent.Store(true)
			for _, n := range random.Perm(places * len(clients)) {
				if !stopped.Load() {
					change(n%places, n/places, random.IntN(3) > 0)
				}
			}
		})
	}
	run(partitions, tenants, func(tenant, host int, member bool) {
		e := entry{fmt.Sprintf("/v1/partitions/0x%x/members", tenant+1), p.hosts[host+1].GUID}
		route := fmt.Sprintf("%s %s/%v", map[bool]string{true: "PUT", false: "DELETE"}[member], e.list, e.port)
		partitions.change(e, member, func() bool {
			return slices.ContainsFunc([]int{0, 1}, func(i int) bool { return p.servers[i].Load().Do(route, "{}").Status/100 == 2 })
		})
	})
	run(memberships, groups, func(group, host int, member bool) {
		memberships.change(entry{fmt.Sprintf("/v1/groups/%v/members", groupID(group+1)), p.hosts[host+1].GUID}, member, func() bool {
			if member {
				return join(p.t.Context(), clients[host], group+1) == nil
			}
			return clients[host].Leave(p.t.Context(), sa.Member{MGID: groupID(group + 1)}) == nil
		})
	})
	return func() { stopped.Store(true); workers.Wait() }
}

// askedAgain returns a function that names the hosts that have been asked to register again since it was last called.
func (p *pair) askedAgain() func() map[mad.GUID]bool {
	before := make([]int, len(p.hosts))
	return func() map[mad.GUID]bool {
		asked := map[mad.GUID]bool{}
		for i, host := range p.hosts {
			if n := p.fabric.Reregistrations(host); n > before[i] {
				asked[host.GUID], before[i] = true, n
			}
		}
		return asked
	}
}

func TestKilledMastersLoseNothing(t *testing.T) {
	p := startPair(t, 2*time.Second)
	for tenant := range tenants {
		p.servers[p.master()].Load().until(fmt.Sprintf("PUT /v1/partitions/0x%x", tenant+1), "confirmed")
	}
	var clients []*sa.Client
	for host := range len(p.hosts) - 2 {
		clients = append(clients, p.administration(host+1, sa.DefaultAttempts))
	}
	partitions, memberships := &ledger{entries: map[entry]bool{}}, &ledger{entries: map[entry]bool{}}
	progress := func(n int64) {
		changes, joins := partitions.acknowledged.Load()+n, memberships.acknowledged.Load()+n
		require.Eventually(t, func() bool {
			return (partitions.acknowledged.Load() >= changes || partitions.spent.Load()) && (memberships.acknowledged.Load() >= joins || memberships.spent.Load())
		}, time.Minute, time.Millisecond)
	}
	asked := p.askedAgain()
	asked()
	for round := range *kills {
		victim := p.master()
		stop := sync.OnceFunc(p.load(uint64(round), partitions, memberships, clients))
		defer stop()
		progress(int64(5 + round%10))
		p.servers[victim].Load().Kill()
		progress(5)
		stop()

		successor := p.servers[1-victim].Load()
		successor.until("GET /v1/status", `"up":true`)
		partitions.check(successor, nil)
		// A join is answered unstored while etcd stalls, and then the host must be asked to make it again.
		excused := asked()
		t.Logf("kill %d: %d hosts were asked to register again", round+1, len(excused))
		memberships.check(successor, excused)
		p.start(victim).until("GET /readyz", "standby")
	}
	p.servers[p.master()].Load().until("POST /v1/sweep", `"confirmed":true`)
	for e, member := range partitions.entries {
		var key mad.PKey
		_, err := fmt.Sscanf(e.list, "/v1/partitions/0x%x/", &key)
		require.NoError(t, err)
		port := p.hosts[slices.IndexFunc(p.hosts, func(host *topology.Port) bool { return host.GUID == e.port })]
		require.Equal(t, member, slices.Contains(p.fabric.PKeys(port), key), "the port itself: %v", e)
	}
	t.Logf("%d kills; acknowledged: %d partition changes, %d joins and leaves", *kills, partitions.acknowledged.Load(), memberships.acknowledged.Load())
}

func TestEtcdDown(t *testing.T) {
	p := startPair(t, 3*time.Second)
	victim := p.master()
	first, second := p.servers[victim].Load(), p.servers[1-victim].Load()
	a, b, client := p.hosts[1], p.hosts[40], p.administration(1, 300)
	// The standby may not have read this change when etcd goes.
	first.Insist("PUT /v1/partitions/0x10", fmt.Sprintf(`{"members":[{"port":"%v","membership":"full"},{"port":"%v"}]}`, a.GUID, b.GUID))
	carriesOn := func(s *server, spine int) {
		t.Helper()
		s.Do("PUT /v1/partitions/0x11", "{}").Is(http.StatusServiceUnavailable, "store-unavailable")
		s.until("GET /metrics", `ibkit_sm_store_up\S+ 0`)
		s.until("GET /v1/problems?kind=warning", "etcd")
		var uplinks []*topology.Port
		for port, peer := range a.Peer.Node.Links() {
			if peer.Node.IsSwitch() {
				uplinks = append(uplinks, port)
			}
		}
		p.fabric.Cut(uplinks[spine])
		require.Eventually(t, func() bool { return p.fabric.CheckReachability() == nil }, time.Minute, 10*time.Millisecond)
		_, err := client.Path(t.Context(), sa.PathQuery{SLID: p.fabric.LID(a), DLID: p.fabric.LID(b), PKey: 0x8010})
		require.NoError(t, err, s.Log())
		require.True(t, p.fabric.Reaches(a, b, 0x10))
		require.False(t, p.fabric.Reaches(a, p.hosts[2], 0x10))
	}
	p.etcd.Kill(0)
	carriesOn(first, 0)
	first.Kill()
	second.until("GET /readyz", "master")
	carriesOn(second, 1)
	require.NoError(t, join(t.Context(), client, 1))
	third := p.start(victim)
	third.until("GET /readyz", "standby")

	p.etcd.Restart(0)
	second.until("GET /metrics", `(?s)ibkit_sm_store_lag_seconds\S+ 0\n.*ibkit_sm_store_up\S+ 1.*ibkit_sm_subnet_up\S+ 1`)
	second.Do("GET /v1/partitions/0x11", "").Is(http.StatusNotFound)
	second.Insist("PUT /v1/partitions/0x12", "{}")
	second.Kill()
	third.until("GET /v1/status", `"up":true`)
	third.until("GET /v1/partitions", "0x0010.*0x0012")
	third.until(fmt.Sprintf("GET /v1/groups/%v/members", groupID(1)), a.GUID.String())
	require.True(t, p.fabric.Reaches(a, b, 0x10))
}
