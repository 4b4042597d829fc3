package sm_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

var (
	chaosSeeds   = flag.Uint64("chaos.seeds", 6, "how many seeds TestChaos runs")
	chaosDerived = flag.Bool("chaos.derived", false, "set no keys in TestChaos, so that the managers derive them")
	chaosFirst   = flag.Uint64("chaos.first", 0, "the first seed of TestChaos")
)

const chaosEvents = 24

// TestChaos puts two to five managers through random faults, in simulated time. A seed fixes the
// set-up, and each fault and its time. It cannot fix the order of goroutines that are ready at the
// same instant, so a failure may need a few tries to come back:
//
//	go test ./sm -run TestChaos -chaos.first 17 -chaos.seeds 1 -count 20 -failfast
func TestChaos(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // a seed needs a few megabytes, and makes many in garbage
	// A sync.Pool keeps a stopped manager for two collections, so the heap of a long run would feed its own growth.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(512 << 20))
	for seed := *chaosFirst; seed < *chaosFirst+*chaosSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulateSmall(t, testfabric.Options{Seed: seed}, func(_ *testing.T, r *rig) { newChaos(r, seed, *chaosDerived).run() })
		})
	}
}

// These seeds draw rare sequences. They do so only for as long as the chaos test draws its faults as it does now.
func TestRareSequencesOfFaults(t *testing.T) {
	for name, c := range map[string]struct {
		seed    uint64
		derived bool
	}{
		"a master restarts while its standby has a lease":      {seed: 719},
		"a second manager explores a fresh fabric":             {seed: 3595},
		"a switch is cut off before it has been read":          {seed: 3875, derived: true},
		"a lease runs out at a switch that tells of change":    {seed: 854, derived: true},
		"an emptied store meets a restored one":                {seed: 8323, derived: true},
		"an emptied store meets one that was down":             {seed: 1897, derived: true},
		"a master loses its link in the middle of a repair":    {seed: 9057},
		"another master clears the flag that tells of a merge": {seed: 5151, derived: true},
		"a file outlives the last record of it":                {seed: 1535},
		"a held master yields just after a merge":              {seed: 10964},
		"a successor has joined a revoked host":                {seed: 11006, derived: true},
		"a split heals during a takeover":                      {seed: 15433},
		"a master is paused before it has decided":             {seed: 12771, derived: true},
		"a rival has stored a secret first":                    {seed: 12268, derived: true},
		"an awaited master cannot read its store":              {seed: 18716, derived: true},
		"a locked-out master has a better standby":             {seed: 18511, derived: true},
		"a rival comes back with a restored store":             {seed: 22849},
		"a master with no store brings a host up":              {seed: 25065},
		"an old admission is merged during a wait":             {seed: 14595, derived: true},
		"a paused master wakes to a restored store":            {seed: 15932, derived: true},
		"hosts boot just before a takeover":                    {seed: 24471},
	} {
		t.Run(name, func(t *testing.T) {
			simulateSmall(t, testfabric.Options{Seed: c.seed}, func(_ *testing.T, r *rig) { newChaos(r, c.seed, c.derived).run() })
		})
	}
}

type chaos struct {
	*rig
	random  *rand.Rand
	shared  bool
	seats   []*seat
	tenants []*tenant
	spares  []*topology.Port // off at first, so that two halves can give them one LID
	cut     []*topology.Port
	calls   sync.WaitGroup
	history *history
	// version counts the changes of the file.
	version int
}

// seat is a host on which a manager may run.
type seat struct {
	port   *topology.Port
	config sm.Config
	store  *flakyStore
	disk   *disk // behind store
	*manager
	thaw    func()   // nil unless frozen
	stopped *manager // the last that was told to stop
}

func (s *seat) runs() bool {
	select {
	case <-s.done:
		return false
	default:
		return true
	}
}

