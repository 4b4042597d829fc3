package sm_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// watchSAAddresses plays Linux on Mellanox drivers, which reads the SM LID only when ClientReregister tells it to.
// The returned function tells where a host sends its queries. The links must stay up.
func (r *rig) watchSAAddresses() (asks func(host *topology.Port) mad.LID) {
	type cache struct {
		lid    mad.LID
		events int
	}
	caches, turn := map[*topology.Port]cache{}, make(chan struct{}, 1)
	read := func(host *topology.Port) cache { return cache{r.PortInfo(host).MasterSMLID, r.Reregistrations(host)} }
	for _, host := range r.hosts {
		caches[host] = read(host)
	}
	r.OnSet(func(p testfabric.Packet) {
		turn <- struct{}{}
		defer func() { <-turn }()
		if old, isHost := caches[p.To]; isHost && r.Reregistrations(p.To) != old.events {
			caches[p.To] = read(p.To)
		}
	})
	return func(host *topology.Port) mad.LID {
		turn <- struct{}{}
		defer func() { <-turn }()
		return caches[host].lid
	}
}

func TestHostsLearnOfEachNewSMLID(t *testing.T) {
	for name, end := range map[string]func(r *rig, first *manager){
		"crash":    func(_ *rig, first *manager) { first.crash() },
		"stop":     func(_ *rig, first *manager) { first.stop() },
		"handover": func(r *rig, first *manager) { require.NoError(r.t, first.Handover(r.t.Context(), 0)) },
		"crash, and a host that answers late": func(r *rig, first *manager) {
			r.Silence(r.hosts[4].Node)
			time.AfterFunc(5*time.Second, func() { r.Revive(r.hosts[4].Node) })
			first.crash()
		},
		"crash, and a host that only directed routes reach": func(r *rig, first *manager) {
			r.SetFilter(func(p testfabric.Packet) bool { return p.Class == mad.ClassSMP && p.To == r.hosts[4] })
			first.crash()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
				config := sm.Config{Store: &sm.MemoryStore{Shared: true}}
				first, second := r.startPair(config, config)
				asks := r.watchSAAddresses()
				end(r, first)
				second.await(upAsMaster)
				time.Sleep(time.Minute)
				for _, host := range r.hosts {
					assert.Equal(t, r.LID(second.port), asks(host), host)
				}
			})
		})
	}
}

// Linux leaves each group and joins it again, and each host does so in its own time.
func TestGroupsKeepForwardingWhileHostsLeaveAndJoinAgain(t *testing.T) {
	simulateSmall(t, testfabric.Options{}, func(t *testing.T, r *rig) {
		config := sm.Config{Store: &sm.MemoryStore{Shared: true}}
		first, second := r.startPair(config, config)
		sender, receiver := r.hosts[2], r.hosts[7]
		broadcast := r.gather(defaultBroadcast, r.hosts[1:]...)
		abandoned := r.gather(mad.GID{0xff, 0x12, 15: 1}, r.hosts[3])
		feed := r.gather(mad.GID{0xff, 0x12, 15: 2}, receiver)
		feed.join(sender, mad.JoinSendOnly)
		mlid := feed.mlid
		r.settle()
		first.crash()
		second.await(upAsMaster)

		for _, host := range r.hosts[1:] {
			broadcast.leave(host)
			time.Sleep(10 * time.Millisecond)
			broadcast.requireDelivery()
			broadcast.join(host, mad.JoinFull)
		}
		abandoned.leave(r.hosts[3])
		feed.leave(sender)
		feed.join(sender, mad.JoinSendOnly)
		feed.leave(receiver)
		time.Sleep(time.Second)
		feed.join(receiver, mad.JoinFull)
		assert.Equal(t, mlid, feed.mlid, "the sender has registered again already, and keeps this MLID")

		time.Sleep(time.Minute)
		broadcast.requireDelivery()
		feed.requireDelivery()
		groups, err := second.Groups()
		require.NoError(t, err)
		require.Len(t, groups, 2, "a group to which nobody returns ends")
		assert.Len(t, groups[0].Members, 2)
	})
}
