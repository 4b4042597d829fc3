package sm_test

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/umad"
)

// sharedSettings is what a takeover must not change unless it is told to.
type sharedSettings struct {
	prefix mad.SubnetPrefix
	lmc    mad.LMC
	mtu    mad.MTU
	rate   mad.Rate
}

var unusualSettings = sharedSettings{0xfe80000000000001, 2, mad.MTU4096, mad.Rate40}

func (s sharedSettings) config() sm.Config {
	policy := partition.Default()
	policy.Partitions[0].MTU, policy.Partitions[0].Rate = s.mtu, s.rate
	policy.Partitions[0].Groups = []partition.Group{{MGID: allHostsGroup, MTU: s.mtu, Rate: s.rate}}
	return sm.Config{Partitions: policy, Addresses: sm.AddressConfig{Prefix: s.prefix, LMC: s.lmc}}
}

var allHostsGroup = mad.GID{0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, 15: 1}

// sharedSettings returns what a host sees. Its IP groups must agree, or it could not join both.
func (r *rig) sharedSettings() sharedSettings {
	conn := r.Connect(r.t, r.hosts[5])
	port, err := conn.Info()
	require.NoError(r.t, err)
	groups, err := sa.NewClient(conn).Groups(r.t.Context(), sa.GroupQuery{})
	require.NoError(r.t, err)
	for _, group := range groups {
		require.Equal(r.t, []int{groups[0].MTU.Bytes(), groups[0].Rate.Mbps()}, []int{group.MTU.Bytes(), group.Rate.Mbps()})
	}
	return sharedSettings{port.Prefix, port.LMC, groups[0].MTU, groups[0].Rate}
}

type logText struct {
	sync.Mutex
	text strings.Builder
}

func (l *logText) Write(b []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(b)
}

func TestTakeoverChangesOnlyTheSettingsThatItIsGiven(t *testing.T) {
	given := sharedSettings{mad.DefaultSubnetPrefix, 1, mad.MTU2048, mad.Rate10}
	keeping := []string{"keeping the running fabric's subnet prefix", "keeping the running fabric's LMC 2", "keeping the running fabric's 4096 bytes at 40"}
	for name, c := range map[string]struct {
		config sm.Config
		want   sharedSettings
		notes  []string
	}{
		"no policy": {sm.Config{}, unusualSettings, keeping},
		"not set":   {sharedSettings{}.config(), unusualSettings, keeping},
		"the same":  {unusualSettings.config(), unusualSettings, nil},
		"different": {given.config(), given, []string{"subnet prefix changes", "LMC changes from 2 to 1", "to 2048 bytes at 10"}},
		"only the MTU": {
			sharedSettings{mtu: mad.MTU1024}.config(), sharedSettings{unusualSettings.prefix, 2, mad.MTU1024, mad.Rate40},
			[]string{keeping[0], keeping[1], "to 1024 bytes at 40"},
		},
	} {
		for way, priority := range map[string]mad.Priority{"handover": 9, "failover": 1} {
			t.Run(name+" "+way, func(t *testing.T) {
				simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
					r.SetFilter(isCopying) // A master of another make copies nothing to its standbys.
					running := unusualSettings.config()
					running.Priority = 5
					first := r.bringUp(running)
					preview, err := sm.DryRun(t.Context(), r.Connect(t, r.hosts[15]), c.config)
					require.NoError(t, err)
					assert.Len(t, preview.Notes, len(c.notes))

					var log logText
					config := c.config
					config.Priority, config.Logger = priority, slog.New(slog.NewTextHandler(&log, nil))
					second := r.start(r.hosts[15], config)
					if priority < running.Priority {
						second.await((*sm.Snapshot).Warm)
						time.Sleep(time.Second)
						first.crash()
					}
					second.await(upAsMaster)
					r.settle()
					assert.Equal(t, c.want, r.sharedSettings())
					second.stop()
					for _, note := range c.notes {
						assert.Contains(t, strings.Join(preview.Notes, "\n"), note)
						assert.Contains(t, log.text.String(), note)
					}
				})
			})
		}
	}
}

func TestRestartKeepsTheSettingsThatATakeoverKept(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.SetFilter(isCopying)
		first, config := r.bringUp(unusualSettings.config()), sm.Config{Priority: 9, Store: new(sm.MemoryStore)}
		second := r.start(r.hosts[15], config)
		second.await(upAsMaster)
		r.settle()
		first.stop()
		second.stop()
		r.start(r.hosts[15], config).await(upAsMaster)
		assert.Equal(t, unusualSettings, r.sharedSettings())
	})
}

// OpenSM hands over as soon as a port says that a manager runs on it, and from then on it answers no query.
func TestTheMasterIsAskedBeforeThePortIsClaimed(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.SetFilter(isCopying)
		first := r.bringUp(unusualSettings.config())
		conn := umad.NewConn(claimHook{r.Attach(r.hosts[15]), first.crash})
		defer conn.Close()
		second, err := sm.New(conn, sm.Config{Priority: 9})
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { assert.NoError(t, second.Run(ctx)) })
		_, err = second.Await(ctx, upAsMaster)
		require.NoError(t, err)
		assert.Equal(t, unusualSettings, r.sharedSettings())
	})
}

// claimHook is a port that calls a function just before a manager claims it.
type claimHook struct {
	umad.Port
	before func()
}

func (h claimHook) ClaimSM() (io.Closer, error) {
	h.before()
	return h.Port.ClaimSM()
}