func newChaos(r *rig, seed uint64, derived bool) *chaos {
	c := &chaos{rig: r, random: rand.New(rand.NewPCG(seed, 0))}
	r.traceSMPs()
	// The fabric takes a link's change for known once any manager has read it.
	r.excuse = func(v testfabric.Violation) bool { return strings.Contains(v.Problem, "while the far end is in") }
	c.shared = c.random.IntN(2) == 0
	hosts := func(indexes ...int) (ports []*topology.Port) {
		for _, i := range indexes {
			ports = append(ports, r.hosts[i])
		}
		return ports
	}
	c.spares = hosts(2, 5, 8)
	for _, spare := range c.spares {
		r.PowerOff(spare.Node)
	}
	tenants, common, masterPriority := hosts(1, 4, 7, 11), newDisk(true), mad.Priority(15*c.random.IntN(2))
	c.history = newHistory(c, tenants)
	for i, place := range c.random.Perm(5)[:2+c.random.IntN(4)] {
		s := &seat{port: hosts(0, 3, 6, 9, 10)[place], disk: common}
		if !c.shared {
			s.disk = newDisk(false)
		}
		s.store = &flakyStore{Store: s.disk}
		s.config = sm.Config{
			Priority: mad.Priority(c.random.IntN(3)), Store: s.store, Partitions: c.history.file(0, false),
			Keys:  siteKeys,
			Links: sm.LinkConfig{Flaps: -1}, Sweep: sm.SweepConfig{Interval: 2 * time.Second},
			Election: sm.ElectionConfig{MasterPriority: masterPriority, PollInterval: 200 * time.Millisecond},
		}
		if derived {
			s.config.Keys = sm.KeyConfig{}
		}
		for _, host := range hosts(0, 3, 6, 9, 10) {
			if !c.shared {
				s.config.Keys.AllowedManagers = append(s.config.Keys.AllowedManagers, host.GUID)
			}
		}
		if i > 0 && c.random.IntN(4) == 0 {
			s.config.Partitions = nil
		}
		s.config.Logger = r.logger(s.port)
		s.manager, c.seats = r.start(s.port, s.config), append(c.seats, s)
		if i == 0 {
			s.await((*sm.Snapshot).Up)
		}
	}
	c.eventually(c.history.checkAcquainted)
	for _, s := range c.seats {
		c.history.noteStart(s.manager)
		s.disk.backUp()
	}
	for _, host := range tenants {
		c.tenants = append(c.tenants, c.newTenant(host))
	}
	r.OnSet(c.watch)
	return c
}

func (c *chaos) run() {
	c.t.Logf("%d managers, shared store: %v", len(c.seats), c.shared)
	for range chaosEvents {
		// From 30 µs to a second, so that faults also strike in the middle of a takeover.
		time.Sleep(time.Duration(float64(time.Second) * math.Pow(10, -4.5*math.Pow(c.random.Float64(), 1.5))))
		c.strike(rand.New(rand.NewPCG(c.random.Uint64(), 0)))
		c.history.noteCables()
	}
	c.SetFaults(wire)
	for _, s := range c.seats {
		c.wake(s)
		s.store.down.Store(false)
	}
	c.calls.Wait()
	c.eventually(c.checkParts, c.history.checkKnown)
	c.note("all cables are restored")
	c.heal()
	for _, s := range c.seats {
		s.disk.full.Store(false)
		if s.stopped == s.manager {
			<-s.done
		}
		if !s.runs() {
			c.restart(s)
		}
	}
	c.eventually(c.checkParts, c.CheckReachability, c.history.checkKept)
	c.eventually(c.checkParts, c.endHold, c.history.checkPorts, c.checkRegistrations)
}

// endHold has the operator apply the policy, if a Store has lost something. A master that is reading the fabric again shows no hold for a moment.
func (c *chaos) endHold() error {
	master := c.master()
	if !master.Snapshot().Policy().Held() || !c.history.isDamaged() {
		return nil
	}
	c.note("the operator applies the policy")
	c.history.forget()
	proposal, err := master.Propose(c.t.Context(), sm.ApplyPolicy())
	if err == nil {
		_ = master.Accept(c.t.Context(), sm.ApplyPolicy(), proposal.ID) // the checks that follow tell
	}
	return err
}

