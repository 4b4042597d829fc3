package sa

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ibkit/ibkit/mad"
)

const (
	serviceIdentity = mad.ServiceMaskID | mad.ServiceMaskGID | mad.ServiceMaskPKey
	serviceContent  = mad.ServiceMaskLease | mad.ServiceMaskName |
		mad.ServiceMaskData8 | mad.ServiceMaskData16 | mad.ServiceMaskData32 | mad.ServiceMaskData64
	renewalsPerLease = 3
)

// ServiceQuery selects services.
type ServiceQuery struct {
	ID   *mad.ServiceID
	GID  mad.GID
	PKey mad.PKey
	// Name must match in full.
	Name string
}

// Services returns the services that match q.
func (c *Client) Services(ctx context.Context, q ServiceQuery) ([]mad.ServiceRecord, error) {
	record, mask, err := q.record(mad.MethodGetTable)
	if err != nil {
		return nil, err
	}
	return Table(ctx, c, record, mask)
}

// Service returns the one service that matches q, as [Get] does.
func (c *Client) Service(ctx context.Context, q ServiceQuery) (mad.ServiceRecord, error) {
	record, mask, err := q.record(mad.MethodGet)
	if err != nil {
		return mad.ServiceRecord{}, err
	}
	return Get(ctx, c, record, mask)
}

func (q ServiceQuery) record(method mad.Method) (r mad.ServiceRecord, mask mad.ComponentMask, err error) {
	mask = putOptional(&r.ID, q.ID, mad.ServiceMaskID) |
		put(&r.GID, q.GID, mad.ServiceMaskGID) |
		put(&r.PKey, q.PKey, mad.ServiceMaskPKey) |
		put(&r.Name, mad.NewServiceName(q.Name), mad.ServiceMaskName)
	return r, mask, checkText(method, &r, q.Name)
}

// SetService advertises a service once, or replaces the one with the same ID, GID
// and PKey. A zero GID means the local port, a zero PKey the default partition,
// and a zero Lease [mad.IndefiniteLease].
func (c *Client) SetService(ctx context.Context, service mad.ServiceRecord) (mad.ServiceRecord, error) {
	service.Lease = cmp.Or(service.Lease, mad.IndefiniteLease)
	return c.changeService(ctx, mad.MethodSet, service, serviceIdentity|serviceContent)
}

// DeleteService withdraws the service with the given ID, GID and PKey, with the defaults of [Client.SetService].
func (c *Client) DeleteService(ctx context.Context, service mad.ServiceRecord) error {
	_, err := c.changeService(ctx, mad.MethodDelete, service, serviceIdentity)
	return err
}

func (c *Client) changeService(ctx context.Context, method mad.Method, r mad.ServiceRecord, mask mad.ComponentMask) (mad.ServiceRecord, error) {
	var err error
	r.GID, err = c.localGID(r.GID)
	if err != nil {
		return mad.ServiceRecord{}, Request{Method: method, Attribute: &r}.failed(0, err)
	}
	r.PKey = cmp.Or(r.PKey, mad.DefaultPKey.Full())
	if r.Key != (mad.ServiceKey{}) {
		mask |= mad.ServiceMaskKey | mad.ServiceMaskName
	}
	return single(ctx, c, method, r, mask)
}

// Registration is a service that is advertised until it is closed.
type Registration struct {
	keeper  *keeper
	service mad.ServiceRecord
}

// Register is [Client.SetService], repeated three times a lease and whenever the
// manager may have forgotten it. With a lease, the record lapses if this process
// dies. Only the first registration is bound to ctx.
func (c *Client) Register(ctx context.Context, service mad.ServiceRecord) (*Registration, error) {
	lease := time.Duration(cmp.Or(service.Lease, mad.IndefiniteLease)) * time.Second
	k, err := c.keep(ctx, min(lease/renewalsPerLease, c.options.Refresh), func(ctx context.Context) error {
		_, err := c.SetService(ctx, service)
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Registration{k, service}, nil
}

// Err tells why the latest renewal failed, and is nil if it worked. A failed one is tried again.
func (r *Registration) Err() error { return r.keeper.lastErr() }

// Close withdraws the service.
func (r *Registration) Close(ctx context.Context) error {
	return r.keeper.stop(ctx, func() error {
		if err := r.keeper.client.DeleteService(ctx, r.service); !errors.Is(err, mad.StatusNoRecords) {
			return err
		}
		return nil
	})
}
