package bringup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/batch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Address gives each end port the LIDs of a plan, the subnet prefix and the M_Key, and names the local
// port as its master. A running host that had another master is told to register again. Nil rules
// are the [DefaultRules]. If they have an M_Key, give that to the client too.
//
// An adapter in Init that needs another MTU or number of lanes has its link restarted, and Address waits up to 30 s for that.
func Address(ctx context.Context, client *smp.Client, fabric *topology.Fabric, plan *lids.Plan, rules *Rules) error {
	if fabric.Local == nil {
		return errNotDiscovered
	}
	master, _ := plan.LID(fabric.Local)
	a := addresser{writer: newWriter(client, fabric, rules, master), plan: plan}
	var switches, hosts []*topology.Port
	for end := range fabric.EndPorts() {
		_, planned := plan.LID(end)
		switch {
		case !planned || end == fabric.Local:
		case end.Node.IsSwitch():
			switches = append(switches, end)
		default:
			hosts = append(hosts, end)
		}
	}
	// The local port goes first and alone, since nothing can be reached while its link restarts.
	if err := a.address(ctx, []*topology.Port{fabric.Local}); err != nil {
		return err
	}
	return errors.Join(a.address(ctx, switches), a.address(ctx, hosts))
}

// Reregister tells the hosts on some end ports to repeat their joins and other registrations. A master
// that has none of them on record calls it once its subnet administration answers. It passes over
// switches, and ports that are not in use or lack the capability. It does not
// modify the ports, so they may be those that the server answers from.
func Reregister(ctx context.Context, client *smp.Client, ends []*topology.Port) error {
	return batch.Each(ctx, client, ends, func(end *topology.Port) error {
		if end.Node.IsSwitch() || !ports.CanReregister(end) {
			return nil
		}
		if end.Info.MKey == 0 && end.Info.MKeyProtectBits > 0 {
			return fmt.Errorf("%v: the port was read without its M_Key, which a Set would erase", end)
		}
		info, modifier := Step{Settings: SettingsOf(&end.Info), Reregister: true}.Request(end)
		if err := client.Set(ctx, end.Route(), modifier, &info); err != nil {
			return fmt.Errorf("%v: %w", end, err)
		}
		return nil
	})
}

type addresser struct {
	writer
	plan *lids.Plan
}

func (a *addresser) wanted(end *topology.Port) Settings {
	lid, _ := a.plan.LID(end)
	return a.rules.Wanted(end, lid, a.plan.LMC(end))
}

func (a *addresser) address(ctx context.Context, ends []*topology.Port) error {
	restarted := a.restart(ctx, slices.DeleteFunc(slices.Clone(ends), func(end *topology.Port) bool {
		wanted := a.wanted(end)
		return wanted.LID == 0 || !NeedsRestart(end, wanted)
	}))
	return errors.Join(restarted, batch.Each(ctx, a.client, ends, func(end *topology.Port) error {
		// Linux learns of a new master only by being told to register again.
		step := Step{Settings: a.wanted(end)}
		step.Reregister = end.Info.MasterSMLID != step.Settings.SMLID && ports.CanReregister(end)
		switch {
		case step.Settings.LID == 0:
			return fmt.Errorf("%v: %w: no LID is left for the port", end, ports.ErrCapacity)
		case step.Settings == SettingsOf(&end.Info):
			return nil
		}
		return a.send(ctx, end, step)
	}))
}

// restart gives adapters their settings, restarts their links, and waits until those are back.
func (a *addresser) restart(ctx context.Context, ends []*topology.Port) error {
	refused := batch.Each(ctx, a.client, ends, func(end *topology.Port) error {
		err := a.send(ctx, end, Step{Settings: a.wanted(end), State: mad.PortDown})
		if errors.Is(err, umad.ErrTimeout) {
			return nil // the answer may have had no link to come back on
		}
		return err
	})
	var late error
	for deadline := time.Now().Add(ports.LongestTraining); len(ends) > 0 && time.Now().Before(deadline); {
		select {
		case <-time.After(ports.TrainingPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		late = batch.Each(ctx, a.client, ends, func(end *topology.Port) error { return a.readCable(ctx, end) })
		ends = slices.DeleteFunc(ends, func(end *topology.Port) bool { return end.Info.State > mad.PortDown })
	}
	return errors.Join(refused, late)
}

// readCable reads both ends of a restarted link, the nearer one first. It leaves end marked as Down unless both are up.
func (a *addresser) readCable(ctx context.Context, end *topology.Port) error {
	sides := []*topology.Port{end.Peer, end}
	if end == a.local {
		slices.Reverse(sides)
	}
	for _, port := range sides {
		err := a.read(ctx, port)
		if err == nil && port.Info.State <= mad.PortDown {
			err = fmt.Errorf("%v: the link was restarted for a new MTU or number of lanes, and is not back", end)
		}
		if err != nil {
			end.Info.State = mad.PortDown
			return err
		}
	}
	return nil
}
