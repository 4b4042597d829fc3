package master

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/topology"
)

// longestExploration is how long new ports wait for the rest of what is new to be found.
const longestExploration = 5 * time.Second

// virtualDelay is how long new virtual ports wait for others that are being read.
const virtualDelay = 10 * time.Millisecond

// planner keeps the addresses and the P_Keys of the desired state up to date.
type planner struct {
	core   *Core
	ctx    context.Context
	ledger *ledger.Ledger
	router *router

	// active is set once the whole fabric has been read. Before that, previewing asks for keys for subnet administration alone.
	active, previewing bool
	newcomersSince     time.Time
	// virtualVersion is that of the virtual ports which are being planned for, and virtualSince the time of the first change after it.
	virtualVersion uint64
	virtualSince   time.Time

	running      *desired.Addressing // what the fabric had when the term began
	notes        []string
	unassigned   bool
	memorySaved  bool
	storedMemory lids.Memory

	// policy is the ledger's, and wantedSerial counts its changes. serial is the count that keys stands for.
	policy               *authority.View
	wantedSerial, serial uint64
	keys                 *desired.Keys
	// unplanned is set if keys lacks a port or has old options, and planning while a plan is being made.
	unplanned, planning bool
	// listenUntil is the serial of the first policy that has what all managers in view know.
	listenUntil uint64
	predecessor mad.GUID
	// suspects holds the end ports that have been read again for the evidence numbered suspectsOf.
	suspects   []*topology.Port
	suspectsOf int
	// judged is the evidence of a dry run.
	judged []policy.Holding
}

func (p *planner) start() {
	p.active, p.previewing, p.unassigned, p.unplanned, p.keys = true, false, true, true, nil
	p.virtualVersion = p.core.observer.Virtual().Version()
	p.remember(nil)
}

func (p *planner) stop() { p.active, p.previewing, p.keys = false, false, nil }

func (p *planner) reconfigure() { p.unassigned, p.unplanned = true, true }

// remember merges stored LIDs into the memory. What this manager has seen outranks the Store, and that the configuration.
func (p *planner) remember(stored lids.Memory) {
	if stored != nil {
		p.storedMemory = stored
	}
	if !p.active {
		return
	}
	memory := lids.Memory{}
	for _, source := range []lids.Memory{p.core.Settings().LIDs, p.storedMemory, p.core.memory} {
		maps.Copy(memory, source)
	}
	p.core.memory, p.storedMemory, p.memorySaved, p.unassigned = memory, nil, false, true
}

// admit lets new ports in together, since a port in use must keep its LID before a fresh one can be given it.
func (p *planner) admit() {
	c := p.core
	if !p.active || !c.observer.HasNewcomers() {
		p.newcomersSince = time.Time{}
		return
	}
	if p.newcomersSince.IsZero() {
		p.newcomersSince = c.loop.Now()
	}
	if c.observer.Idle(dispatch.BringUp) || c.loop.Reached(p.newcomersSince.Add(longestExploration)) {
		p.newcomersSince = time.Time{}
		c.observer.Admit()
	}
}

// followVirtual has the LIDs, the keys and the routes made again when virtual ports have come or gone.
func (p *planner) followVirtual() {
	c := p.core
	if p.hasVirtualPorts() {
		return
	}
	if p.virtualSince.IsZero() {
		p.virtualSince = c.loop.Now()
	}
	if c.observer.Virtual().Queue().Idle(dispatch.BringUp) || c.loop.Reached(p.virtualSince.Add(virtualDelay)) {
		p.virtualVersion, p.virtualSince = c.observer.Virtual().Version(), time.Time{}
		p.reconfigure()
		p.router.noteChange()
	}
}

func (p *planner) hasVirtualPorts() bool {
	return p.virtualVersion == p.core.observer.Virtual().Version()
}

// changed notices an end port that the addresses or the keys do not account for.
func (p *planner) changed(end *topology.Port) {
	addresses := p.core.all.State().Addresses
	if addresses == nil {
		return
	}
	lid, considered := addresses.LID(end)
	p.unassigned = p.unassigned || !considered || lid != end.LID() && ports.InUse(end) && end.LID().IsUnicast()
	p.unplanned = p.unplanned || !considered || p.keys != nil && len(p.keys.Plan.Keys(end.GUID)) == 0
}

func (p *planner) isAddressed() bool { return p.active && !p.unassigned }

// isCurrent reports whether the keys that the ports are being given cover all that may be there.
func (p *planner) isCurrent() bool {
	return p.active && p.keys != nil && p.core.all.State().Keys == p.keys && !p.core.all.NeedsAdvance() && !p.core.observer.HasStragglers()
}

func (p *planner) isSettled() bool {
	judged := p.keys != nil && !p.keys.Policy.Undecided && !p.core.all.State().Listening
	return p.isCurrent() && judged && p.hasVirtualPorts() && !p.unassigned && !p.unplanned && !p.planning && p.serial == p.wantedSerial && !p.core.observer.HasNewcomers()
}

func (p *planner) advance(predecessor mad.GUID) {
	p.predecessor = predecessor
	if p.active {
		p.followVirtual()
	}
	if p.active && p.unassigned {
		p.assign()
	}
	if !p.active && !p.previewing {
		return
	}
	p.followPolicy()
	if !p.planning && (p.unplanned || p.keys == nil || p.serial != p.wantedSerial) {
		p.plan()
	}
	if listening := p.active && p.serial < p.listenUntil; listening != p.core.all.State().Listening {
		p.core.all.Want(func(s *desired.State) { s.Listening = listening })
	}
	if blank := p.core.kinds.Keys.TakeBlank(); len(blank) > 0 {
		p.ledger.Policy.Withhold(blank)
	}
	if p.policy.WantsEvidence != 0 && p.confirmSuspects() {
		if holdings, read := p.evidence(); read {
			p.ledger.Policy.Judge(p.policy, holdings)
			if p.core.Rewrite != nil {
				p.judged = holdings
			}
		}
	}
}

