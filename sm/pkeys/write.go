package pkeys

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/batch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// Read returns the table of a port of a discovered fabric.
func Read(ctx context.Context, client *smp.Client, port *topology.Port) (Table, error) {
	table, err := client.PKeys(ctx, port.Route(), addressed(port), Size(port))
	if err != nil {
		return nil, fmt.Errorf("%v: %w", port, err)
	}
	return table, nil
}

// Write gives the end ports of a discovered fabric the keys of a plan that was made for it, and the switch ports
// in front of hosts the same. At no moment can two ports talk unless the old or the new policy lets them.
//
// If a table cannot be read or narrowed, Write makes the other removals and no addition. It also
// returns an error if a table is too small. Do not activate links after an error: a port that was
// not written may still be a full member of the default partition, as it is after power-on.
func Write(ctx context.Context, client *smp.Client, fabric *topology.Fabric, plan *partition.Plan) error {
	var members []*member
	for end := range fabric.EndPorts() {
		members = append(members, newMember(end, plan.Keys(end.GUID)))
	}
	if err := batch.Each(ctx, client, members, func(m *member) error { return m.narrow(ctx, client) }); err != nil {
		return fmt.Errorf("no P_Key was added, because not all could be removed: %w", err)
	}
	return batch.Each(ctx, client, members, func(m *member) error { return m.widen(ctx, client) })
}

// member is an end port with its tables: its own first, and then that of the switch port in front of it.
type member struct {
	end     *topology.Port
	wanted  []mad.PKey
	holders []*holder
}

type holder struct {
	port *topology.Port
	held Table
}

func newMember(end *topology.Port, wanted []mad.PKey) *member {
	m := &member{end: end, wanted: wanted}
	if ports.HoldsKeys(end) {
		m.holders = append(m.holders, &holder{port: end})
	}
	if front := end.Peer; front != nil && ports.FacesHost(front) && ports.HoldsKeys(front) {
		m.holders = append(m.holders, &holder{port: front})
	}
	return m
}

// narrow goes on to the switch port if the host fails, since that is when its enforcement matters most.
func (m *member) narrow(ctx context.Context, client *smp.Client) (failed error) {
	if len(m.wanted) == 0 {
		return fmt.Errorf("%v: the port is not in the plan", m.end)
	}
	for _, h := range m.holders {
		var err error
		h.held, err = Read(ctx, client, h.port)
		// A port that cannot send yet gets all its changes in one step.
		if err == nil && ports.InUse(m.end) {
			err = h.write(ctx, client, h.held.Narrow(m.wanted))
		}
		failed = errors.Join(failed, err)
	}
	return failed
}

func (m *member) widen(ctx context.Context, client *smp.Client) (failed error) {
	wanted := m.wanted
	for _, h := range m.holders {
		widened, overflow := h.held.Widen(h.port, wanted)
		if len(overflow) > 0 {
			failed = errors.Join(failed, fmt.Errorf("%v: %w: the table of %d P_Keys cannot take %s", h.port, ports.ErrCapacity, len(widened), ports.ListKeys(overflow)))
		}
		failed = errors.Join(failed, h.write(ctx, client, widened))
		wanted = widened
	}
	return failed
}

func (h *holder) write(ctx context.Context, client *smp.Client, target Table) error {
	for {
		step, due := h.held.NextStep(target)
		if !due {
			return nil
		}
		block := step.Request()
		err := client.Set(ctx, h.port.Route(), Modifier(h.port, step.Block), block)
		if err == nil {
			err = step.Check(block)
		}
		if err != nil {
			return fmt.Errorf("%v: %w", h.port, err)
		}
		h.held = step.After
	}
}
