package bringup

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/batch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// maxRounds is twice as many Sets as a port needs, and stops the work on one that never settles.
const maxRounds = 8

// Activate takes all links to Active, and corrects the settings of those that are. Hosts can send as soon
// as it has, so call it after [Address] with the same rules, and once the P_Keys and the routes are in place.
// Nil rules are the [DefaultRules].
func Activate(ctx context.Context, client *smp.Client, fabric *topology.Fabric, rules *Rules) error {
	return activate(ctx, client, fabric, rules, func(*topology.Port) bool { return true })
}

// ActivateTrunks is [Activate] for the cables between switches only. In a running
// fabric they have to be Active before the switches in use get routes over them.
func ActivateTrunks(ctx context.Context, client *smp.Client, fabric *topology.Fabric, rules *Rules) error {
	return activate(ctx, client, fabric, rules, ports.IsTrunk)
}

func activate(ctx context.Context, client *smp.Client, fabric *topology.Fabric, rules *Rules, chosen func(*topology.Port) bool) error {
	if fabric.Local == nil {
		return errNotDiscovered
	}
	// An enhanced port 0 has a link state, but no cable. It is done apart, because the cables' Sets read its Info.
	var inner, cables [][]*topology.Port
	for node := range fabric.Switches() {
		if end := &node.Ports[0]; ports.HasLink(end) && chosen(end) {
			inner = append(inner, []*topology.Port{end})
		}
	}
	for port, peer := range fabric.Links() {
		if chosen(port) {
			cables = append(cables, []*topology.Port{port, peer})
		}
	}
	w := newWriter(client, fabric, rules, fabric.Local.LID())
	raise := func(sides []*topology.Port) error { return w.raise(ctx, sides) }
	return errors.Join(batch.Each(ctx, client, inner, raise), batch.Each(ctx, client, cables, raise))
}

// raise takes turns at the sides of one link until neither has a step left.
func (w *writer) raise(ctx context.Context, sides []*topology.Port) error {
	for _, port := range sides {
		if end := port.EndPort(); !end.LID().IsUnicast() || end.Info.MasterSMLID != w.rules.Subnet.SMLID {
			return fmt.Errorf("%v: the port has not been given its address", end)
		}
	}
	ignored := map[*topology.Port]*Ignored{}
	wanted := func(port *topology.Port) Settings {
		return ignored[port].Excuse(w.rules.Wanted(port, port.LID(), port.LMC()), SettingsOf(&port.Info))
	}
	for range maxRounds {
		settled := true
		for _, port := range sides {
			if port.Info.State <= mad.PortDown {
				return fmt.Errorf("%v: the link is down, or was not read", port)
			}
			step, due := NextStep(port, wanted, func(mad.PortState) bool { return true })
			if !due {
				continue
			}
			if err := w.send(ctx, port, step); err != nil {
				return err
			}
			settled, ignored[port] = false, ignored[port].With(step.Settings, SettingsOf(&port.Info))
		}
		if settled {
			return nil
		}
	}
	return fmt.Errorf("%v: the link does not keep its state or its settings", sides[0])
}
