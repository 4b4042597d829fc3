package sa

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

const forever time.Duration = math.MaxInt64

// localPort describes the local port as it was less than maxAge ago, with SMLID set to the SA that is to be asked.
func (c *Client) localPort(maxAge time.Duration) (umad.PortInfo, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.readAt.IsZero() && time.Since(c.readAt) < maxAge {
		return c.port, nil
	}
	c.readAt = time.Time{}
	port, err := c.conn.Info()
	if err != nil {
		return port, fmt.Errorf("reading the local port: %w", err)
	}
	port.SMLID = cmp.Or(c.options.LID, port.SMLID)
	if !port.SMLID.IsUnicast() {
		return port, ErrNoManager
	}
	c.port, c.readAt = port, time.Now()
	return port, nil
}

// movedFrom reads the local port, and reports whether the SA is no longer where it was.
func (c *Client) movedFrom(was umad.PortInfo) (umad.PortInfo, bool) {
	now, err := c.localPort(0)
	return now, err == nil && address(now) != address(was)
}

// localGID returns gid, or the local port's if that is zero.
func (c *Client) localGID(gid mad.GID) (mad.GID, error) {
	if gid != (mad.GID{}) {
		return gid, nil
	}
	port, err := c.localPort(checkInterval)
	return mad.NewGID(port.Prefix, port.GUID), err
}

func address(port umad.PortInfo) umad.Address {
	return umad.Address{LID: port.SMLID, SL: port.SMSL, QP: mad.QP1, PKeyIndex: port.DefaultPKeyIndex}
}

// follower ends a request's retries once the manager has moved. Until then they
// stay one transaction, in which a late answer to an earlier attempt still counts.
type follower struct {
	client *Client
	port   umad.PortInfo
	sent   bool
}

func (f *follower) Enter(context.Context) error {
	if f.sent {
		if _, moved := f.client.movedFrom(f.port); moved {
			return errMoved
		}
	}
	f.sent = true
	return nil
}

func (*follower) Leave() {}
