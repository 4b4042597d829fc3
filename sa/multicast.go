package sa

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
)

// GroupQuery selects multicast groups and their members.
type GroupQuery struct {
	MGID, PortGID mad.GID
	MLID          mad.LID
	PKey          mad.PKey
	QKey          *mad.QKey
	SL            *mad.SL
	Scope         mad.Scope
	State         mad.JoinState
	MTU           Bound[mad.MTU]
	Rate          Bound[mad.Rate]
	Lifetime      Bound[mad.Lifetime]
}

// Groups returns what matches q: a record for each group, or with [Options.Key] one for each member.
func (c *Client) Groups(ctx context.Context, q GroupQuery) ([]mad.MCMemberRecord, error) {
	record, mask := q.record()
	return Table(ctx, c, record, mask)
}

func (q GroupQuery) record() (r mad.MCMemberRecord, mask mad.ComponentMask) {
	mask = put(&r.MGID, q.MGID, mad.MCMemberMaskMGID) |
		put(&r.PortGID, q.PortGID, mad.MCMemberMaskPortGID) |
		put(&r.MLID, q.MLID, mad.MCMemberMaskMLID) |
		put(&r.PKey, q.PKey, mad.MCMemberMaskPKey) |
		putOptional(&r.QKey, q.QKey, mad.MCMemberMaskQKey) |
		putOptional(&r.SL, q.SL, mad.MCMemberMaskSL) |
		put(&r.Scope, q.Scope, mad.MCMemberMaskScope) |
		put(&r.JoinState, q.State, mad.MCMemberMaskJoinState) |
		q.MTU.put(&r.MTUSelector, &r.MTU, mad.MCMemberMaskMTUSelector|mad.MCMemberMaskMTU) |
		q.Rate.put(&r.RateSelector, &r.Rate, mad.MCMemberMaskRateSelector|mad.MCMemberMaskRate) |
		q.Lifetime.put(&r.LifetimeSelector, &r.Lifetime, mad.MCMemberMaskLifetimeSelector|mad.MCMemberMaskLifetime)
	return r, mask
}

// Member names a port's place in a multicast group.
type Member struct {
	// MGID is the group. When a group is created with none, the SA chooses it.
	MGID mad.GID
	// PortGID is the member; zero means the local port. Any other makes a proxy join.
	PortGID mad.GID
	// State holds the kinds of membership to add or remove; 0 means [mad.JoinFull].
	State mad.JoinState
}

// GroupSettings describes a group that is to be created. One that exists must agree with it.
type GroupSettings struct {
	// PKey is the group's partition; 0 means the default one.
	PKey      mad.PKey
	QKey      mad.QKey
	SL        mad.SL
	TClass    uint8
	FlowLabel uint32
	HopLimit  *uint8
	Scope     mad.Scope
	MTU       Bound[mad.MTU]
	Rate      Bound[mad.Rate]
	Lifetime  Bound[mad.Lifetime]
}

// JoinRequest adds a port to a group.
type JoinRequest struct {
	// MGID, PortGID and State are as in [Member].
	MGID, PortGID mad.GID
	State         mad.JoinState
	// Create, if set, lets a full member create the group.
	Create *GroupSettings
}

// Join adds a port to a group, and returns the group's parameters and all the
// port's kinds of membership. A manager that takes over may not know of it: see [Client.StayJoined].
func (c *Client) Join(ctx context.Context, req JoinRequest) (mad.MCMemberRecord, error) {
	return c.changeMember(ctx, mad.MethodSet, Member{req.MGID, req.PortGID, req.State}, req.Create)
}

// Leave removes kinds of membership from a port. It keeps any others that it has.
func (c *Client) Leave(ctx context.Context, member Member) error {
	_, err := c.changeMember(ctx, mad.MethodDelete, member, nil)
	return err
}

func (c *Client) changeMember(ctx context.Context, method mad.Method, m Member, create *GroupSettings) (mad.MCMemberRecord, error) {
	gid, err := c.localGID(m.PortGID)
	if err != nil {
		return mad.MCMemberRecord{}, &Error{Method: method, Attribute: mad.AttrMCMemberRecord, Err: err}
	}
	q := GroupQuery{MGID: m.MGID, PortGID: gid, State: cmp.Or(m.State, mad.JoinFull)}
	if create != nil {
		q.PKey, q.QKey, q.SL, q.Scope = cmp.Or(create.PKey, mad.DefaultPKey.Full()), &create.QKey, &create.SL, create.Scope
		q.MTU, q.Rate, q.Lifetime = create.MTU, create.Rate, create.Lifetime
	}
	r, mask := q.record()
	if create != nil {
		mask |= putOptional(&r.TClass, &create.TClass, mad.MCMemberMaskTClass) |
			putOptional(&r.FlowLabel, &create.FlowLabel, mad.MCMemberMaskFlowLabel) |
			putOptional(&r.HopLimit, create.HopLimit, mad.MCMemberMaskHopLimit)
	}
	return single(ctx, c, method, r, mask|mad.MCMemberMaskMGID)
}

// Membership is a place in a multicast group that is kept until it is closed.
type Membership struct {
	keeper *keeper
	state  mad.JoinState
	record atomic.Pointer[mad.MCMemberRecord]
}

// StayJoined is [Client.Join], repeated whenever the manager may have forgotten
// it. Only the first join is bound to ctx.
func (c *Client) StayJoined(ctx context.Context, req JoinRequest) (*Membership, error) {
	if req.Create != nil {
		req.Create = new(*req.Create)
	}
	m := &Membership{state: req.State}
	var err error
	m.keeper, err = c.keep(ctx, c.options.Refresh, func(ctx context.Context) error {
		record, err := c.Join(ctx, req)
		if err == nil {
			req.MGID = record.MGID
			m.record.Store(&record)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Record returns the answer to the latest join. Another manager can give the group another MLID.
func (m *Membership) Record() mad.MCMemberRecord { return *m.record.Load() }

// Err tells why the latest join failed, and is nil if it worked. A failed one is tried again.
func (m *Membership) Err() error { return m.keeper.lastErr() }

// Close leaves the group.
func (m *Membership) Close(ctx context.Context) error {
	return m.keeper.stop(ctx, func() error {
		record := m.Record()
		return ignoreAbsent(m.keeper.client.Leave(ctx, Member{record.MGID, record.PortGID, m.state}))
	})
}

// ignoreAbsent drops the refusal to withdraw what the SA does not hold, as after a takeover or a lost answer.
func ignoreAbsent(err error) error {
	if errors.Is(err, mad.StatusNoRecords) || errors.Is(err, mad.StatusInvalidRequest) {
		return nil
	}
	return err
}
