//go:build interop && unix

package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/topology"
)

var earlier = flag.String("earlier", "", "the clustersm of an earlier release, for TestRollingUpgrade")

// The file defines filed, with the hosts from firstFiled on. The API makes served, with those from 1 on.
const (
	served, filed mad.PKey = 0x10, 0x11
	firstFiled             = 30
)

// site is a pair of clustersm with a partitions file, on a fabric that is checked after every Set.
type site struct {
	t      *testing.T
	sim    *interop.Sim
	fabric *testfabric.Fabric
	hosts  []*topology.Port
	file   string
	flags  [2][]string
	// servers holds the two managers, of which the first is master whenever it runs.
	servers          [2]*server
	admitted, listed int

	mu sync.Mutex
	// members must be able to talk to each other at all times, and revoked never to them.
	members, revoked []*topology.Port
}

func newSite(t *testing.T, flags ...string) *site {
	design, hosts := smtest.Design(t, topology.Named("ft2-64"))
	s := &site{t: t, hosts: hosts, file: interop.TempFile(t, "partitions.conf", "")}
	s.sim, s.fabric = interop.Serve(t, design, simserver.Options{})
	for i := range s.flags {
		s.flags[i] = append([]string{"--ibsim", "--subnet=lab", "--failover-after=2s", "-P", s.file, "-p", fmt.Sprint(9 - i)}, flags...)
	}
	s.editFile()
	s.fabric.OnSet(func(testfabric.Packet) { s.check() })
	t.Cleanup(func() { s.fabric.OnSet(nil) })
	return s
}

func (s *site) check() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, host := range s.members {
		if other := s.members[0]; host != other && !s.fabric.Reaches(host, other, served) {
			s.t.Errorf("%v cannot talk to %v", host, other)
			s.members = nil
			return
		}
	}
	for _, host := range s.revoked {
		if slices.Contains(s.fabric.PKeys(host), served.Full()) {
			s.t.Errorf("%v has its key back", host)
			s.revoked = nil
		}
	}
}

func (s *site) env(i int) []string {
	return []string{"IBSIM_SOCKNAME=" + s.sim.Socket, "SIM_HOST=" + s.hosts[i*(len(s.hosts)-1)].Node.Description}
}

func (s *site) start(i int) *server {
	s.servers[i] = serve(s.t, nil, s.env(i), s.flags[i]...)
	return s.keep(s.servers[i])
}

func (s *site) keep(manager *server) *server {
	manager.Limit(10 * time.Minute)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Log(manager.Log())
		}
	})
	return manager
}

// settle waits until the first manager has the subnet up, and the second stands by.
func (s *site) settle() {
	s.servers[0].until("GET /v1/status", `"up":true`)
	s.servers[1].until("GET /readyz", "standby")
}

func (s *site) rollingRestart() {
	for _, i := range []int{1, 0} {
		s.servers[i].Stop().OK()
		s.start(i).until("GET /readyz", "")
		s.settle()
	}
}

// editFile adds a host to the file's partition.
func (s *site) editFile() {
	s.listed++
	var guids []string
	for _, host := range s.hosts[firstFiled:][:1+s.listed] {
		guids = append(guids, host.GUID.String())
	}
	text := fmt.Sprintf("Default=0x7fff : ALL=limited, SELF=full;\nfiled=%v, defmember=full : %s;\n", filed, strings.Join(guids, ", "))
	require.NoError(s.t, os.WriteFile(s.file, []byte(text), 0o600))
}

func (s *site) reload() {
	for _, manager := range s.servers {
		manager.Signal(syscall.SIGHUP)
	}
}

func (s *site) requireFileInForce() {
	s.t.Helper()
	inForce := func() bool { return s.fabric.Reaches(s.hosts[firstFiled], s.hosts[firstFiled+s.listed], filed) }
	require.Eventually(s.t, inForce, time.Minute, 10*time.Millisecond, "the file's edit takes effect")
}

// admit and revoke change the tenant through the API.
func (s *site) admit() {
	s.admitted++
	host := s.hosts[s.admitted]
	s.servers[0].Insist(fmt.Sprintf("PUT /v1/partitions/%v/members/%v", served, host.GUID), `{"membership":"full"}`)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members = append(s.members, host)
}

func (s *site) revoke() {
	s.mu.Lock()
	host := s.members[0]
	s.members = s.members[1:]
	s.mu.Unlock()
	s.servers[0].Insist(fmt.Sprintf("DELETE /v1/partitions/%v/members/%v", served, host.GUID), "")
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revoked = append(s.revoked, host)
}

