package master

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

const (
	// repairDelay is the longest that a repair waits to learn what else has failed with the first cable.
	repairDelay = 20 * time.Millisecond
	// changeDelay is the longest that routes for what is new wait for more of it.
	changeDelay = 2 * time.Second
	// stallDelay is the longest that switches in use wait for a cable whose activation keeps being retried.
	stallDelay = 3 * time.Second
	// serveDelay is the longest that subnet administration waits for the work on new routes to end.
	serveDelay = 250 * time.Millisecond
)

// router decides when the routes are computed, and from what. One computation runs at a time, off the loop.
type router struct {
	core    *Core
	ctx     context.Context
	scratch routing.Scratch
	// drains is the drainer's. seats are those of the latest routes, and storedSeats those that no request has had yet.
	drains             drains.Set
	seats, storedSeats []routing.Seat
	settling           settling

	// routes is the latest. It is provisional, or nil, until the switches have been read in this term.
	routes *desired.Routes
	// failure says why the last computation gave none.
	failure error
	retry   loop.Backoff
	// version is the observer's when the fabric of routes was last brought up to date. Once it is shared it must not change.
	version   uint64
	shared    bool
	borrowers int
	// warm is set while what a standby knew may be repaired.
	warm bool

	computing  bool
	generation int // grows when a computation under way has become worthless
	// changedAt is when the first change came that the routes lack, and lostAt the first loss of a cable with routes.
	changedAt, lostAt time.Time
	fresh             bool
	// inUse is set once routes may carry traffic.
	inUse bool
	lost  map[*topology.Port]bool
	// stalled holds the cables that routes keep off until they are Active, and obstacles the switches that they keep off.
	stalled, obstacles      map[*topology.Port]bool
	waitingSince, inPlaceAt time.Time
	// abandon ends a computation that only settles the routes, so that no repair waits for it.
	abandon context.CancelFunc
}

func newRouter(ctx context.Context, c *Core) *router {
	return &router{
		core: c, ctx: ctx, drains: drains.Set{}, settling: settling{core: c},
		lost: map[*topology.Port]bool{}, stalled: map[*topology.Port]bool{},
	}
}

// startFrom takes what a warm standby has read for the routes, until the switches have been read again.
func (r *router) startFrom(seen *Outcome) {
	r.routes = desired.Inherit(seen.Tables)
	r.routes.Provisional, r.shared, r.warm, r.inUse = true, true, true, true
}

// interim returns the routes of a takeover.
func (r *router) interim() *desired.Routes {
	if r.warm {
		return r.routes
	}
	return nil
}

// stop follows a loss of all that was wanted.
func (r *router) stop() {
	r.generation++
	r.warm = false
	r.noteChange()
}

func (r *router) noteChange() {
	if r.changedAt.IsZero() {
		r.changedAt = r.core.loop.Now()
	}
	if r.abandon != nil {
		r.abandon()
		r.abandon = nil
		r.generation++
	}
}

// noteUrgent asks for routes that do not wait for anything new to come up.
func (r *router) noteUrgent() {
	r.noteChange()
	if r.lostAt.IsZero() && r.inUse {
		r.lostAt = r.core.loop.Now()
	}
}

func (r *router) rebalance() {
	r.fresh = true
	r.noteChange()
}

func (r *router) reconfigure() {
	r.noteChange()
	r.settling.disturb()
}

// followDrains is called when a drain has come or gone.
func (r *router) followDrains(urgent bool) {
	r.noteChange()
	r.settling.disturb()
	if urgent {
		r.noteUrgent()
	}
}

func (r *router) link(port, peer *topology.Port, change observe.LinkChange) {
	r.noteChange()
	if port.Node.IsSwitch() && peer.Node.IsSwitch() {
		r.settling.disturb()
	}
	wasStalled := r.stalled[port]
	delete(r.stalled, port)
	delete(r.stalled, peer)
	if change == observe.LinkWent && ports.IsTrunk(port) && !wasStalled {
		r.lost[port] = true
		r.noteUrgent()
	}
}

func (r *router) changed(port *topology.Port) {
	if len(r.stalled) > 0 && r.stalled[port] && ports.IsActive(port) {
		delete(r.stalled, port)
		delete(r.stalled, port.Peer)
		r.noteChange()
	}
}

// isSettled reports whether the routes fit the fabric as it is known.
func (r *router) isSettled() bool {
	return !r.computing && r.changedAt.IsZero() && (r.failure != nil || r.isFinal() && r.version == r.core.observer.Version())
}

