// Package role runs the election on a port. It answers and sends SMInfo, gives the manager's
// one worker the duty that goes with its role, and grants a master the lease under which it writes.
package role

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// warmUp is the longest that a new standby reads the fabric before it lets itself be handed the subnet.
const warmUp = 2 * time.Minute

// ErrStuck means that the manager has work and gets nowhere with it.
var ErrStuck = errors.New("the manager's loop is stuck")

// Config sets a [Driver] up.
type Config struct {
	Election election.Config
	Keys     func() *keyring.Keys
	// Adopt takes the ring that a master has given this manager.
	Adopt func(*keyring.Ring)
	// Handler answers the calls of other managers. With nil this one passes for another make, and needs no Adopt and no Fabric.
	Handler link.Handler
	// Fabric returns the fabric as it was last published, or nil.
	Fabric func() *topology.Fabric
	Log    *slog.Logger
}

// Worker does what each role asks for. A duty returns soon after its context has ended.
type Worker interface {
	// Explore reads the fabric until it can call [Driver.Discovered].
	Explore(context.Context)
	StandBy(context.Context)
	// NewTerm must not wait.
	NewTerm(ctx context.Context, predecessor mad.GUID) Term
	// LeaseGranted tells that a lease is held where none was. It must not wait.
	LeaseGranted()
}

// Term is one period as master. Only Run may wait.
type Term interface {
	Run()
	// Distrust tells that another master may have written to the fabric. No SMP may leave after it on what was known before.
	Distrust(election.Reason)
	// Recheck asks for a walk of the fabric, in case another master has begun to write.
	Recheck()
	// Expects reports whether the nearest switch may name a LID as its master without another having been at work.
	Expects(mad.LID) bool
	// Trap takes a notice that has come from a LID. Unless repress is nil, the term calls that with the sender's M_Key if it knows it.
	Trap(notice mad.Notice, from mad.LID, repress func(mad.Key))
	// ManagersChanged tells that the [Admission] would answer differently.
	ManagersChanged()
	// HandedOver tells that the term is about to end in favour of a known successor.
	HandedOver()
}

// Audience is told what happens. Its methods must not wait.
type Audience interface {
	RoleChanged(change election.RoleChanged, master mad.GUID, event status.Event)
	PeersChanged(peers []mad.SMInfo, master mad.GUID)
	AlarmsChanged(alarms []status.Problem, event status.Event)
	Emit(status.Event)
}

// Driver drives the election. Nothing that is done under its lock waits.
type Driver struct {
	conn     *umad.Conn
	config   Config
	audience Audience
	meters   *status.Meters
	tasks    *sync.WaitGroup

	admission *Admission
	callee    *link.Callee
	lease     Lease
	peers     peerBook
	term      atomic.Pointer[Term]     // nil unless master
	identity  atomic.Pointer[identity] // what the last master said of itself
	alarmed   atomic.Bool

	mu         turn
	machine    *election.Machine // nil unless the manager runs
	worker     Worker
	ctx        context.Context
	timer      *time.Timer
	beats      [2]uint64 // of the loop and of the engine, when their progress was last reported
	reportedAt time.Time
	known      []election.Peer
	master     mad.GUID
	alarms     []election.Alarm
	keyless    bool // the master hides its SM_Key, so this manager lacks the M_Key
	lapses     int  // that are being looked into, which holds back the lease

	newMaster loop.Signal
	duties    chan func() // holds the worker's next one
	endDuty   context.CancelFunc
	handovers []chan error
}

// turn is a lock whose waiters count as idle in simulated time, so that a test can freeze a manager.
type turn chan struct{}

func (t turn) Lock()   { t <- struct{}{} }
func (t turn) Unlock() { <-t }

// New returns a driver that has not been started. Its goroutines are added to tasks.
func New(conn *umad.Conn, config Config, audience Audience, meters *status.Meters, tasks *sync.WaitGroup) *Driver {
	config.Election.WarmUp = warmUp
	d := &Driver{conn: conn, config: config, audience: audience, meters: meters, tasks: tasks, mu: make(turn, 1), newMaster: loop.NewSignal()}
	d.admission = newAdmission(config.Election.GUID, config.Keys, d.tellTerm)
	calls := &calls{conn: conn, config: &d.config, admission: d.admission}
	d.callee = link.NewCallee(config.Election.GUID, func() []mad.Key { return config.Keys().LinkKeys() }, calls.handle)
	d.lease.grant(time.Time{})
	return d
}

// Start claims the port and joins the election. Call release after Stop, once nothing is left to answer.
func (d *Driver) Start(ctx context.Context, worker Worker, priority mad.Priority) (release func(), err error) {
	options := d.config.Election
	options.Priority = priority
	machine, err := election.New(options, time.Now())
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	d.machine, d.worker, d.ctx, d.duties, d.endDuty = machine, worker, ctx, make(chan func(), 1), func() {}
	d.timer = time.AfterFunc(0, d.tick)
	d.mu.Unlock()
	release, err = d.listen()
	if err != nil {
		d.Stop()
		return nil, err
	}
	d.tasks.Go(func() { d.work(ctx) })
	return release, nil
}

