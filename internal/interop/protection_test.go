//go:build interop

package interop_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/topology"
)

var earlierRefsm = flag.String("earlier", "", "the refsm of the last release, for TestUpgradingAPairWithTenants")

// tenantSite is ft2-16 with one tenant on hosts 1 and 5. Managers run on the first host and the last.
type tenantSite struct {
	*interop.Sim
	t          *testing.T
	fabric     *testfabric.Fabric
	design     *topology.Fabric
	partitions string
	states     map[int]string
}

func newTenantSite(t *testing.T) *tenantSite {
	s := &tenantSite{t: t, design: loadFabric(t, "ft2-16"), states: map[int]string{0: t.TempDir(), 15: t.TempDir()}}
	s.Sim, s.fabric = interop.Serve(t, s.design, simserver.Options{})
	s.partitions = interop.TempFile(t, "partitions.conf", fmt.Sprintf(
		"Default=0x7fff, ipoib : ALL=limited, %v=full, %v=full;\nred=0x10, ipoib, defmember=full : %v, %v;\n", hostGUID(0), hostGUID(15), hostGUID(1), hostGUID(5)))
	return s
}

func hostName(i int) string { return fmt.Sprintf("node%05d", i) }

func (s *tenantSite) host(i int) *topology.Port { return s.design.Index().ByGUID(hostGUID(i)) }

func (s *tenantSite) refsm(program string, host int, args ...string) *interop.Process {
	return s.Start(hostName(host), program, append(args, "--ibsim", "--failover-after=2s", "-P", s.partitions, "--state-dir", s.states[host])...)
}

func (s *tenantSite) opensm(host int) *interop.Process {
	return s.StartOpenSM(interop.OpenSM{Node: hostName(host), Args: []string{"-p", "5", "-P", s.partitions}})
}

// awaitKeys waits until all end ports have an M_Key, or none has.
func (s *tenantSite) awaitKeys(keyed bool) {
	s.t.Helper()
	require.Eventually(s.t, func() bool {
		return !slices.ContainsFunc(slices.Collect(s.design.EndPorts()), func(end *topology.Port) bool { return (s.fabric.PortInfo(end).MKey != 0) != keyed })
	}, time.Minute, 20*time.Millisecond)
}

// watch fails the test if a Set leaves the tenants' P_Keys, LIDs or links other than they are now.
func (s *tenantSite) watch() {
	describe := func() (text string) {
		for _, i := range []int{1, 2, 5} {
			info := s.fabric.PortInfo(s.host(i))
			text += fmt.Sprintln(info.LID, info.State, s.fabric.PKeys(s.host(i))[:4], s.fabric.PKeys(s.host(i).Peer)[:4])
		}
		return text + fmt.Sprint(s.fabric.CheckReachability())
	}
	before := describe()
	s.fabric.OnSet(func(testfabric.Packet) { assert.Equal(s.t, before, describe()) })
	s.t.Cleanup(func() { s.fabric.OnSet(nil) })
}

