// Package master owns what a manager knows of the fabric, and runs the loop that acts on it.
//
//	observe ──► Fabric ──► desired state ──► kinds: what differs and is safe now ──► dispatch ──► Outcome
//
// A [Core] outlives the roles, so that a standby's knowledge serves its takeover. Each role runs the same loop with a
// duty of its own: exploring, standing by, or a [Term] as master. The loop never waits for the fabric, the Store or a
// routing engine.
package master

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/device/lft"
	"github.com/ibkit/ibkit/sm/internal/device/mft"
	"github.com/ibkit/ibkit/sm/internal/device/pkey"
	"github.com/ibkit/ibkit/sm/internal/device/port"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/role"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Settings is the configuration of the loop, with the defaults filled in. The kinds have their own. It never changes.
type Settings struct {
	Limits dispatch.Limits
	// Poll and Audit are the times between light sweeps and between full ones. A negative one means never.
	Poll, Audit time.Duration
	IgnoreTraps bool
	Damping     Damping
	Health      Health
	// SettleAfter is that of package sm.
	SettleAfter time.Duration

	Names topology.NameMap

	Addressing desired.Addressing
	// LIDs holds the LIDs that ports had under an earlier manager.
	LIDs       lids.Memory
	Engines    routing.Chain
	Partitions partition.Options

	SA             saserver.Config
	QoSPolicy      *qos.Policy
	PacketLifetime mad.Lifetime
}

// Outcome is the subnet as a duty has left it. Nothing in it changes.
type Outcome struct {
	Fabric *topology.Fabric
	Tables *routing.Tables
	Engine string
	// Configured is set by a master that has been over the whole subnet, and Warm by a standby that has read all tables.
	Configured, Warm bool
	Report           status.Report
}

// Audience is told what happens. What a duty tells is void once the duty has ended.
type Audience interface {
	// Publish shows an outcome, and the events that go with it.
	Publish(duty context.Context, outcome Outcome, events ...status.Event)
	// CannotRead shows that the fabric is out of reach.
	CannotRead(duty context.Context, cause error)
	Emit(status.Event)
}

// Kinds holds the kinds of device state. The master asks the first four for more than others need to offer.
type Kinds struct {
	Ports     *port.Kind
	Routes    *lft.Kind
	Multicast *mft.Kind
	Keys      *pkey.Kind
	Others    []device.Kind
}

// Parts is what a [Core] is made of.
type Parts struct {
	Conn     *umad.Conn
	Self     mad.GUID
	Settings func() *Settings
	NewKinds func(device.Env) Kinds
	Election *role.Driver
	Archive  *ledger.Archive
	// Listener is where subnet administration is served. A dry run has none.
	Listener *saserver.Listener
	Audience Audience
	Log      *slog.Logger
	Meters   *status.Meters
	Counters *saserver.Counters
	Tasks    *sync.WaitGroup
	// Rewrite is set for a dry run, which takes no part in the election. See [dispatch.Hooks].
	Rewrite func(*topology.Port, dispatch.Job) dispatch.Job
}

// Core implements [role.Worker].
type Core struct {
	Parts
	loop       *loop.Loop
	dispatcher *dispatch.Dispatcher
	observer   *observe.Observer
	kinds      Kinds
	all        device.Set

	// These belong to the duty that runs.
	term    *Term // nil unless master
	maySend func() bool
	rate    int
	// keys is what SMPs have been sent with since keysSince, or nil while they are sent without.
	keys      *keyring.Keys
	keysSince time.Time

	memory lids.Memory
	// fresh says that the fabric has just been walked for the election, and unmanaged that it showed no sign of a manager.
	fresh, unmanaged bool
	// explored is the copy that the walk for the election published, at a count of [observe.Observer.Membership].
	explored   *topology.Fabric
	exploredAt uint64
	// seen is what a warm standby has published, from which a takeover answers queries at once.
	seen       *Outcome
	lastTerm   *Term
	broadcasts broadcasts
}

// New returns a core that knows nothing yet.
func New(parts Parts) *Core {
	c := &Core{Parts: parts, loop: loop.New(), memory: lids.Memory{}}
	registry := perport.NewRegistry()
	c.dispatcher = dispatch.New(parts.Conn, c.loop, registry, parts.Meters, dispatch.Hooks{
		MaySend:  func() bool { return c.maySend() },
		MaySet:   c.maySet,
		Overdue:  func(end *topology.Port, class dispatch.Class) { c.observer.CheckWay(end, class) },
		Troubled: c.Changed,
		Silenced: func(end *topology.Port) { c.observer.Silenced(end) },
		Rewrite:  parts.Rewrite,
	})
	c.observer = observe.New(registry, c.dispatcher, c)
	c.kinds = parts.NewKinds(device.Env{Registry: registry, Observer: c.observer, Dispatcher: c.dispatcher, Loop: c.loop, Peers: &c.all, Log: parts.Log, Overwritten: c.overwritten})
	c.all.Add(c.kinds.Ports, c.kinds.Routes, c.kinds.Multicast, c.kinds.Keys)
	c.all.Add(c.kinds.Others...)
	return c
}

// LeaseGranted implements [role.Worker].
func (c *Core) LeaseGranted() { c.loop.Wake() }