// Stop leaves the election without a word, and ends the worker's duty.
func (d *Driver) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.assign(nil)
	d.lease.grant(time.Time{})
	d.timer.Stop()
	d.machine = nil
	d.endHandovers(status.ErrStopped)
}

// Freeze stops the election's clock, as SIGSTOP does, until thaw is called. It is for tests.
func (d *Driver) Freeze() (thaw func()) {
	d.mu.Lock()
	return d.mu.Unlock
}

// elect gives the machine an event and carries out what follows. It reports whether the manager runs.
func (d *Driver) elect(event func(*election.Machine, time.Time)) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.machine == nil {
		return false
	}
	// Every event puts the timer off, so under a stream of them it never rings.
	if time.Since(d.reportedAt) >= time.Second {
		d.reportProgress(d.machine, time.Now())
	}
	d.admission.advise(d.machine, time.Now())
	event(d.machine, time.Now())
	d.admission.follow(d.machine)
	for _, action := range d.machine.Actions() {
		d.act(action)
	}
	until, wasHeld := d.machine.Lease(), d.lease.Held()
	if d.lapses > 0 {
		until = time.Time{}
	}
	d.lease.grant(until)
	if !wasHeld && !until.IsZero() {
		d.worker.LeaseGranted()
	}
	d.showPeers()
	d.timer.Reset(time.Until(d.machine.Deadline()))
	return true
}

func (d *Driver) tick() { d.elect(d.reportProgress) }

// reportProgress tells the election the time, and of progress unless the loop or the routing engine is busy and has not moved.
func (d *Driver) reportProgress(machine *election.Machine, now time.Time) {
	d.reportedAt = now
	busy, stalled := false, false
	for i, pulse := range [...]*status.Pulse{&d.meters.Loop, &d.meters.Engine} {
		working, beats := pulse.Stage() != "", pulse.Beats()
		busy, stalled = busy || working, stalled || working && beats == d.beats[i]
		d.beats[i] = beats
	}
	if stalled {
		machine.Tick(now)
	} else {
		machine.Progress(now, busy)
	}
}

func (d *Driver) act(action election.Action) {
	switch a := action.(type) {
	case election.Discover:
		d.assign(func(ctx context.Context) func() { return func() { d.worker.Explore(ctx) } })
	case election.Request:
		d.tasks.Go(func() { d.poll(d.ctx, a) })
	case election.Trap:
		d.tasks.Go(func() { d.remind(a.To) })
	case election.RoleChanged:
		d.changeRole(a)
	case election.Distrust:
		if a.Reason == election.ReasonHandoverDoubt {
			d.admission.setUnheeded(true)
		}
		if t := d.Term(); t != nil && a.Reason == election.ReasonLeaseLapsed {
			d.lapses++
			d.tasks.Go(func() { d.examineLapse(t) })
		} else if t != nil {
			t.Distrust(a.Reason)
		}
	case election.HandoverEnded:
		d.endHandovers(a.Err)
	case election.Alarm:
		d.alarm(a)
	}
}

func (d *Driver) changeRole(change election.RoleChanged) {
	d.admission.setUnheeded(false)
	if t := d.Term(); t != nil && change.Peer != 0 && change.Reason != election.ReasonSuperseded {
		t.HandedOver()
	}
	d.assign(nil)
	d.meters.RoleChanges.Add(1)
	message := fmt.Sprintf("this manager is now %v (%s)", change.To, change.Reason)
	if change.Peer != 0 {
		message += fmt.Sprintf("; the other manager is on port %v", change.Peer)
	}
	if change.To == mad.SMStandby {
		message += whyStandby(d.machine, change)
	}
	d.audience.RoleChanged(change, d.machine.Master(), status.Event{Kind: status.EventRole, Message: message})
	switch change.To {
	case mad.SMMaster:
		d.assign(func(ctx context.Context) func() {
			t := d.worker.NewTerm(ctx, change.Peer)
			d.term.Store(&t)
			return t.Run
		})
	case mad.SMStandby:
		d.assign(func(ctx context.Context) func() { return func() { d.standBy(ctx) } })
	default:
	}
}

// whyStandby compares this manager with the one that it gives way to.
func whyStandby(machine *election.Machine, change election.RoleChanged) string {
	peers, own := machine.Peers(), machine.Info().Priority
	at := slices.IndexFunc(peers, func(peer election.Peer) bool { return peer.GUID == change.Peer })
	if at < 0 {
		return ""
	}
	text := fmt.Sprintf(" with priority %d against this one's %d", peers[at].Priority, own)
	switch {
	case peers[at].Priority == own:
		return text + "; of two equals the lower port GUID wins"
	case peers[at].Priority < own && change.Reason == election.ReasonMasterFound:
		return text + "; it is master already, and hands over once this one is ready"
	}
	return text
}