func (r *router) isFinal() bool { return r.routes != nil && !r.routes.Provisional }

// advance starts a computation if one is due. addressed says that all ports have been assigned their LIDs.
func (r *router) advance(addressed bool) {
	c, tables := r.core, r.core.kinds.Routes
	if r.computing {
		return
	}
	r.inUse = r.inUse || tables.InPlace() != nil
	r.watchObstacles()
	calm := c.observer.Idle(dispatch.BringUp) && c.kinds.Ports.Idle() && !c.all.NeedsAdvance()
	urgent := !r.lostAt.IsZero() && (calm || c.loop.Reached(r.lostAt.Add(repairDelay)))
	read := addressed && calm && tables.Idle()
	switch {
	case !r.isFinal() && read:
		r.compute(false)
	case !r.isFinal():
		if urgent && r.warm {
			r.compute(true)
		}
	case !addressed:
	case urgent:
		r.compute(false)
	case !r.changedAt.IsZero():
		if tables.Idle() && (calm || c.loop.Reached(r.changedAt.Add(changeDelay))) {
			r.compute(false)
		}
	case !c.dispatcher.Idle(dispatch.BringUp) || !c.all.Idle():
	case tables.AwaitsCables():
		r.giveUpOnCables()
	case r.shared && r.version != c.observer.Version() && r.failure == nil:
		r.compute(false) // a published fabric cannot be brought up to date, and tables belong to their fabric
	case r.failure == nil && tables.InPlace() == r.routes && r.settling.isDue():
		r.start(false, r.settling.step)
	}
}

func (r *router) watchObstacles() {
	obstacles := r.core.kinds.Routes.Obstacles()
	if len(obstacles)+len(r.obstacles) == 0 || maps.Equal(obstacles, r.obstacles) {
		return
	}
	r.noteChange()
	for end := range obstacles {
		if !r.obstacles[end] {
			r.noteUrgent()
		}
	}
}

// giveUpOnCables routes around the cables that nothing is going to make Active soon.
func (r *router) giveUpOnCables() {
	c := r.core
	if r.waitingSince.IsZero() {
		r.waitingSince = c.loop.Now()
	}
	if !c.dispatcher.Retrying() || c.loop.Reached(r.waitingSince.Add(stallDelay)) {
		r.stallInactive()
		r.compute(false)
	}
}

func (r *router) stallInactive() {
	for _, port := range r.core.observer.Unfinished() {
		if ports.IsTrunk(port) && !ports.IsActive(port) {
			r.stalled[port], r.stalled[port.Peer] = true, true
		}
	}
}

func (r *router) compute(provisional bool) { r.start(provisional, 0) }

// start begins a computation. See [routing.Request] for settle.
func (r *router) start(provisional bool, settle int) {
	c := r.core
	c.observer.Dismiss()
	for port := range r.lost {
		if !r.lostAt.IsZero() && !ports.IsActive(port) {
			r.stallInactive() // a repair must not wait for them
			break
		}
	}
	request := desired.RouteRequest{Fabric: c.observer.Copy(), Engines: c.Settings().Engines, Scratch: &r.scratch}
	switch {
	case provisional:
	case r.fresh:
		r.seats, r.storedSeats = nil, nil // an operator who asks for a balance wants it for the hosts that are there
	case r.storedSeats != nil:
		r.seats, r.storedSeats = slices.Concat(r.seats, r.storedSeats), nil
	}
	request.Drains, request.Seats, request.Settle = r.drains.List(), r.seats, settle
	request.Previous, request.Avoid = r.previous(request.Fabric, provisional), r.avoided(request.Fabric)
	for _, port := range c.observer.Unfinished() {
		if twin := status.PlaceOf(port).In(request.Fabric); twin != nil && ports.IsTrunk(twin) {
			request.Inactive = append(request.Inactive, twin)
		}
	}
	if !provisional {
		c.all.State().Addresses.Apply(request.Fabric)
		r.fresh = false
	}
	r.changedAt, r.lostAt, r.waitingSince, r.computing = time.Time{}, time.Time{}, time.Time{}, true
	clear(r.lost)
	generation, version := r.generation, c.observer.Version()
	ctx, cancel := context.WithCancel(r.ctx)
	if settle != 0 {
		r.abandon = cancel
	}
	c.Meters.Engine.SetStage("routing")
	c.Tasks.Go(func() {
		defer cancel()
		began := time.Now()
		routes, err := desired.Route(ctx, request)
		c.Meters.Routing.Add(time.Since(began))
		c.Meters.Engine.SetStage("")
		post(r.ctx, c, func() {
			r.computing, r.abandon = false, nil
			if generation != r.generation {
				return
			}
			r.take(routes, err, provisional, version)
			if err == nil && !provisional {
				r.settling.follow(routes, settle)
			}
		})
	})
}