func TestMovingFromOpenSMAndBackWithTenants(t *testing.T) {
	s, refsm := newTenantSite(t), interop.Build(t, "refsm")
	opensm := s.opensm(0)
	opensm.Await("SUBNET UP")
	s.watch()

	ours := s.refsm(refsm, 15, "-p", "15")
	ours.Await(fmt.Sprintf("managers may run on these ports: %v, %v", hostGUID(0), hostGUID(15)))
	ours.Await("SUBNET UP")
	s.awaitKeys(true)
	opensm.Await("Entering STANDBY state")

	// The tools take the keys from the state.
	leaf := s.host(15).Peer.EndPort()
	key, state := fmt.Sprintf("0x%016x", uint64(s.fabric.PortInfo(leaf).MKey)), "--state-dir="+s.states[15]
	smpquery, saquery := interop.Build(t, "smpquery"), interop.Build(t, "saquery")
	assert.NotContains(t, s.Run(hostName(3), smpquery, "--ibsim", "-K", "PI", s.fabric.LID(leaf).String()).OK(), key)
	assert.Contains(t, s.Run(hostName(3), smpquery, "--ibsim", state, "-K", "PI", s.fabric.LID(leaf).String()).OK(), key)
	assert.NotZero(t, s.Run(hostName(3), saquery, "--ibsim", "--smkey=1", "PKTR", s.fabric.LID(s.host(3)).String()).Code)
	assert.Contains(t, s.Run(hostName(3), saquery, "--ibsim", state, "PKTR", s.fabric.LID(s.host(3)).String()).OK(), "0x7fff")
	assert.Equal(t, leaf.GUID.String()+" "+key+"\n", s.Run(hostName(3), refsm, state, "--show-m-key", leaf.GUID.String()).OK())

	// With OpenSM standing by, a stop is all that it takes to go back.
	opensm.Skip()
	ours.Stop().OK()
	opensm.Await("SUBNET UP")
	s.awaitKeys(false)

	// Without it the keys stay, until they are removed.
	ours = s.refsm(refsm, 15, "-p", "15")
	ours.Await("SUBNET UP")
	s.awaitKeys(true)
	opensm.Stop()
	time.Sleep(2 * time.Second) // for it to be missed
	ours.Stop().OK()
	s.awaitKeys(true)
	s.refsm(refsm, 15, "--rotate-secret", "--once").Wait().OK()
	assert.NotEqual(t, key, fmt.Sprintf("0x%016x", uint64(s.fabric.PortInfo(leaf).MKey)))
	s.refsm(refsm, 15, "--remove-keys").Wait().OK()
	s.awaitKeys(false)
	s.opensm(0).Await("SUBNET UP")
	assert.Equal(t, s.fabric.LID(s.host(0)), s.fabric.PortInfo(leaf).MasterSMLID)
}

func TestAnOpenSMThatOutranksUsIsGivenAFabricWithoutKeys(t *testing.T) {
	s := newTenantSite(t)
	ours := s.refsm(interop.Build(t, "refsm"), 15, "-p", "1", "--set", "allowed_sm_guids="+hostGUID(0).String())
	ours.Await("SUBNET UP")
	s.awaitKeys(true)
	s.opensm(0).Await("SUBNET UP")
	ours.Await("priority 5 against this one's 1")
	s.awaitKeys(false)
}

func TestUpgradingAPairWithTenants(t *testing.T) {
	if *earlierRefsm == "" {
		t.Skip("give -earlier")
	}
	for _, priorities := range [][2]string{{"14", "13"}, {"13", "13"}} {
		t.Run(strings.Join(priorities[:], " and "), func(t *testing.T) {
			s, refsm := newTenantSite(t), interop.Build(t, "refsm")
			a := s.refsm(*earlierRefsm, 0, "-p", priorities[0])
			a.Await("SUBNET UP")
			b := s.refsm(*earlierRefsm, 15, "-p", priorities[1])
			b.Await("the standby is warm")
			s.watch()

			client, asked, longest := sa.NewClient(s.Dial(hostName(1))), 0, time.Duration(0)
			ctx, stopAsking := context.WithCancel(t.Context())
			var asking sync.WaitGroup
			defer asking.Wait()
			defer stopAsking()
			asking.Go(func() {
				for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
					began := time.Now()
					_, err := client.Path(t.Context(), sa.PathQuery{DGID: mad.NewGID(mad.DefaultSubnetPrefix, hostGUID(5))})
					assert.NoError(t, err)
					asked, longest = asked+1, max(longest, time.Since(began))
				}
			})

			b.Stop().OK()
			b = s.refsm(refsm, 15, "-p", priorities[1])
			b.Await("the standby is warm")
			a.Stop().OK()
			b.Await("SUBNET UP")
			s.awaitKeys(true)
			a = s.refsm(refsm, 0, "-p", priorities[0])
			a.Await("SUBNET UP")
			b.Await("the standby is warm")
			stopAsking()
			asking.Wait()
			t.Logf("%d path queries, of which the longest took %v", asked, longest)

			a.Kill()
			b.Await("SUBNET UP")
			s.awaitKeys(true)
			assert.NotRegexp(t, "ignoring|lacks", a.Log()+b.Log())
		})
	}
}