func (d *Driver) tellTerm() {
	if t := d.Term(); t != nil {
		t.ManagersChanged()
	}
}

// assign ends the worker's duty, and gives it the one that prepare returns, if any.
func (d *Driver) assign(prepare func(context.Context) func()) {
	d.endDuty()
	d.term.Store(nil)
	select {
	case <-d.duties:
	default:
	}
	if prepare != nil {
		var ctx context.Context
		ctx, d.endDuty = context.WithCancel(d.ctx)
		d.duties <- prepare(ctx)
	}
}

// work is the one goroutine that reads and writes the fabric.
func (d *Driver) work(ctx context.Context) {
	for {
		select {
		case duty := <-d.duties:
			duty()
		case <-ctx.Done():
			return
		}
	}
}

// standBy keeps asking the master what it is, while the worker reads the fabric.
func (d *Driver) standBy(duty context.Context) {
	d.tasks.Go(func() {
		for duty.Err() == nil {
			select {
			case <-time.After(d.watchIdentity(duty)):
			case <-d.newMaster:
			case <-duty.Done():
			}
		}
	})
	d.worker.StandBy(duty)
}

// watchIdentity asks the master once, and returns how long to wait before the next time.
func (d *Driver) watchIdentity(duty context.Context) time.Duration {
	var master mad.GUID
	d.inform(duty, func(machine *election.Machine, _ time.Time) { master = machine.Master() })
	said, answered := d.askIdentity(duty, master)
	if !answered {
		return ownMasterPoll
	}
	d.inform(duty, func(machine *election.Machine, now time.Time) {
		d.identity.Store(said)
		machine.Recognize(now, master, said.ours)
	})
	if said.ours {
		return ownMasterPoll
	}
	return foreignMasterPoll
}

// examineLapse decides whether the work that a pause has interrupted may go on. If every pause started it afresh,
// a manager that is short of CPU time would never finish. It relies on any master giving the switches its LID before it changes a table.
func (d *Driver) examineLapse(t Term) {
	var master mad.LID
	port, err := d.conn.Info()
	if err == nil {
		master, err = d.nearestMaster(d.ctx, &port)
	}
	undisturbed := err == nil && (master == port.LID || t.Expects(master))
	d.elect(func(*election.Machine, time.Time) {
		d.lapses--
		switch {
		case d.Term() != t:
		case undisturbed:
			d.config.Log.Info("this manager was paused, and no other has taken over meanwhile")
			t.Recheck()
		default:
			t.Distrust(election.ReasonLeaseLapsed)
		}
	})
}

func (d *Driver) showPeers() {
	peers, master := slices.DeleteFunc(d.machine.Peers(), func(peer election.Peer) bool { return !peer.Answering }), d.machine.Master()
	if slices.Equal(peers, d.known) && master == d.master {
		return
	}
	if t := d.Term(); t != nil && len(peers) < len(d.known) {
		t.Recheck() // it may have been master between two polls
	}
	if master != d.master {
		d.newMaster.Raise()
	}
	d.known, d.master = peers, master
	d.audience.PeersChanged(d.peerInfos(), master)
}

func (d *Driver) peerInfos() []mad.SMInfo {
	infos := make([]mad.SMInfo, len(d.known))
	for i, peer := range d.known {
		infos[i] = mad.SMInfo{GUID: peer.GUID, Priority: peer.Priority, State: peer.State}
	}
	return infos
}

func (d *Driver) alarm(alarm election.Alarm) {
	d.alarms = slices.DeleteFunc(d.alarms, func(a election.Alarm) bool { return a.Kind == alarm.Kind && a.Peer == alarm.Peer })
	event := status.Event{Kind: status.EventAlarm, Message: "no longer so: " + alarmError(alarm).Error()}
	if alarm.Raised {
		d.alarms = append(d.alarms, alarm)
		event.Level, event.Message = slog.LevelError, alarmError(alarm).Error()
	}
	problems := make([]status.Problem, len(d.alarms))
	for i, a := range d.alarms {
		problems[i].Err = alarmError(a)
	}
	d.alarmed.Store(len(problems) > 0)
	d.audience.AlarmsChanged(problems, event)
}

func alarmError(alarm election.Alarm) error {
	switch alarm.Kind {
	case election.AlarmRival:
		return fmt.Errorf("%w: the master on port %v does not yield, and nothing is written until one of the two stops", status.ErrRival, alarm.Peer)
	case election.AlarmKeyMismatch:
		return fmt.Errorf("%w: the manager on port %v has another SM_Key, or another M_Key", status.ErrRival, alarm.Peer)
	}
	return ErrStuck
}