// previous returns the routes to repair, or nil to balance from scratch. The ports of copied still have the LIDs that they hold.
func (r *router) previous(copied *topology.Fabric, provisional bool) *desired.Routes {
	switch {
	case r.fresh && !provisional:
		return nil
	case r.isFinal():
		return r.routes
	}
	// What the switches hold matters only if a host other than this one is using it.
	for end := range copied.EndPorts() {
		if !end.Node.IsSwitch() && end != copied.Local && ports.InUse(end) {
			r.inUse = true
			return desired.Inherit(r.core.kinds.Routes.Held(r.core.observer.Copy()))
		}
	}
	return nil
}

func (r *router) avoided(copied *topology.Fabric) (cables []*topology.Port) {
	add := func(place status.Place) {
		if port := place.In(copied); port != nil && ports.IsTrunk(port) {
			cables = append(cables, port)
		}
	}
	for port := range r.stalled {
		add(status.PlaceOf(port))
	}
	r.obstacles = maps.Clone(r.core.kinds.Routes.Obstacles())
	for end := range r.obstacles {
		for port := range end.Node.Links() {
			add(status.PlaceOf(port))
		}
	}
	return cables
}

func (r *router) take(routes *desired.Routes, err error, provisional bool, version uint64) {
	c := r.core
	r.failure = err
	if err != nil {
		c.loop.After(r.retry.Next(time.Minute), func() {
			if r.ctx.Err() == nil {
				r.failure = nil
				r.noteChange()
			}
		})
		return
	}
	if routes.Unrepairable != nil {
		c.Log.Warn("routing from scratch, because the routes cannot be repaired", "error", routes.Unrepairable)
	}
	routes.Provisional = provisional
	r.routes, r.version, r.shared, r.retry, r.inPlaceAt = routes, version, false, loop.Backoff{}, time.Time{}
	if !provisional {
		r.warm, c.seen, c.explored = false, nil, nil
		r.seats = routes.Seats
	}
	c.all.Want(func(s *desired.State) { s.Routes = routes })
}

// borrowFabric returns a copy of the fabric that does not change until release is called. Unless
// latest is set it is the one that was routed, which has all end ports that the last plan had.
func (r *router) borrowFabric(latest bool) (fabric *topology.Fabric, release func()) {
	if explored := r.core.explored; explored != nil && r.core.exploredAt == r.core.observer.Membership() && !r.warm {
		return explored, func() {}
	}
	if r.routes == nil || latest || !r.warm && (r.computing || !r.changedAt.IsZero()) {
		return r.core.observer.Copy(), func() {}
	}
	r.borrowers++
	return r.routes.Tables.Fabric(), func() { r.borrowers-- }
}

// servable returns the routes that subnet administration should answer from, given those that it has.
// New ones are due when they are in place, and the links that waited for them have come up.
func (r *router) servable(served *desired.Routes) *desired.Routes {
	c := r.core
	switch {
	case r.routes == served:
		return served
	case r.warm && (r.shared || served == nil):
		r.shared = true // a takeover answers at once, even if a repair has yet to be written
		return r.routes
	case r.routes == nil || c.kinds.Routes.InPlace() != r.routes || r.computing || r.borrowers > 0:
		return served
	}
	if r.inPlaceAt.IsZero() {
		r.inPlaceAt = c.loop.Now()
	}
	calm := c.observer.Idle(dispatch.BringUp) && c.all.Idle() && r.changedAt.IsZero()
	if !calm && !c.loop.Reached(r.inPlaceAt.Add(servePatience(served))) {
		return served
	}
	if !r.shared && r.version != c.observer.Version() {
		c.observer.Update(r.routes.Tables.Fabric())
		r.version = c.observer.Version()
	}
	r.shared = true
	return r.routes
}

// servePatience is longer at a bring-up, where an early view would only have to be made again.
func servePatience(served *desired.Routes) time.Duration {
	if served == nil {
		return changeDelay
	}
	return serveDelay
}