func (p *planner) assign() {
	c := p.core
	ends, local := slices.Collect(c.observer.Ends()), c.observer.Local()
	if p.running == nil {
		p.running = new(desired.InUse(ends, local))
	}
	addressing, notes := c.Settings().Addressing.Or(*p.running)
	if !slices.Equal(notes, p.notes) {
		p.notes = notes
		for _, note := range notes {
			c.Log.Warn(note)
		}
	}
	addresses := desired.Assign(c.observer.Fabric(), c.observer.Present, c.memory, addressing, c.all.State().Addresses)
	if !p.memorySaved || !maps.Equal(addresses.Memory(), c.memory) {
		p.ledger.SaveLIDs(addresses.Memory())
	}
	p.unassigned, p.memorySaved, c.memory = false, true, addresses.Memory()
	if !addresses.Same(c.all.State().Addresses) {
		c.all.Want(func(s *desired.State) { s.Addresses = addresses })
		p.router.noteChange()
	}
}

// followPolicy stops the writing of P_Keys at once if the policy has lost its trust or never had it.
func (p *planner) followPolicy() {
	policy := p.ledger.Policy.View()
	if policy == p.policy {
		return
	}
	if p.policy != nil && (!policy.Confirmed() || !p.policy.Confirmed()) && p.core.all.State().Keys != nil {
		p.core.all.Want(func(s *desired.State) { s.Keys = nil })
	}
	p.policy = policy
	p.wantedSerial++
	if policy.Listening {
		p.listenUntil = p.wantedSerial + 1
	}
}

// plan applies the policy to the ports, on another goroutine unless the last plan will do.
func (p *planner) plan() {
	c, policy, serial := p.core, p.policy, p.wantedSerial
	if p.keys != nil && !p.unplanned && p.keys.Policy.State.Policy() == policy.State.Policy() {
		p.setKeys(policy, p.keys.Plan, serial)
		return
	}
	// The routes of a takeover lack the ports that have come up since the standby read the fabric.
	fabric, release := p.router.borrowFabric(p.active && (p.unplanned || p.router.interim() != nil))
	options, active := c.Settings().Partitions, p.active
	p.planning, p.unplanned = true, false
	c.Tasks.Go(func() {
		plan, err := policy.State.Policy().Plan(fabric, options)
		post(p.ctx, c, func() {
			release()
			p.planning = false
			p.takePlan(policy, plan, serial, active, err)
		})
	})
}

func (p *planner) takePlan(policy *authority.View, plan *partition.Plan, serial uint64, active bool, err error) {
	p.followPolicy()
	switch {
	case err != nil:
		// The policy was validated, so this cannot pass by itself. No port is given keys meanwhile.
		p.core.Log.Error("the partition policy cannot be applied", "error", err)
		p.planning = true
		p.core.loop.After(time.Second, func() { p.planning, p.unplanned = false, true })
	case active != p.active || !p.active && !p.previewing:
		p.unplanned = true
	case policy == p.policy || policy.Confirmed() && p.policy.Confirmed():
		// Under a stream of edits each plan is out of date when it is done, and is still a step forward.
		p.setKeys(policy, plan, serial)
	default:
		p.unplanned = true
	}
}

func (p *planner) setKeys(policy *authority.View, plan *partition.Plan, serial uint64) {
	p.serial = serial
	p.want(&desired.Keys{Policy: policy, Plan: plan, Revoking: policy.State.Revoking(), Leaving: policy.State.Leaving()})
}

func (p *planner) want(keys *desired.Keys) {
	p.keys = keys
	if p.active {
		p.core.all.Want(func(s *desired.State) { s.Keys = keys })
	}
}

// confirmSuspects has the ports that contradict the policy read again, and reports whether that is over.
func (p *planner) confirmSuspects() bool {
	observer := p.core.observer
	if p.suspectsOf != p.policy.WantsEvidence {
		p.suspects, p.suspectsOf = nil, p.policy.WantsEvidence
		for _, guid := range p.policy.Suspects {
			if end := cmp.Or(observer.ByGUID(guid), observer.Virtual().Owner(guid)); end != nil {
				p.suspects = append(p.suspects, end)
				observer.Confirm(end)
			}
		}
	}
	return !slices.ContainsFunc(p.suspects, observer.Confirming)
}

// evidence returns what the ports in use hold, once that is known.
func (p *planner) evidence() ([]policy.Holding, bool) {
	if !p.isCurrent() || p.serial != p.wantedSerial {
		return nil, false
	}
	holdings, read := p.core.kinds.Keys.Evidence()
	for i := range holdings {
		h := &holdings[i]
		h.Manager = h.Manager || h.Port == p.predecessor
	}
	return holdings, read
}

// settle tells the ledger which of the known ports hold the policy. Call it when all work has ended.
func (p *planner) settle() {
	c, view := p.core, p.keys.Policy
	if len(view.State.Pending()) == 0 || !c.kinds.Keys.Narrowed() {
		return
	}
	attendance := c.kinds.Keys.Attendance()
	for guid := range c.memory {
		if _, present := attendance.Holds[guid]; !present {
			attendance.Holds[guid] = false
		}
	}
	p.ledger.Policy.Settle(view, attendance)
}
