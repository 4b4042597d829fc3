package master

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// broadcastTimeout is short, because a manager that starts must not wait long for a master that has died.
	broadcastTimeout = 100 * time.Millisecond
	// broadcastPoll is the time between two readings by a standby.
	broadcastPoll = 30 * time.Second
)

// broadcasts holds the IPoIB broadcast groups as another master has them. No device
// shows a group's MTU and rate, so only that master can tell, and only before it steps down.
type broadcasts struct {
	latest atomic.Pointer[[]mad.MCMemberRecord]
}

// read asks the master for the groups of the partitions that the local port is in. OpenSM tells of no others.
// If the master does not answer, what it said before stays.
func (b *broadcasts) read(ctx context.Context, conn *umad.Conn, local *topology.Port, mKeys []mad.Key) {
	port, err := conn.Info()
	if err != nil || port.State != mad.PortActive || !port.SMLID.IsUnicast() {
		return
	}
	// If the table cannot be read, the default partition is still asked for.
	tables := smp.Options{Timeout: broadcastTimeout, Attempts: 1, MKeys: mKeys}.NewClient(conn)
	keys, _ := tables.PKeys(ctx, smp.Directed(), 0, int(local.Node.Info.PartitionCap))
	keys = append(keys, mad.DefaultPKey)
	for i := range keys {
		keys[i] = keys[i].Base()
	}
	slices.Sort(keys)
	client := sa.Options{LID: port.SMLID, Timeout: broadcastTimeout, Attempts: 3}.NewClient(conn)
	var groups []mad.MCMemberRecord
	for _, key := range slices.DeleteFunc(slices.Compact(keys), func(key mad.PKey) bool { return !key.IsValid() }) {
		group, err := sa.Get(ctx, client, mad.MCMemberRecord{MGID: mad.IPoIBBroadcastGID(key, mad.ScopeLink)}, mad.MCMemberMaskMGID)
		if errors.Is(err, umad.ErrTimeout) || ctx.Err() != nil {
			return
		}
		if err == nil {
			groups = append(groups, group)
		}
	}
	b.latest.Store(&groups)
}

// take returns the groups once. After a term they no longer tell how the fabric is.
func (b *broadcasts) take() []mad.MCMemberRecord {
	if groups := b.latest.Swap(nil); groups != nil {
		return *groups
	}
	return nil
}