func (s *site) createTenant() {
	s.servers[0].Insist(fmt.Sprintf("PUT /v1/partitions/%v", served), "{}")
	for range 3 {
		s.admit()
	}
	s.revoke()
}

// requireTenant checks the policy, since ports would keep the keys of a lost tenant under a hold too.
func (s *site) requireTenant() {
	s.t.Helper()
	s.servers[0].until("GET /v1/policy", `"held":false`)
	var want []struct{ Port mad.GUID }
	for _, host := range s.members {
		want = append(want, struct{ Port mad.GUID }{host.GUID})
	}
	require.Equal(s.t, want, smtest.List[struct{ Port mad.GUID }](s.servers[0].Client, fmt.Sprintf("/v1/partitions/%v/members?limit=100", served)))
	s.check()
}

// adopt is the operator's way out when neither etcd nor any manager has the latest policy.
func (s *site) adopt() {
	const route = "/v1/policy/remedies/adopt"
	s.servers[0].until("GET /v1/status", `"configured":true.*"held":true`)
	proposal := smtest.Decode[struct {
		ID     string
		CutOff []json.RawMessage `json:"cut_off"`
	}](s.servers[0].Do("GET "+route, ""))
	require.Empty(s.t, proposal.CutOff)
	s.servers[0].until("POST "+route+"?id="+proposal.ID, "confirmed")
}

// TestTenantOutlivesTroubleWithEtcd has each fault strike while the master runs on, while both managers are restarted, and while the master is replaced.
func TestTenantOutlivesTroubleWithEtcd(t *testing.T) {
	etcd := etcdtest.Start(t, 1, nil)
	empty := etcd.Backup()
	store, err := etcdstore.New(etcd.Client(), etcdstore.Options{Prefix: "/ibkit/lab"})
	require.NoError(t, err)
	// The keys are given, since a manager that has lost generated ones with all its state waits a minute for their lease.
	s := newSite(t, "--etcd", etcd.Endpoints[0], "--set=sm_key=0x5a17", "--set=sa_key=0x5a18", "--set=m_key=0x5a19")
	s.start(0).until("GET /readyz", "master")
	s.start(1)
	s.settle()
	s.createTenant()
	awaitStored := func() {
		require.Eventually(t, func() bool {
			stored, err := sm.ReadPolicy(t.Context(), sm.Config{Store: store}, 0)
			if err != nil || stored.Partitions().Partition(served) == nil {
				return false
			}
			members := stored.Partitions().Partition(served).Members
			return slices.EqualFunc(members, s.members, func(m partition.Member, host *topology.Port) bool { return m.GUID == host.GUID })
		}, time.Minute, 100*time.Millisecond, "etcd has the latest policy")
	}

	for _, fault := range []string{"a reload in an outage", "an edit of the file", "a restored backup", "an emptied etcd"} {
		for _, master := range []string{"running", "restarted", "replaced"} {
			t.Logf("%s, with the master %s", fault, master)
			var strike func()
			mend := func() {}
			switch fault {
			case "a reload in an outage":
				strike, mend = func() { etcd.Kill(0) }, func() {
					s.reload()
					s.servers[0].Await("reload done")
					etcd.Restart(0)
				}
			case "an edit of the file":
				strike, mend = s.editFile, s.rollingRestart
			case "a restored backup":
				strike = etcd.Backup()
			default:
				strike = empty
			}
			s.admit()
			s.revoke()
			switch master {
			case "running":
				strike()
			case "restarted":
				s.servers[1].Stop().OK()
				s.servers[0].Stop().OK()
				strike()
				s.start(0).until("GET /readyz", "master")
				s.start(1).until("GET /readyz", "standby")
				if strings.Contains(fault, "backup") || strings.Contains(fault, "emptied") {
					s.adopt()
				}
			default:
				// The standby is paused, so that it takes over from the damaged etcd.
				s.servers[1].Signal(syscall.SIGSTOP)
				s.servers[0].Kill()
				strike()
				s.servers[1].Signal(syscall.SIGCONT)
				s.servers[1].until("GET /readyz?role=master", "master")
				s.start(0).until("GET /readyz?role=master", "master")
			}
			s.servers[0].Skip()
			mend()
			s.settle()
			s.requireFileInForce()
			awaitStored()
			s.requireTenant()

			s.editFile()
			s.reload()
			s.requireFileInForce()
			s.requireTenant()
		}
	}
}

