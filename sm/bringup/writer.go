package bringup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

var errNotDiscovered = errors.New("the fabric has no local port: it has to come from a discovery")

// writer sends steps, and enters the answers in the fabric.
type writer struct {
	client *smp.Client
	local  *topology.Port
	rules  Rules
}

func newWriter(client *smp.Client, fabric *topology.Fabric, rules *Rules, master mad.LID) writer {
	w := writer{client: client, local: fabric.Local, rules: *cmp.Or(rules, DefaultRules())}
	w.rules.Subnet.SMLID = master
	w.rules.Subnet.Prefix = cmp.Or(w.rules.Subnet.Prefix, ports.PrefixInUse(fabric.EndPorts()), mad.DefaultSubnetPrefix)
	return w
}

func (w *writer) send(ctx context.Context, port *topology.Port, step Step) error {
	answer, modifier := step.Request(port)
	err := w.client.Set(ctx, port.Route(), modifier, &answer)
	if err == nil {
		err = step.Check(port, &answer)
		w.enter(port, answer)
	} else if _, refused := errors.AsType[mad.Status](err); refused && step.State > mad.PortDown {
		// A port refuses the state that it is in. It may be there because the Set was repeated, or because traffic has activated it.
		unread := w.read(ctx, port)
		if unread == nil && port.Info.State >= step.State {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("%v: %w", port, err)
	}
	return nil
}

func (w *writer) read(ctx context.Context, port *topology.Port) error {
	var info mad.PortInfo
	if err := w.client.Get(ctx, port.Route(), ports.Modifier(port), &info); err != nil {
		return fmt.Errorf("%v: %w", port, err)
	}
	w.enter(port, info)
	return nil
}

func (w *writer) enter(port *topology.Port, info mad.PortInfo) {
	info.ClientReregister = false // some ports echo the request
	port.Info = info
}
