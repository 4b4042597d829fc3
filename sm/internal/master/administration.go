package master

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

const (
	// lingerLimit is how long a master that has handed over waits for its successor to point all ports at itself.
	lingerLimit = 2 * time.Second
	// lingerGrace is how much longer it answers, since a host takes a moment to act on its new SM LID.
	lingerGrace = 250 * time.Millisecond
	lingerPoll  = 10 * time.Millisecond
)

// administration gives subnet administration the subnet to answer from, and takes from it what hosts have registered.
type administration struct {
	core   *Core
	ctx    context.Context
	server *saserver.Server

	// routes and keys are what it answers from. served is their fabric, until all that was known is dropped.
	routes   *desired.Routes
	keys     *desired.Keys
	served   *topology.Fabric
	attached bool
	// inheriting is set while the multicast trees are being read, which are then kept as far as they fit.
	inheriting bool
	reregister []mad.GUID

	subnetPrefix atomic.Uint64
	// registered is set when the server may have changes, and owed until those that follow from its latest view have been taken.
	registered atomic.Bool
	owed       bool
	// short is set when the server may have run out of multicast LIDs.
	short      bool
	handedOver atomic.Bool
	retired    chan struct{}
}

func newAdministration(ctx context.Context, c *Core, identity func() mad.ServiceRecord) *administration {
	config := c.Settings().SA
	config.Identity, config.HoldReplies, config.Entitled = identity, true, c.Election.Lease().Held
	config.CurrentKey = func() mad.Key { return c.Archive.Keys.Current().SA() }
	config.Counters, config.Logger, config.Running = c.Counters, c.Log, c.broadcasts.take()
	return &administration{core: c, ctx: ctx, server: saserver.New(config), retired: make(chan struct{})}
}

func (a *administration) prefix() mad.SubnetPrefix {
	return cmp.Or(mad.SubnetPrefix(a.subnetPrefix.Load()), mad.DefaultSubnetPrefix)
}

// run wakes the loop for each change that hosts make. When the term ends it closes the server. After a
// handover that goes on answering queries until the successor has pointed all ports at itself, this one last.
func (a *administration) run() {
	defer close(a.retired)
	defer a.server.Close()
	for a.ctx.Err() == nil {
		select {
		case <-a.server.Changed():
			a.registered.Store(true)
			a.core.loop.Wake()
		case <-a.ctx.Done():
		}
	}
	a.server.Freeze()
	a.linger(lingerLimit, func() bool {
		port, err := a.core.Conn.Info()
		return err != nil || port.SMLID != port.LID
	})
	a.linger(lingerGrace, func() bool { return false })
}

// linger lets queries be answered after a handover, until done holds or limit has passed.
func (a *administration) linger(limit time.Duration, done func() bool) {
	deadline := time.Now().Add(limit)
	for a.handedOver.Load() && time.Now().Before(deadline) && !done() {
		time.Sleep(lingerPoll)
	}
}

// awaitRetired cuts the lingering of an ended term short.
func (a *administration) awaitRetired() {
	a.handedOver.Store(false)
	<-a.retired
}

// start follows a reading of the whole fabric. With inherit, the multicast trees in it are kept.
func (a *administration) start(inherit bool) {
	a.inheriting = a.inheriting || inherit
	if a.inheriting {
		a.core.kinds.Multicast.ReadAll()
	}
}

func (a *administration) stop() { a.served = nil }

func (a *administration) isDue(routes *desired.Routes, keys *desired.Keys) bool {
	if a.served == nil {
		return routes != a.routes
	}
	return routes != a.routes || keys.Plan != a.keys.Plan || keys.Policy.Confirmed() != a.keys.Policy.Confirmed() || keys.Policy.Undecided != a.keys.Policy.Undecided
}

func (a *administration) isSettled(routes *desired.Routes) bool {
	return a.served != nil && a.routes == routes && !a.owed && !a.inheriting && len(a.reregister) == 0 && !a.core.kinds.Multicast.NeedsBatch()
}

func (a *administration) publish(routes *desired.Routes, keys *desired.Keys) {
	c, settings, fabric := a.core, a.core.Settings(), routes.Tables.Fabric()
	a.inheritTrees()
	prefix := fabric.Local.Info.GIDPrefix
	if addresses := c.all.State().Addresses; addresses != nil {
		prefix = addresses.Prefix
	}
	a.subnetPrefix.Store(uint64(prefix))
	subnet := &saserver.Subnet{
		Fabric: fabric, LFT: routes.Forwarding.Row, Routes: routes.Tables, Prefix: prefix, PacketLifetime: settings.PacketLifetime,
		Partitions: keys.Plan, QoS: settings.QoSPolicy.Classifier(fabric, keys.Plan),
		Separated: separatesHosts(keys.Policy) || c.Archive.Keys.Current().Ring.Active() && !keys.Policy.Confirmed(),
		Managers:  func() []mad.SMInfoRecord { return c.Election.Managers(fabric.Local.LID()) },
	}
	c.all.Describe(subnet)
	// Under a policy that is not confirmed, ports see what their tables let them.
	if held := subnet.PKeyTable; !keys.Policy.Confirmed() {
		subnet.Keys = func(end *topology.Port) []mad.PKey { return isolation.Valid(held(end)) }
	}
	// A takeover begins with the tables that the standby read some seconds ago.
	subnet.KeysInDoubt = keys.Policy.Undecided
	a.reregister = append(a.reregister, a.server.Publish(subnet)...)
	a.routes, a.keys, a.served, a.owed = routes, keys, fabric, !routes.Provisional
	if !a.attached && c.Listener != nil {
		a.attached = a.server.Serve(c.Listener) == nil // it fails only once the server is closed
	}
	if !routes.Provisional && c.all.State().Served != fabric {
		c.all.Want(func(s *desired.State) { s.Served = fabric })
	}
}

func (a *administration) inheritTrees() {
	if multicast := a.core.kinds.Multicast; a.inheriting && multicast.Idle() {
		a.inheriting = false
		if held := multicast.Held(); len(held) > 0 {
			a.server.Inherit(held)
		}
	}
}

func (a *administration) report(report *status.Report) {
	problems, warnings := a.server.Shortages()
	for _, err := range problems {
		report.Fail(nil, err)
	}
	for _, err := range warnings {
		report.Warn(nil, err)
	}
}

// takeShortage reports whether a multicast group has been refused, or no longer would be.
func (a *administration) takeShortage() bool {
	if !a.short {
		return false
	}
	displaced, changed := a.server.TakeShortage()
	a.short, a.reregister = false, append(a.reregister, displaced...)
	return changed || len(displaced) > 0
}

// pullRegistrations takes the server's changes as one batch, once the batch before has been written.
func (a *administration) pullRegistrations() {
	c := a.core
	if c.all.State().Served == nil {
		return
	}
	for _, guid := range a.reregister {
		if end := cmp.Or(c.observer.ByGUID(guid), c.observer.Virtual().Owner(guid)); end != nil {
			c.kinds.Ports.Reregister(end)
		}
	}
	a.reregister = nil
	a.inheritTrees()
	multicast := c.kinds.Multicast
	if a.inheriting || !multicast.Idle() || !a.owed && !a.registered.Load() && !multicast.NeedsBatch() {
		return
	}
	a.owed, a.short = false, true
	a.registered.Store(false)
	registrations := &desired.Registrations{Changes: a.server.Changes(), All: a.server}
	c.all.Want(func(s *desired.State) { s.Registrations = registrations })
}
