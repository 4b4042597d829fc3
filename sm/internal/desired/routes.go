package desired

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// ErrRouting is wrapped by all that is said about the routes.
var ErrRouting = errors.New("routing")

// Routes is a set of verified unicast tables. Its ports are those of the Fabric of Tables.
type Routes struct {
	Tables *routing.Tables
	// Forwarding is what the switches are given: Tables, with the LIDs of virtual ports.
	Forwarding *routing.Tables
	Engine     string
	// Inactive holds an end of each cable between switches that may have routes, and was not Active yet.
	Inactive []*topology.Port
	// Provisional marks a repair of what a standby had read, before the switches have been read again.
	Provisional bool
	Report      status.Report
	// Unrepairable says why the earlier routes were given up, if they were.
	Unrepairable error
	// Drains holds the drains that were asked for, each with the reason if it was not applied.
	Drains map[drains.Key]error
	// Seats holds the places of the hosts, of those that are away too.
	Seats []routing.Seat
	// Fresh marks routes that were balanced from scratch, and Foreign those that descend from another manager's.
	Fresh, Foreign bool
	// Drift is zero unless the request asked to settle.
	Drift routing.Drift

	verified *routing.Report
	chain    string // the names of the engines that were asked
	// rejected holds the engines whose fresh tables failed verification. They are not asked for repairs,
	// which would pass another engine's tables off as theirs.
	rejected []routing.Fallback
	// inherited excuses a credit loop: the tables are another manager's, or have had one ever since.
	inherited bool
}

// Inherit returns routes to repair that were read from the switches.
func Inherit(tables *routing.Tables) *Routes {
	return &Routes{Tables: tables, Forwarding: tables.WithVirtualPorts(), Foreign: true, inherited: true}
}

// Load returns how many routes between hosts leave by a port for another switch. Those that were only read have none.
func (r *Routes) Load(port *topology.Port) int64 {
	if r.verified == nil {
		return 0
	}
	return r.verified.Load(port)
}

// RouteRequest is the input of [Route].
type RouteRequest struct {
	// Fabric is a copy that has the wanted LIDs, and that no longer changes.
	Fabric  *topology.Fabric
	Engines routing.Chain
	// Previous is the routes to repair, or nil to balance from scratch.
	Previous *Routes
	// Avoid names cables between switches that are to carry no route.
	Avoid []*topology.Port
	// Inactive names the cables between switches that are not Active yet.
	Inactive []*topology.Port
	Drains   []drains.Drain
	// Seats, Settle and Scratch are those of [routing.Request].
	Seats   []routing.Seat
	Settle  int
	Scratch *routing.Scratch
}

// Route computes and verifies tables. It can take long, and is for another goroutine than the loop.
func Route(ctx context.Context, request RouteRequest) (*Routes, error) {
	routes := &Routes{chain: request.Engines.Name(), Drains: map[drains.Key]error{}}
	asked := &routing.Request{
		Fabric: request.Fabric, Avoid: slices.Concat(request.Avoid, routes.avoidSmallSwitches(request.Fabric)),
		Seats: request.Seats, Settle: request.Settle, Scratch: request.Scratch,
	}
	deferred := drains.Admit(asked, request.Drains)
	for _, drain := range request.Drains {
		routes.Drains[drain.Key] = deferred[drain.Key]
	}
	var previous *routing.Tables
	if last := request.Previous; last != nil && (last.chain == "" || last.chain == routes.chain) {
		previous, routes.rejected, routes.inherited = last.Tables, last.rejected, last.inherited
		routes.Foreign = last.Foreign
	}
	asked.Previous = previous
	result, err := routes.candidates(request.Engines).Route(ctx, asked)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRouting, err)
	}
	report, err := routing.Verify(ctx, result.Tables(), routing.VerifyOptions{})
	if err != nil {
		return nil, err
	}
	routes.noteFallbacks(result, previous == nil)
	routes.inherited = routes.inherited && report.CreditLoop != nil
	if routes.inherited {
		loop := routing.Report{CreditLoop: report.CreditLoop}
		routes.Report.Warn(nil, fmt.Errorf("%w: kept until a rebalance, from an earlier manager: %w", ErrRouting, loop.Err()))
		report.CreditLoop = nil
	}
	fault := report.Err()
	if fault != nil && previous != nil {
		request.Previous = nil
		fresh, err := Route(ctx, request)
		if err == nil {
			fresh.Unrepairable = fault
		}
		return fresh, err
	}
	if fault != nil {
		routes.Report.Fail(nil, fmt.Errorf("%w: %w", ErrRouting, fault))
	}
	if loop := report.SwitchLoop; loop != nil {
		routes.Report.Warn(nil, fmt.Errorf("%w: packets from and to switches could deadlock, in a credit loop of %d cables through %v", ErrRouting, len(loop), loop[0]))
	}
	routes.Tables, routes.Engine, routes.Inactive = result.Tables(), result.Engine(), without(request.Inactive, asked.Avoid)
	routes.Forwarding = routes.Tables.WithVirtualPorts()
	routes.verified, routes.Seats, routes.Fresh, routes.Drift = report, routes.Tables.Seats(), previous == nil, result.Drift()
	routes.Foreign = routes.Foreign && (request.Settle == 0 || routes.Drift.LIDs > 0)
	return routes, nil
}

// candidates returns chain without the rejected engines. The last, which is safe, always stays.
func (r *Routes) candidates(chain routing.Chain) routing.Chain {
	last := len(chain) - 1
	return append(slices.DeleteFunc(slices.Clone(chain[:last]), func(engine routing.Engine) bool {
		return slices.ContainsFunc(r.rejected, func(f routing.Fallback) bool { return f.Engine == engine.Name() })
	}), chain[last])
}

func (r *Routes) noteFallbacks(result *routing.Result, fresh bool) {
	for _, fallback := range slices.Concat(r.rejected, result.Fallbacks()) {
		r.Report.Warn(nil, fmt.Errorf("%w: passed over %s: %w", ErrRouting, fallback.Engine, fallback.Reason))
		if fresh && !errors.Is(fallback.Reason, routing.ErrUnsuitable) {
			r.rejected = append(r.rejected, fallback)
		}
	}
}

// avoidSmallSwitches reports the switches that cannot hold every route, and returns their cables.
func (r *Routes) avoidSmallSwitches(fabric *topology.Fabric) (cables []*topology.Port) {
	top := 0
	for end := range fabric.EndPorts() {
		top = max(top, int(end.LID())+end.LMC().Count()-1)
		for virtual := range end.VirtualPorts() {
			top = max(top, int(virtual.OwnLID()))
		}
	}
	for node := range fabric.Switches() {
		room := int(node.Switch.LinearFDBCap)
		if room > top {
			continue
		}
		r.Report.Fail(&node.Ports[0], fmt.Errorf("%w: %w: the switch forwards %d LIDs, and the subnet goes up to %d", ErrRouting, status.ErrCapacity, room, top))
		for port := range node.Links() {
			if ports.IsTrunk(port) {
				cables = append(cables, port)
			}
		}
	}
	return cables
}

// without returns the cables that are not among those to avoid. Either end can name a cable.
func without(cables, avoid []*topology.Port) []*topology.Port {
	avoided := make(map[*topology.Port]bool, len(avoid))
	for _, port := range avoid {
		avoided[port] = true
	}
	return slices.DeleteFunc(slices.Clone(cables), func(port *topology.Port) bool { return avoided[port] || avoided[port.Peer] })
}