// Release 5f940d6 wrote etcd.json. Its file put the hosts 1 and 2 into 0x10. Through its API, 1 was revoked, and 0x11 made of 3 and 4.
func TestEtcdOfTheFirstRelease(t *testing.T) {
	dump, err := os.ReadFile("testdata/release-1/etcd.json")
	require.NoError(t, err)
	text, err := os.ReadFile("testdata/release-1/partitions.conf")
	require.NoError(t, err)
	var entries []struct {
		Key   string
		Value []byte
	}
	require.NoError(t, json.Unmarshal(dump, &entries))
	etcd, file := etcdtest.Start(t, 1, nil), interop.TempFile(t, "partitions.conf", string(text))
	client := etcd.Client()
	for _, entry := range entries {
		_, err := client.Put(t.Context(), entry.Key, string(entry.Value))
		require.NoError(t, err)
	}
	args := []string{"--sim=ft2-16", "--subnet=lab", "--etcd", etcd.Endpoints[0], "-P", file}
	require.Contains(t, start(t, nil, append(args, "--check")...).Wait().OK(), "partition 0x0011: edits have created it")
	manager := serve(t, nil, nil, args...)
	manager.until("GET /v1/status", `"up":true`)
	require.NoError(t, os.WriteFile(file, append(text, "green=0x12 : ALL;\n"...), 0o600))
	manager.Signal(syscall.SIGHUP)
	manager.until("GET /v1/partitions", `"key":"0x0010"[^}]*"member_count":1}.*"name":"blue"[^}]*"member_count":2}.*"name":"green"`)
}

// TestRollingUpgrade replaces the managers of an earlier release one at a time, as the manual tells it, while a host keeps asking for paths.
func TestRollingUpgrade(t *testing.T) {
	if *earlier == "" {
		t.Skip("give -earlier")
	}
	for _, state := range []string{"etcd", "directories"} {
		t.Run(state, func(t *testing.T) {
			s := newSite(t)
			var etcd *etcdtest.Cluster
			if state == "etcd" {
				etcd = etcdtest.Start(t, 1, nil)
			}
			for i := range s.servers {
				if etcd != nil {
					s.flags[i] = append(s.flags[i], "--etcd", etcd.Endpoints[0])
				} else {
					s.flags[i] = append(s.flags[i], "--state-dir", t.TempDir())
				}
				process := interop.Start(t, interop.Command{Name: *earlier, Env: s.env(i), Args: append([]string{"--listen=127.0.0.1:0"}, s.flags[i]...)})
				process.Await(`serving the API" url=`)
				client := &smtest.Client{T: t, Description: smtest.Describe(t), URL: strings.TrimSpace(process.Await("\n")), Send: http.DefaultClient.Do}
				s.servers[i] = s.keep(&server{process, client})
				s.servers[i].until("GET /readyz", "")
			}
			s.settle()
			s.createTenant()
			host := s.fabric.Connect(t, s.hosts[20])
			before, err := interop.ReadSubnet(t.Context(), host)
			require.NoError(t, err)

			longestGap := s.askOften()
			s.rollingRestart()
			t.Logf("a host waited %v at most for a path", longestGap())
			after, err := interop.ReadSubnet(t.Context(), host)
			require.NoError(t, err)
			require.Equal(t, before.LIDs, after.LIDs)
			require.Equal(t, before.Routes, after.Routes)
			s.requireTenant()

			s.editFile()
			s.reload()
			s.requireFileInForce()
			s.revoke()
			s.requireTenant()
		})
	}
}

// askOften has a host ask its master of the moment for a path, until the returned function tells the longest time between two answers.
func (s *site) askOften() (stop func() time.Duration) {
	host := s.hosts[21]
	conn := s.fabric.Connect(s.t, host)
	ctx, cancel := context.WithCancel(s.t.Context())
	longest := make(chan time.Duration, 1)
	go func() {
		var gap time.Duration
		for last := time.Now(); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			client := sa.Options{LID: s.fabric.PortInfo(host).MasterSMLID, Timeout: 100 * time.Millisecond, Attempts: 1}.NewClient(conn)
			_, err := client.Path(ctx, sa.PathQuery{SLID: s.fabric.LID(host), DLID: s.fabric.PortInfo(host).MasterSMLID})
			gap = max(gap, time.Since(last))
			if err == nil {
				last = time.Now()
			}
		}
		longest <- gap
	}()
	return func() time.Duration {
		cancel()
		return <-longest
	}
}
