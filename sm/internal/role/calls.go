package role

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

const (
	// askEnroll starts a request that brings a ring. No request of package replica starts so.
	askEnroll = 0x7f
	// checkLimit bounds the check of a ring against the fabric.
	checkLimit = 400 * time.Millisecond
)

var errNotEnrolled = errors.New("the manager has not taken the secret")

// enroll gives a peer the ring. The call is sealed with the well-known key, so what keeps
// it from tenants is its route, which leads through switches alone to the port that was admitted.
func enroll(ctx context.Context, conn *umad.Conn, self mad.GUID, keys *keyring.Keys, peer link.Peer) error {
	caller, err := link.Dial(ctx, conn, self, keys.Config.SM, peer)
	if err != nil {
		return err
	}
	if _, err := caller.Call(ctx, []byte{askEnroll}); err != nil { // the first call must be short
		return err
	}
	reply, err := caller.Call(ctx, append([]byte{askEnroll}, keys.Ring.Encode()...))
	if err == nil && len(reply) == 0 {
		return errNotEnrolled
	}
	return err
}

// calls answers the calls of other managers. It gives an empty reply to one that it refuses.
type calls struct {
	conn      *umad.Conn
	config    *Config
	admission *Admission
}

func (c *calls) handle(from mad.GUID, key mad.Key, request []byte) []byte {
	switch {
	case !slices.Contains(c.config.Keys().LinkKeys(), key): // the session is older than the secret
		return nil
	case len(request) > 0 && request[0] == askEnroll:
		return c.takeRing(from, request[1:])
	case keyring.IsWellKnown(key) && c.admission.needsProof():
		return nil
	}
	return c.config.Handler(from, key, request)
}

// takeRing believes a ring if the fabric has its keys. While that has none, it believes the master.
func (c *calls) takeRing(from mad.GUID, value []byte) []byte {
	ring, err := keyring.Decode(value)
	if err != nil || !ring.Active() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkLimit)
	defer cancel()
	opens, open := c.tryOnGate(ctx, keyring.New(keyring.Config{}, ring, nil))
	if !opens && (!open || from != c.admission.following()) {
		return nil
	}
	c.config.Adopt(ring)
	return []byte{1}
}

// tryOnGate reports whether the port that [ports.Gate] names has one of some keys, or else none at all.
func (c *calls) tryOnGate(ctx context.Context, keys *keyring.Keys) (opens, open bool) {
	own, err := c.conn.Info()
	if err != nil {
		return false, false
	}
	client, route := smp.Options{Window: 1, Timeout: checkLimit / 4}.NewClient(c.conn), nearest(&own)
	node, err := client.NodeInfo(ctx, route)
	if err != nil {
		return false, false
	}
	if node.NodeType != mad.NodeSwitch {
		route, node.PortGUID = smp.Directed(), own.GUID
	}
	for _, key := range keys.Candidates(node.PortGUID) {
		var info mad.PortInfo
		if client.Get(ctx, route.WithKey(key), 0, &info) != nil {
			break
		}
		if info.MKey == key || info.MKey == 0 && info.MKeyProtectBits == 0 {
			return info.MKey == key, info.MKey == 0
		}
	}
	return false, false
}
