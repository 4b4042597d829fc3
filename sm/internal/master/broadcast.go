package master

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/umad"
)

const (
	// broadcastTimeout is short, because a manager that starts must not wait long for a master that has died.
	broadcastTimeout  = 100 * time.Millisecond
	groupTableTimeout = time.Second
	// broadcastPoll is the time between two readings by a standby.
	broadcastPoll = 30 * time.Second
)

// broadcasts holds the IPoIB broadcast groups as another master has them. No device
// shows a group's MTU and rate, so only that master can tell, and only before it steps down.
type broadcasts struct {
	latest atomic.Pointer[[]mad.MCMemberRecord]
}

// read asks the master for the groups. OpenSM tells only of those whose partitions the local port is in.
// If the master does not answer, what it said before stays.
func (b *broadcasts) read(ctx context.Context, conn *umad.Conn) {
	port, err := conn.Info()
	if err != nil || port.State != mad.PortActive || !port.SMLID.IsUnicast() {
		return
	}
	// One record comes first. It shows that the master is alive, and it arrives whole where a table would be cut.
	client := sa.Options{LID: port.SMLID, Timeout: broadcastTimeout, Attempts: 3}.NewClient(conn)
	first, err := sa.Get(ctx, client, mad.MCMemberRecord{MGID: mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)}, mad.MCMemberMaskMGID)
	if err != nil && !errors.As(err, new(mad.Status)) {
		return
	}
	groups, _ := sa.Options{LID: port.SMLID, Timeout: groupTableTimeout, Attempts: 2}.NewClient(conn).Groups(ctx, sa.GroupQuery{})
	if ctx.Err() != nil {
		return
	}
	groups = slices.Clone(slices.DeleteFunc(append(groups, first), func(group mad.MCMemberRecord) bool {
		return group.MGID != mad.IPoIBBroadcastGID(group.PKey, group.MGID.Scope())
	}))
	b.latest.Store(&groups)
}

// take returns the groups once. After a term they no longer tell how the fabric is.
func (b *broadcasts) take() []mad.MCMemberRecord {
	if groups := b.latest.Swap(nil); groups != nil {
		return *groups
	}
	return nil
}
