package smp

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

var (
	// ErrOwnLink is returned for the port by which a route enters its node: with
	// that disabled, the same route could not enable it again.
	ErrOwnLink = errors.New("the route arrives by this port: act on the other end of its cable, or come another way")
	// ErrPortDisabled is returned for a reset of a port that was disabled.
	ErrPortDisabled = errors.New("the port is disabled: enable it instead")
)

// DisablePort takes a link down until [Client.EnablePort], or until the device restarts.
// The route leads to the port's node; to cut a host off, name the switch port that it is
// cabled to. A port by which the route arrives is refused with [ErrOwnLink].
func (c *Client) DisablePort(ctx context.Context, route Route, port mad.PortNumber) error {
	info, err := c.outerPort(ctx, route, port)
	switch {
	case err != nil || info.PhysState == mad.PhysDisabled:
		return err
	case route.arrivesBy(port, &info):
		return fmt.Errorf("disabling port %d at %v: %w", port, route, ErrOwnLink)
	}
	info, err = c.setPhysState(ctx, route, port, info, mad.PhysDisabled)
	if err == nil && info.PhysState != mad.PhysDisabled {
		// Some devices answer before they act.
		info, err = c.portInfo(ctx, route, uint32(port))
		if err == nil && info.PhysState != mad.PhysDisabled {
			err = fmt.Errorf("port %d at %v was told to disable itself, and is still %v", port, route, info.PhysState)
		}
	}
	return err
}

// EnablePort lets a disabled or sleeping port look for its peer again; the subnet
// manager then brings the link up. It leaves any other port alone.
func (c *Client) EnablePort(ctx context.Context, route Route, port mad.PortNumber) error {
	info, err := c.outerPort(ctx, route, port)
	if err == nil && (info.PhysState == mad.PhysDisabled || info.PhysState == mad.PhysSleep) {
		_, err = c.setPhysState(ctx, route, port, info, mad.PhysPolling)
	}
	return err
}

// ResetPort has a link train afresh, which can bring back a lost width or speed. Traffic on
// it stops until the subnet manager has brought it up again. It takes one Set and never
// disables the port, so it is safe on the link by which the route arrives.
func (c *Client) ResetPort(ctx context.Context, route Route, port mad.PortNumber) error {
	info, err := c.outerPort(ctx, route, port)
	if err != nil {
		return err
	}
	if info.PhysState == mad.PhysDisabled {
		return fmt.Errorf("resetting port %d at %v: %w", port, route, ErrPortDisabled)
	}
	_, err = c.setPhysState(ctx, route, port, info, mad.PhysPolling)
	if route.arrivesBy(port, &info) && errors.Is(err, umad.ErrTimeout) {
		return nil // The answer had no link to come back on.
	}
	return err
}

// arrivesBy reports whether r crosses the cable of a port of its last node, whose PortInfo it has read.
func (r Route) arrivesBy(port mad.PortNumber, info *mad.PortInfo) bool {
	return info.LocalPort == port && r != Directed().WithKey(r.key)
}

func (c *Client) outerPort(ctx context.Context, route Route, port mad.PortNumber) (mad.PortInfo, error) {
	if port == 0 {
		return mad.PortInfo{}, errors.New("port 0 has no link: name a port from 1")
	}
	return c.portInfo(ctx, route, uint32(port))
}

func (c *Client) setPhysState(ctx context.Context, route Route, port mad.PortNumber, info mad.PortInfo, state mad.PhysState) (mad.PortInfo, error) {
	info = info.Unchanged()
	info.PhysState = state
	return c.SetPortInfo(ctx, route, port, info)
}