// Changed implements [observe.Listener].
func (c *Core) Changed(port *topology.Port) {
	c.all.Changed(port)
	if c.term != nil {
		c.term.changed(port)
	}
}

// Forget implements [observe.Listener].
func (c *Core) Forget(port *topology.Port, cause observe.Cause) {
	c.all.Forget(port, cause)
	if c.term != nil && cause == observe.Left && port.Number == 0 {
		c.term.sweeps.suspectRival()
	}
}

// Link implements [observe.Listener].
func (c *Core) Link(port, peer *topology.Port, change observe.LinkChange) {
	if c.term != nil {
		c.term.link(port, peer, change)
	}
}

func (c *Core) overwritten(port *topology.Port, table string) {
	if t := c.term; t != nil && t.entry.step == running && t.verdict.configured && c.Rewrite == nil {
		t.intrusions.overwritten(port, table)
	}
}

// begin clears away what the duty before has left. acknowledge is that of [observe.Observer.Reset].
func (c *Core) begin(maySend func() bool, acknowledge func(*topology.Node) bool) {
	c.maySend, c.rate = maySend, 0
	c.stopWork(acknowledge)
}

// maySet keeps what a term has left unfinished off the wire. Outside of one, only the observer writes: it clears the flags of a fresh fabric.
func (c *Core) maySet(attribute mad.AttributeID) bool {
	return c.term != nil || attribute == mad.AttrSwitchInfo
}

// stopWork drops all that is wanted, due or in flight.
func (c *Core) stopWork(acknowledge func(*topology.Node) bool) {
	c.all.Want(func(s *desired.State) { *s = desired.State{} })
	c.dispatcher.Reset()
	c.observer.Reset(acknowledge)
}

// run runs the loop for a duty until ctx ends. advance makes the duty's decisions, and stage names what it is busy with.
func (c *Core) run(ctx context.Context, advance func(), stage func() string) {
	defer c.Meters.Loop.SetStage("")
	var settings *Settings
	var rate int
	c.loop.Run(ctx, func() {
		now, keys := c.Settings(), c.Archive.Keys.Current()
		limits := now.Limits
		limits.Rate, limits.Keyless = c.rate, c.term == nil && c.Election.Admission().FollowsKeyless()
		used := keys
		if limits.Keyless {
			used = nil
		}
		if now != settings || rate != c.rate || used != c.keys {
			settings, rate, limits.MKeys = now, c.rate, keys.Candidates
			c.dispatcher.SetLimits(limits)
		}
		if used != c.keys {
			c.keys, c.keysSince = used, c.loop.Now()
		}
		c.dispatcher.Collect()
		for moved := true; moved && ctx.Err() == nil; {
			c.all.Advance()
			advance()
			moved = c.dispatcher.Send() || c.all.NeedsAdvance()
		}
		c.Meters.Loop.SetStage(stage())
	})
}

// findLocal asks the local node who it is, unless that is known. Until then there is nothing for the loop to run.
func (c *Core) findLocal(ctx context.Context) error {
	if c.observer.Local() != nil {
		return nil
	}
	limits := c.Settings().Limits
	client := smp.Options{Timeout: limits.Timeout, Attempts: limits.Attempts, MKeys: c.Archive.Keys.Current().Given()}.NewClient(c.Conn)
	info, err := client.NodeInfo(ctx, smp.Directed())
	if err == nil {
		err = c.observer.SetLocal(info)
	}
	if err != nil {
		return fmt.Errorf("reading the local node: %w", err)
	}
	return nil
}

// managers returns the other ports on which a manager runs.
func (c *Core) managers() (found []*topology.Port) {
	for end := range c.observer.Ends() {
		if end != c.observer.Local() && end.Info.CapabilityMask.Has(mad.CapIsSM) {
			found = append(found, end)
		}
	}
	return found
}

// tellManagers tells the election of them. A master has no lease until the new ones have been asked.
func (c *Core) tellManagers(duty context.Context) {
	c.Election.Discovered(duty, c.observer.Local(), c.managers())
}

// AskMaster learns from another master what no device shows. It must return before the port is claimed,
// because OpenSM hands over to a better manager as soon as it sees one.
func (c *Core) AskMaster(ctx context.Context) {
	port, err := c.Conn.Info()
	if err == nil && port.SMLID != port.LID {
		c.broadcasts.read(ctx, c.Conn)
	}
}

// audit has all tables in use read back.
func (c *Core) audit(class dispatch.Class) {
	for end := range c.observer.Ends() {
		if ports.InUse(end) {
			c.all.Audit(end, class)
		}
	}
}

// troubles returns what has failed, and the cables that lead nowhere.
func (c *Core) troubles() (report status.Report) {
	for port, err := range c.dispatcher.Troubles() {
		report.Fail(port, err)
	}
	c.observer.Report(&report)
	return report
}

// translate moves a report from the observer's ports to those of a published copy.
func (c *Core) translate(report status.Report, copied *topology.Fabric) status.Report {
	for _, list := range [][]status.Problem{report.Problems, report.Warnings} {
		for i := range list {
			list[i].Port = c.observer.Locate(list[i].Port, copied)
		}
	}
	return report
}
