package sa

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
)

const (
	// noticeBacklog is how many notices wait for a subscriber.
	noticeBacklog = 4096
	// ackTime promises the SA an acknowledgement within about a second.
	ackTime mad.Lifetime = 18
)

// SubscriptionQuery selects the subscriptions that the SA holds.
type SubscriptionQuery struct {
	Subscriber mad.GID
}

// Subscriptions returns the subscriptions that match q.
func (c *Client) Subscriptions(ctx context.Context, q SubscriptionQuery) ([]mad.InformInfoRecord, error) {
	var r mad.InformInfoRecord
	mask := put(&r.SubscriberGID, q.Subscriber, mad.InformInfoMaskSubscriberGID)
	return Table(ctx, c, r, mask)
}

// NoticeFilter selects generic notices. The zero value selects all that the SA lets this port see.
type NoticeFilter struct {
	Traps []mad.TrapNumber
	// GID is the one port or group of interest.
	GID mad.GID
}

func (f NoticeFilter) informInfos() []mad.InformInfo {
	traps := slices.Compact(slices.Sorted(slices.Values(f.Traps)))
	if len(traps) == 0 || slices.Contains(traps, mad.AnyTrap) {
		traps = []mad.TrapNumber{mad.AnyTrap}
	}
	infos := make([]mad.InformInfo, len(traps))
	for i, trap := range traps {
		// The GID is matched here: managers differ in whether it means a notice's issuer or its subject.
		infos[i] = mad.InformInfo{
			LIDRangeBegin: mad.PermissiveLID, IsGeneric: 1, Subscribe: 1, Type: mad.AnyNoticeType,
			Trap: trap, QPN: mad.QP1, RespTimeValue: ackTime, Producer: mad.AnyProducer,
		}
	}
	return infos
}

// Subscription delivers notices until it is closed.
type Subscription struct {
	client  *Client
	keeper  *keeper
	gid     mad.GID
	infos   []mad.InformInfo
	notices chan mad.ReportedNotice
	dropped atomic.Uint64
}

// Subscribe asks the SA for notices, and asks again whenever the manager may have
// forgotten it. Only the first request is bound to ctx. What happens while there
// is no master is not reported.
//
// A port has one receiver of reports, so make all its subscriptions through one
// Client. If one of them names traps and another does not, both get those twice.
func (c *Client) Subscribe(ctx context.Context, filter NoticeFilter) (*Subscription, error) {
	s := &Subscription{client: c, gid: filter.GID, infos: filter.informInfos(), notices: make(chan mad.ReportedNotice, noticeBacklog)}
	if err := c.reports.add(s); err != nil {
		return nil, &Error{Method: mad.MethodSet, Attribute: mad.AttrInformInfo, Err: err}
	}
	accepted := 0
	var err error
	s.keeper, err = c.keep(ctx, c.options.Refresh, func(ctx context.Context) error {
		for i, info := range s.infos {
			if _, err := single(ctx, c, mad.MethodSet, info, 0); err != nil {
				return err
			}
			accepted = i + 1
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, s.withdraw(ctx, s.infos[:accepted]))
	}
	return s, nil
}

// Notices returns the channel of notices. Close closes it.
func (s *Subscription) Notices() <-chan mad.ReportedNotice { return s.notices }

// Dropped counts the notices that were lost because thousands were already waiting to be read.
func (s *Subscription) Dropped() uint64 { return s.dropped.Load() }

// Err tells why the latest renewal failed, and is nil if it worked. A failed one is tried again.
func (s *Subscription) Err() error { return s.keeper.lastErr() }

// Close ends the subscription.
func (s *Subscription) Close(ctx context.Context) error {
	return s.keeper.stop(ctx, func() error { return s.withdraw(ctx, s.infos) })
}

func (s *Subscription) withdraw(ctx context.Context, infos []mad.InformInfo) error {
	return s.client.reports.remove(s, infos, func(info mad.InformInfo) error {
		info.Subscribe = 0
		_, err := single(ctx, s.client, mad.MethodSet, info, 0)
		return ignoreAbsent(err)
	})
}

func (s *Subscription) offer(n *mad.ReportedNotice) {
	wanted := slices.ContainsFunc(s.infos, func(info mad.InformInfo) bool { return info.Trap == mad.AnyTrap || info.Trap == n.Trap })
	subject := cmp.Or(n.GID(), n.IssuerGID)
	if !n.Generic || !wanted || s.gid != (mad.GID{}) && s.gid != subject {
		return
	}
	select {
	case s.notices <- *n:
	default:
		s.dropped.Add(1)
	}
}
