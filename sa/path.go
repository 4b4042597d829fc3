package sa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// MaxPaths is the most paths that a query can ask for.
const MaxPaths = 127

// PathQuery selects paths. Name each end by its LID or its GID; an end that is
// not named stands for every port.
type PathQuery struct {
	SLID, DLID mad.LID
	SGID, DGID mad.GID
	ServiceID  mad.ServiceID
	PKey       mad.PKey
	SL         *mad.SL
	QoSClass   *uint16
	TClass     *uint8
	FlowLabel  *uint32
	HopLimit   *uint8
	MTU        Bound[mad.MTU]
	Rate       Bound[mad.Rate]
	Lifetime   Bound[mad.Lifetime]
	// Reversible asks for paths that also work backwards, as connections need.
	Reversible bool
	// Limit is the most paths wanted for each pair of ports; 0 means [MaxPaths].
	Limit uint8
}

func (q PathQuery) record() (r mad.PathRecord, mask mad.ComponentMask) {
	mask = put(&r.SLID, q.SLID, mad.PathMaskSLID) |
		put(&r.DLID, q.DLID, mad.PathMaskDLID) |
		put(&r.SGID, q.SGID, mad.PathMaskSGID) |
		put(&r.DGID, q.DGID, mad.PathMaskDGID) |
		put(&r.ServiceID, q.ServiceID, mad.PathMaskServiceID) |
		put(&r.PKey, q.PKey, mad.PathMaskPKey) |
		putOptional(&r.SL, q.SL, mad.PathMaskSL) |
		putOptional(&r.QoSClass, q.QoSClass, mad.PathMaskQoSClass) |
		putOptional(&r.TClass, q.TClass, mad.PathMaskTClass) |
		putOptional(&r.FlowLabel, q.FlowLabel, mad.PathMaskFlowLabel) |
		putOptional(&r.HopLimit, q.HopLimit, mad.PathMaskHopLimit) |
		q.MTU.put(&r.MTUSelector, &r.MTU, mad.PathMaskMTUSelector|mad.PathMaskMTU) |
		q.Rate.put(&r.RateSelector, &r.Rate, mad.PathMaskRateSelector|mad.PathMaskRate) |
		q.Lifetime.put(&r.LifetimeSelector, &r.Lifetime, mad.PathMaskLifetimeSelector|mad.PathMaskLifetime) |
		put(&r.Reversible, q.Reversible, mad.PathMaskReversible) |
		put(&r.NumPaths, cmp.Or(q.Limit, MaxPaths), mad.PathMaskNumPaths)
	return r, mask
}

// Paths returns the paths that match q.
func (c *Client) Paths(ctx context.Context, q PathQuery) ([]mad.PathRecord, error) {
	record, mask := q.record()
	return Table(ctx, c, record, mask)
}

// Path returns the best path between two ports, as a host asks before it connects.
// If q names no source it is the local port. No path is [mad.StatusNoRecords].
func (c *Client) Path(ctx context.Context, q PathQuery) (mad.PathRecord, error) {
	if q.SLID == 0 {
		var err error
		q.SGID, err = c.localGID(q.SGID)
		if err != nil {
			return mad.PathRecord{}, &Error{Method: mad.MethodGet, Attribute: mad.AttrPathRecord, Err: err}
		}
	}
	q.Limit = 1
	record, mask := q.record()
	return Get(ctx, c, record, mask)
}

// MultiPathQuery selects paths from any of some ports to any of some others.
type MultiPathQuery struct {
	SGIDs, DGIDs []mad.GID
	ServiceID    mad.ServiceID
	PKey         mad.PKey
	SL           *mad.SL
	QoSClass     *uint16
	MTU          Bound[mad.MTU]
	Rate         Bound[mad.Rate]
	Lifetime     Bound[mad.Lifetime]
	Reversible   bool
	// Independent asks for paths that have as little in common as possible.
	Independent bool
	// Limit is the most paths wanted in all; 0 means [MaxPaths].
	Limit uint8
}

func (q MultiPathQuery) record() (r mad.MultiPathRecord, mask mad.ComponentMask) {
	mask = put(&r.SGIDCount, uint8(len(q.SGIDs)), mad.MultiPathMaskSGIDCount) |
		put(&r.DGIDCount, uint8(len(q.DGIDs)), mad.MultiPathMaskDGIDCount) |
		put(&r.PKey, q.PKey, mad.MultiPathMaskPKey) |
		putOptional(&r.SL, q.SL, mad.MultiPathMaskSL) |
		putOptional(&r.QoSClass, q.QoSClass, mad.MultiPathMaskQoSClass) |
		q.MTU.put(&r.MTUSelector, &r.MTU, mad.MultiPathMaskMTUSelector|mad.MultiPathMaskMTU) |
		q.Rate.put(&r.RateSelector, &r.Rate, mad.MultiPathMaskRateSelector|mad.MultiPathMaskRate) |
		q.Lifetime.put(&r.LifetimeSelector, &r.Lifetime, mad.MultiPathMaskLifetimeSelector|mad.MultiPathMaskLifetime) |
		put(&r.Reversible, q.Reversible, mad.MultiPathMaskReversible) |
		put(&r.NumPaths, cmp.Or(q.Limit, MaxPaths), mad.MultiPathMaskNumPaths)
	if q.Independent {
		mask |= put(&r.Independence, 1, mad.MultiPathMaskIndependence)
	}
	if q.ServiceID != 0 {
		r.ServiceIDHigh, r.ServiceIDLow = uint8(q.ServiceID>>56), uint64(q.ServiceID)&(1<<56-1)
		mask |= mad.MultiPathMaskServiceIDHigh | mad.MultiPathMaskServiceIDLow
	}
	return r, mask
}

// MultiPaths returns the paths that match q. It needs an SA with [mad.SACapMultiPath].
func (c *Client) MultiPaths(ctx context.Context, q MultiPathQuery) ([]mad.PathRecord, error) {
	record, mask := q.record()
	raw := &mad.Raw{ID: mad.AttrMultiPathRecord, Data: record.Append(nil)[:mad.MultiPathGIDOffset]}
	req := Request{Method: mad.MethodGetMulti, Attribute: raw, Mask: mask}
	if sources, targets := len(q.SGIDs), len(q.DGIDs); min(sources, targets) == 0 || max(sources, targets) > math.MaxUint8 {
		return nil, req.failed(0, fmt.Errorf("%d sources and %d destinations: want 1 to 255 of each", sources, targets))
	}
	if err := checkFits(record); err != nil {
		return nil, req.failed(0, err)
	}
	for _, gid := range slices.Concat(q.SGIDs, q.DGIDs) {
		raw.Data = append(raw.Data, gid[:]...)
	}
	response, err := c.Do(ctx, req)
	switch {
	case errors.Is(err, mad.StatusNoRecords):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return Records[mad.PathRecord](response)
}
