package gmp

import (
	"context"
	"errors"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// ErrLimitedMember is the error of a port that would drop every query of ours.
var ErrLimitedMember = errors.New("this host is not a full member of the default partition, and cannot reach other limited members")

// LimitedMemberRemedy says what to do about [ErrLimitedMember].
const LimitedMemberRemedy = "run this on the subnet manager's host, or make this host's port a full member of partition 0x7fff"

// membership finds the ports that P_Keys put out of reach. It asks with SMPs, which need no P_Key.
// A query that was simply tried would cost all its timeouts, and count as a P_Key violation at its target.
type membership struct {
	client *smp.Client // nil unless the local port is known to be limited
}

// mayAsk reports whether discovery has shown that an end port will take a Get for no violation of its M_Key.
func mayAsk(end *topology.Port) bool {
	return end.Info.State != 0 && (end.Info.MKey != 0 || end.Info.MKeyProtectBits < 2)
}

func checkMembership(ctx context.Context, c *Client, fabric *topology.Fabric) membership {
	info, err := c.conn.Info()
	if err != nil || c.keyed.Load() {
		return membership{}
	}
	device := c.device(info.LID)
	if device.Enter(ctx) != nil {
		return membership{}
	}
	defer device.Leave()
	local := fabric.Index().ByGUID(info.GUID)
	if local == nil || !mayAsk(local) {
		return membership{}
	}
	route := smp.Along(mad.Path{}).WithKey(local.Info.MKey)
	// One attempt is enough, since the local port answers without the wire.
	client := smp.Options{Attempts: 1}.NewClient(c.conn)
	var table mad.PKeyTable
	const perBlock = len(table.Keys)
	err = client.Get(ctx, route, uint32(int(info.DefaultPKeyIndex)/perBlock), &table)
	if errors.Is(err, umad.ErrTimeout) {
		c.keyed.Store(true)
	}
	if err != nil || table.Keys[int(info.DefaultPKeyIndex)%perBlock] != mad.DefaultPKey.Base() {
		return membership{}
	}
	return membership{client: client}
}

// bars reports whether an end port is known to be out of reach. Where that is unknown, the query is worth a try.
func (m membership) bars(ctx context.Context, end *topology.Port) bool {
	if m.client == nil || !mayAsk(end) {
		return false
	}
	var table mad.PKeyTable
	route := smp.ToLID(end.LID()).WithKey(end.Info.MKey)
	for block := 0; block == 0 || block*len(table.Keys) < int(end.Node.Info.PartitionCap); block++ {
		err := m.client.Get(ctx, route, uint32(block), &table)
		if err != nil || slices.Contains(table.Keys[:], mad.DefaultPKey.Full()) {
			return false
		}
	}
	return true
}
