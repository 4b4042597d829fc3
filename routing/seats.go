package routing

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/repair"
)

// Seat is the place of a host's port in a fabric. Routes are planned for seats, whether or not
// their hosts are there, so the order in which hosts leave and return leaves no trace.
type Seat struct {
	// Switch is the node GUID of the switch, and Port the port of it to which the host is cabled.
	Switch mad.GUID
	Port   mad.PortNumber
	// Host is the host's node GUID, and HostPort the GUID of its port. Only lists of compute nodes need them.
	Host, HostPort mad.GUID
	LID            mad.LID
	LMC            mad.LMC
}

// Seats returns the seats that the tables were planned for: those of the hosts in the
// Fabric, and then those of the hosts that are away. Nil Tables have none.
func (t *Tables) Seats() (seats []Seat) {
	if t == nil {
		return nil
	}
	seats = slices.Grow(seats, len(t.graph.Ends)+len(t.vacant))
	for i := range t.graph.Ends {
		if end := &t.graph.Ends[i]; end.Host {
			seats = append(seats, Seat(t.graph.Seat(end)))
		}
	}
	for _, seat := range t.vacant {
		seats = append(seats, Seat(seat))
	}
	return seats
}

// planned returns the tables with the routes of the hosts that are away.
func (t *Tables) planned() *Tables {
	if t != nil && t.seated != nil {
		return t.seated
	}
	return t
}

func (b *Builder) vacantSeats() []graph.Seat {
	if previous := b.request.Previous; b.request.Seats == nil && previous != nil {
		return b.graph.Vacant(slices.Concat(b.graph.Departed(previous.graph), previous.vacant))
	}
	seats := make([]graph.Seat, len(b.request.Seats))
	for i, seat := range b.request.Seats {
		seats[i] = graph.Seat(seat)
	}
	return b.graph.Vacant(seats)
}

// withoutVacant returns the tables for the switches, which have no routes to the hosts that are away.
func (b *Builder) withoutVacant(ctx context.Context, planned *Tables, vacant []graph.Seat) (*Tables, error) {
	if planned.graph == b.graph {
		planned.vacant = vacant
		return planned, nil
	}
	tables := &Tables{
		graph: b.graph, entries: repair.Copy(b.graph, planned.graph, planned.entries, false),
		routed: true, keptLoop: planned.keptLoop, vacant: vacant, seated: planned,
	}
	// A survey is cheap while the previous one is at hand, and the tables are about to be verified.
	if previous := b.request.Previous; previous != nil && previous.survey.Load() != nil {
		_, err := tables.surveyedAfter(ctx, previous.known())
		return tables, err
	}
	return tables, nil
}