// strike has a source of its own, so that what it finds does not change the later events.
func (c *chaos) strike(random *rand.Rand) {
	s, tenant := c.seats[random.IntN(len(c.seats))], c.tenants[random.IntN(len(c.tenants))]
	master := s
	for _, i := range random.Perm(len(c.seats)) {
		if other := c.seats[i]; other.runs() && other.thaw == nil && other.Snapshot().Role() == mad.SMMaster {
			master = other
		}
	}
	victim := []*seat{s, master}[random.IntN(2)]
	switch event := random.IntN(34); {
	case event < 2:
		c.note("%v is killed", victim.port.GUID)
		c.kill(victim)
	case event < 3:
		c.note("%v is stopped", victim.port.GUID)
		c.end(victim, func() {
			victim.cancel()
			victim.stopped = victim.manager
		})
	case event < 5 && victim.thaw == nil && victim.runs():
		c.note("%v is frozen", victim.port.GUID)
		victim.store.stalled.Store(true)
		victim.thaw = c.freezeChecked(victim.manager)
	case event < 9:
		c.revive(random)
	case event < 10:
		c.note("%v hands over", master.port.GUID)
		c.call(master, func(ctx context.Context, m *manager) { _ = m.Handover(ctx, 0) })
	case event < 11:
		victim.config.Priority = mad.Priority(random.IntN(3))
		c.reload(victim)
	case event < 13:
		c.split(random)
	case event < 14:
		port := slices.Concat(c.trunks(), []*topology.Port{s.port, master.port})[random.IntN(len(c.trunks())+2)]
		c.note("the cable at %v is cut", port)
		c.Cut(port)
		c.cut = append(c.cut, port)
	case event < 16:
		c.note("all cables are restored")
		c.heal()
	case event < 17:
		faults := wire
		faults.Loss, faults.Duplication = 0.1*random.Float64(), 0.05*random.Float64()
		faults.Jitter = time.Duration(random.IntN(2000)) * time.Microsecond
		c.note("%+v", faults)
		c.SetFaults(faults)
	case event < 18:
		c.note("the store of %v is down: %v", victim.port.GUID, !victim.store.down.Load())
		victim.store.down.Store(!victim.store.down.Load())
	case event < 19:
		c.reboot(c.spares[random.IntN(len(c.spares))], tenant)
	case event < 21:
		tenant.want(mad.GID{0xff, 0x12, 15: byte(1 + random.IntN(4))})
	case event < 23:
		c.changeFile(victim, random)
	case event < 25:
		c.strikeDisk(victim, random)
	case event < 26 && random.IntN(2) == 0:
		c.cutPower(random)
	case event < 26:
		c.note("%v is killed, and starts at once", master.port.GUID)
		c.kill(master)
		c.restart(master)
	case event < 27 && master.runs() && master.thaw == nil:
		c.editAndDie(master, tenant, random.IntN(2) == 0)
	default:
		c.call(master, func(ctx context.Context, m *manager) { c.history.edit(ctx, m, tenant.port) })
	}
}

// call does something in the background, unless the manager is frozen or gone.
func (c *chaos) call(s *seat, do func(context.Context, *manager)) {
	if m := s.manager; s.runs() && s.thaw == nil {
		c.calls.Go(func() {
			ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
			defer cancel()
			do(ctx, m)
		})
	}
}

func (c *chaos) revive(random *rand.Rand) {
	for _, i := range random.Perm(len(c.seats)) {
		switch s := c.seats[i]; {
		case s.thaw != nil:
			c.wake(s)
			return
		case !s.runs():
			c.restart(s)
			return
		}
	}
}

func (c *chaos) kill(s *seat) {
	c.end(s, func() {
		s.process.Crash()
		c.wake(s)
		<-s.done
	})
}

// end ends a manager, and with it all that its Store has not taken.
func (c *chaos) end(s *seat, how func()) {
	if !s.runs() {
		return
	}
	failing := slices.ContainsFunc(s.Snapshot().Warnings(), func(p sm.Problem) bool { return errors.Is(p, sm.ErrStoreUnavailable) })
	var behind *disk
	if failing || s.store.down.Load() || s.disk.full.Load() || s.thaw != nil {
		behind = s.disk
	}
	c.history.destroy(behind, how)
}

func (c *chaos) restart(s *seat) {
	c.note("%v starts", s.port.GUID)
	// A master that succeeds itself cannot know which registrations its Store has lost.
	if c.history.isDamaged() {
		c.registerAll()
	}
	s.manager = c.start(s.port, s.config)
	c.history.noteStart(s.manager)
}

func (c *chaos) registerAll() {
	for _, t := range c.tenants {
		t.register()
	}
}

func (c *chaos) wake(s *seat) {
	if s.thaw != nil {
		c.note("%v is resumed", s.port.GUID)
		c.history.allowStaleSet(s.port)
		s.store.stalled.Store(false)
		s.thaw()
		s.thaw = nil
	}
}

// split cuts the cables between two random sets of switches.
func (c *chaos) split(random *rand.Rand) {
	sides := random.Uint64()
	c.note("the switches are split by mask %06b", sides>>len(c.hosts)&63)
	for _, port := range c.trunks() {
		if sides>>port.Node.Index()&1 != sides>>port.Peer.Node.Index()&1 {
			c.Cut(port)
			c.cut = append(c.cut, port)
		}
	}
}

func (c *chaos) heal() {
	for _, port := range c.cut {
		c.Restore(port)
	}
	c.cut = nil
}

func (c *chaos) reboot(spare *topology.Port, t *tenant) {
	c.note("%v and %v boot", spare.GUID, t.port.GUID)
	c.history.noteReboot(t.port)
	c.Reboot(spare.Node)
	c.Reboot(t.port.Node)
	t.register()
}

// cutPower restarts every device, and then one of the managers.
func (c *chaos) cutPower(random *rand.Rand) {
	c.note("the power fails")
	for _, s := range c.seats {
		c.kill(s)
	}
	for _, t := range c.tenants {
		c.history.noteReboot(t.port)
	}
	for _, node := range c.design.Nodes() {
		c.Reboot(node)
	}
	c.registerAll()
	c.revive(random)
}

// editAndDie changes a host that is off, so that no port shows the change, and kills the master as soon as that has answered.
func (c *chaos) editAndDie(master *seat, t *tenant, cutsCopying bool) {
	c.note("%v is off, and the managers cannot copy their state: %v", t.port.GUID, cutsCopying)
	c.PowerOff(t.port.Node)
	c.history.noteReboot(t.port)
	if cutsCopying {
		c.SetFilter(isCopying)
	}
	time.Sleep(moment)
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
	defer cancel()
	c.history.edit(ctx, master.manager, t.port)
	c.note("%v is killed", master.port.GUID)
	c.kill(master)
	c.SetFilter(nil)
	c.reboot(c.spares[0], t)
}

// changeFile gives a manager a new version of the file, which may be cut short, or the latest that another has.
func (c *chaos) changeFile(s *seat, random *rand.Rand) {
	kind := random.IntN(4)
	if kind > 0 {
		c.version++
	}
	c.note("%v gets version %d of the file, cut short: %v", s.port.GUID, c.version, kind == 1)
	s.config.Partitions = c.history.file(c.version, kind == 1)
	if kind == 1 {
		c.history.noteCutFile()
	}
	c.reload(s)
}

func (c *chaos) reload(s *seat) {
	config := s.config
	c.note("%v is reloaded with priority %d", s.port.GUID, config.Priority)
	c.call(s, func(ctx context.Context, m *manager) { c.history.reload(ctx, m, config) })
}

func (c *chaos) strikeDisk(s *seat, random *rand.Rand) {
	switch random.IntN(8) {
	case 6, 7:
		c.note("all managers are killed, the store of %v is restored, and it starts", s.port.GUID)
		for _, other := range c.seats {
			c.kill(other)
		}
		c.history.destroy(s.disk, s.disk.restore)
		c.restart(s)
	case 0:
		c.note("the store of %v is backed up", s.port.GUID)
		s.disk.backUp()
	case 1:
		c.note("the store of %v is emptied", s.port.GUID)
		c.history.destroy(s.disk, s.disk.empty)
	case 2, 3:
		c.note("the store of %v is restored", s.port.GUID)
		c.history.destroy(s.disk, s.disk.restore)
	default:
		c.note("the disk of %v is full: %v", s.port.GUID, !s.disk.full.Load())
		s.disk.full.Store(!s.disk.full.Load())
	}
}
