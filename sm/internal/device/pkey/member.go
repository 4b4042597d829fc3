package pkey

import (
	"errors"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// member is the record of an end port, together with the switch port in front of it.
type member struct {
	// wanted is what it should hold, if it is managed. Under a policy that is not confirmed, a port in use is not.
	wanted  []mad.PKey
	managed bool
	// own is the part of wanted that is the host's. The rest is for its virtual ports, which are known if virtualKnown is set.
	own          []mad.PKey
	functions    functions
	virtualKnown bool
	// lostPods is set from the loss of the virtual ports until the tables are complete. They may still carry keys that were not the host's.
	lostPods bool
	// granted is what it was last given, or was seen to hold under such a policy.
	granted []mad.PKey
	// traced says that granted is settled for this hold, so that a host cannot add to it by writing to its own table.
	traced bool
	// policies is [Kind.policies] as of the last time that granted was narrowed to the policy.
	policies uint64
	debt     debt
	// settled says that there is nothing to do, complete that both tables hold the wanted keys,
	// and safe that they hold none that they should not.
	settled, complete, safe bool
	// withheld is set if keys are left out because of a debt that is stuck.
	withheld bool
	shutOut  error
}

var errKeepsKey = errors.New("the host does not give up a revoked P_Key")

// review brings all that follows from an end port's tables up to date.
func (k *Kind) review(end *topology.Port) {
	if k.assess(end) {
		k.plan(end)
	} else if k.isArmed(end) {
		k.wake(end)
	}
}

// assess works out what an end port should hold and what it owes. It reports whether there may be something to write.
func (k *Kind) assess(end *topology.Port) bool {
	m := k.members.Of(end)
	if !k.isActing(end) {
		k.barrier.replace(&m.debt, debt{})
		m.settled = false
		delete(k.open, end)
		delete(k.overflowing, end)
		delete(k.denied, end)
		return false
	}
	wanted, managed, moved := k.wantedWithVirtual(end, m)
	k.narrowGrant(end, m)
	if m.settled && !moved && managed == m.managed && slices.Equal(wanted, m.wanted) {
		return false
	}
	if managed && m.managed && (moved || !slices.Equal(wanted, m.wanted)) {
		for port := range k.holders(end) {
			k.env.Dispatcher.Retry(port)
		}
	}
	m.wanted, m.managed, m.settled = wanted, managed, false
	k.open[end] = true
	k.barrier.replace(&m.debt, k.debtOf(end, m))
	return true
}

// narrowGrant takes from a port that is down what the policy has revoked. Others may be given that partition
// meanwhile, so the key is an addition when the port gets it back. That goes for all keys if it has missed a policy.
func (k *Kind) narrowGrant(end *topology.Port, m *member) {
	keys := k.state.Keys
	if keys == nil || !keys.Policy.Confirmed() || m.policies == k.policies {
		return
	}
	planned := keys.Plan.Keys(end.GUID)
	switch {
	case len(planned) == 0 || m.granted == nil:
		return
	case m.policies+1 < k.policies:
		m.granted = nil
	default:
		m.granted = passedBy(m.granted, planned)
	}
	m.policies = k.policies
}

// followVirtual reports whether an end port's virtual ports have changed.
func (k *Kind) followVirtual(end *topology.Port, m *member) bool {
	hadPods := len(m.functions.list) > 0
	if !m.functions.follow(end, k.config.VirtualPorts) {
		return false
	}
	m.lostPods = (m.lostPods || hadPods) && len(m.functions.list) == 0
	delete(k.virtualized, end)
	if end.Virtual != nil && end.Virtual.Info.Enabled {
		k.virtualized[end] = true
	}
	return true
}

// wantedWithVirtual is wantedKeys with the keys that the port carries for its virtual ports. It also reports whether theirs have changed.
func (k *Kind) wantedWithVirtual(end *topology.Port, m *member) (wanted []mad.PKey, managed, moved bool) {
	fs, keys := &m.functions, k.state.Keys
	moved = k.followVirtual(end, m)
	m.virtualKnown = m.virtualKnown || !k.env.Observer.Virtual().Unknown(end)
	decided := keys != nil && !keys.Policy.Undecided
	if !m.virtualKnown && decided {
		return nil, false, moved
	}
	m.own, managed = k.wantedKeys(end, m)
	if len(fs.list) == 0 || !decided {
		fs.want(nil, nil, nil)
		return m.own, managed, moved
	}
	t := k.tableOf(end)
	var passed []mad.PKey
	if !keys.Policy.Confirmed() {
		passed = k.passed(end)
	}
	changed, complete := fs.want(keys, m.own, passed)
	if m.settled && m.managed && managed && !moved && !changed {
		return m.wanted, true, false // as at nearly all ports whenever a pod starts
	}
	unread := !fs.writable && (!t.known && !k.isHopeless(end) || !fs.known() && !k.isVirtualHopeless(end))
	if !complete || unread {
		return nil, false, moved || changed
	}
	return fs.carried(m.own, t.keys()), managed || fs.hasWork(), moved || changed
}

// wantedKeys returns the keys that an end port should hold for itself, or false if it is to be left as it is for now.
//
// Until the policy is confirmed, the ports in use are the best record of the last one. So a port gets no more than it was seen with.
func (k *Kind) wantedKeys(end *topology.Port, m *member) ([]mad.PKey, bool) {
	keys, inUse, isLocal := k.state.Keys, ports.InUse(end), end == k.env.Observer.Local()
	delete(k.denied, end)
	if keys != nil && keys.Policy.Confirmed() {
		wanted := keys.Plan.Keys(end.GUID)
		return wanted, len(wanted) > 0
	}
	if keys == nil || keys.Policy.Undecided {
		t := k.tableOf(end)
		return isolation.WithFullDefault(isolation.Valid(t.keys())), isLocal && inUse && t.known
	}
	planned := keys.Plan.Keys(end.GUID)
	if inUse && !m.traced && !k.trace(end, m) || len(planned) == 0 {
		return nil, false
	}
	if !m.traced && !inUse && m.granted == nil {
		k.blank = append(k.blank, end.GUID)
	}
	m.traced = true
	wanted := keys.Policy.Keys(end.GUID, planned, m.granted)
	if isLocal {
		wanted = isolation.WithFullDefault(wanted)
	}
	if !keys.Policy.Hold.Contradicted {
		if len(isolation.AppendRevoked(nil, planned, wanted)) > 0 {
			k.denied[end] = true
		}
		return wanted, true
	}
	narrowed := len(isolation.AppendRevoked(nil, m.granted, wanted)) > 0
	return wanted, !inUse || isLocal || m.managed || narrowed
}

// trace notes the keys that a port in use can send with, and reports whether its tables are known.
func (k *Kind) trace(end *topology.Port, m *member) bool {
	for port := range k.holders(end) {
		if !k.tableOf(port).known {
			return false
		}
	}
	if !m.functions.known() {
		return false
	}
	m.granted = m.functions.ownKeys(k.passed(end))
	return true
}

// passed returns the keys that both an end port and the switch port in front of it let through.
func (k *Kind) passed(end *topology.Port) []mad.PKey {
	if enforced := k.enforced(end); enforced != nil {
		return passedBy(k.tableOf(end).keys(), enforced)
	}
	return isolation.Valid(k.tableOf(end).keys())
}

// enforced returns the keys that a host's switch port lets in, or nil if that checks none or has not been read.
func (k *Kind) enforced(end *topology.Port) []mad.PKey {
	front := end.Peer
	if front == nil || !ports.FacesHost(front) || !front.Info.PartitionEnforcementInbound || !k.tableOf(front).known {
		return nil
	}
	return isolation.Valid(k.tableOf(front).keys())
}

func (k *Kind) isHopeless(port *topology.Port) bool {
	return k.env.Dispatcher.Hopeless(port, mad.AttrPKeyTable)
}

func (k *Kind) isVirtualHopeless(end *topology.Port) bool {
	return k.env.Dispatcher.Hopeless(end, mad.AttrVPortPKeyTable)
}

// debtOf also decides whether the host has to be shut out.
func (k *Kind) debtOf(end *topology.Port, m *member) (d debt) {
	if k.state.Keys == nil || !ports.InUse(end) || end.Node.IsSwitch() && k.isHopeless(end) {
		return d // a switch's own keys guard nothing but its management
	}
	d.unread = !m.managed && k.state.Keys.Policy.Confirmed() // it is not in the plan yet
	certain := false
	for port := range k.holders(end) {
		t, hopeless := k.tableOf(port), k.isHopeless(port)
		d.unread = d.unread || !t.known && !hopeless
		if !m.managed {
			continue
		}
		owed := isolation.AppendRevoked(isolation.AppendRevoked(nil, t.keys(), m.wanted), t.attempted, m.wanted)
		certain = certain || hopeless && len(owed) > 0
		if !t.readInTerm && hopeless {
			owed = isolation.AppendRevoked(owed, k.mayPass(end.Peer, k.state.Keys.Revoking), m.wanted)
		}
		d.keys, d.stuck = append(d.keys, owed...), d.stuck || hopeless && len(owed) > 0
	}
	d.unread = d.unread || !m.virtualKnown
	if len(m.functions.list) > 0 {
		certain = k.addVirtualDebt(&d, end, m) || certain
	}
	if front := end.Peer; certain && front != nil && front.Node.IsSwitch() && end != k.env.Observer.Local() {
		m.shutOut = errKeepsKey
		d.stuck = k.env.Dispatcher.Hopeless(front, mad.AttrPortInfo)
	} else if errors.Is(m.shutOut, errKeepsKey) {
		m.shutOut = nil
	}
	return d
}

// addVirtualDebt reports whether a virtual port is known to keep a key that it has been told to give up.
func (k *Kind) addVirtualDebt(d *debt, end *topology.Port, m *member) (certain bool) {
	fs, hopeless := &m.functions, k.isVirtualHopeless(end)
	d.unread = d.unread || !fs.known() && !hopeless
	if !m.managed {
		return false
	}
	owed := fs.owed(m.wanted)
	certain = fs.writable && hopeless && len(owed) > 0
	if hopeless {
		owed = append(owed, fs.mayOwe(k.mayPass(end.Peer, k.state.Keys.Revoking))...)
	}
	d.keys, d.stuck = append(d.keys, owed...), d.stuck || (hopeless || !fs.writable) && len(owed) > 0
	return certain
}

// mayPass returns the full keys of those partitions with a revocation that a switch port may let in.
// A host whose own table cannot be read may hold any of them.
func (k *Kind) mayPass(front *topology.Port, revoking []mad.PKey) (keys []mad.PKey) {
	for _, key := range revoking {
		if front != nil && front.Info.PartitionEnforcementInbound && k.tableOf(front).known {
			held := k.tableOf(front).keys()
			if !slices.Contains(held, key.Full()) && (key == mad.DefaultPKey || !slices.Contains(held, key)) {
				continue
			}
		}
		keys = append(keys, key.Full())
	}
	return keys
}

// plan sets the targets of an end port's tables, and wakes what has something to do.
func (k *Kind) plan(end *topology.Port) {
	m := k.members.Of(end)
	wasSafe, wasComplete, known := m.safe, m.complete, m.functions.known()
	m.functions.dropTargets()
	for port := range k.holders(end) {
		t := k.tableOf(port)
		t.target, known = nil, known && t.known
	}
	m.complete, m.withheld = false, false
	switch {
	case !m.managed:
		m.safe = ports.InUse(end) && k.state.Keys != nil && !k.state.Keys.Policy.Undecided
		m.settled = known && m.safe
	case k.narrow(end, m) || !known || m.shutOut != nil:
		m.safe = false
	default:
		k.widen(end, m)
	}
	m.safe = m.safe && m.shutOut == nil
	if m.settled {
		delete(k.open, end)
	}
	k.wake(end)
	if m.safe != wasSafe || m.complete != wasComplete || m.shutOut != nil || m.functions.writable {
		k.reconsider(end)
	}
}

// narrow plans the removals at a port that can send, and reports whether there are any. They wait for nothing.
func (k *Kind) narrow(end *topology.Port, m *member) (narrowing bool) {
	if len(m.debt.keys) == 0 {
		return false
	}
	for port := range k.holders(end) {
		if t := k.tableOf(port); t.known {
			t.aimAt(t.keys().Narrow(m.wanted))
			narrowing = narrowing || t.target != nil
		}
	}
	return m.functions.narrow() || narrowing
}

func (t *table) aimAt(target []mad.PKey) {
	if !t.keys().Equal(target) {
		t.target = target
	}
}

// widen plans the rest, apart from the additions that the barrier holds back.
func (k *Kind) widen(end *topology.Port, m *member) {
	granted, isLocal := m.granted, end == k.env.Observer.Local()
	if ports.InUse(end) && !m.lostPods {
		granted = k.tableOf(end).keys()
	}
	allowed, waiting := k.allowedKeys(end, m, m.wanted, granted, isLocal)
	busy := false
	if !waiting && m.functions.writable {
		busy, waiting = m.functions.widen(end, granted, allowed, func(f *function, granted []mad.PKey) ([]mad.PKey, bool) {
			return k.allowedKeys(end, m, f.wanted, granted, isLocal && f.index == 0)
		})
	}
	if waiting {
		m.safe = ports.InUse(end)
		m.functions.holdBack()
		return
	}
	// The host's own table on an adapter with virtual ports can be written only once the link is Active.
	if m.withheld && (!ports.InUse(end) || len(m.functions.list) > 0) {
		k.blank = append(k.blank, end.GUID)
	}
	writing, overflows := false, false
	for port := range k.holders(end) {
		t := k.tableOf(port)
		widened, overflow := t.keys().Widen(port, allowed)
		t.aimAt(widened)
		t.overflow = overflow
		if t.target != nil || len(overflow) > 0 {
			allowed = isolation.Valid(widened)
		}
		// A Set that is under way may yet bring a key that has been revoked since it was sent.
		writing, overflows = writing || t.target != nil || len(t.attempted) > 0, overflows || len(t.overflow) > 0
	}
	delete(k.overflowing, end)
	if overflows {
		k.overflowing[end] = true
	}
	m.safe = !writing
	if !writing && !m.withheld {
		m.granted, m.policies, m.lostPods = m.own, k.policies, false
		m.complete, m.settled = true, !busy
	}
}

// allowedKeys returns the wanted keys without the additions that are held back for long.
// It reports true in their place if some are held back only briefly, so that one Set will do for all.
func (k *Kind) allowedKeys(end *topology.Port, m *member, wanted, granted []mad.PKey, isLocal bool) (allowed []mad.PKey, waiting bool) {
	if k.barrier.isClear() || k.state.Keys == nil {
		return wanted, false
	}
	without := func(blocked func(mad.PKey) bool) []mad.PKey {
		kept := isolation.Withhold(wanted, granted, blocked)
		if isLocal {
			return isolation.WithFullDefault(kept)
		}
		return kept
	}
	// A port that changes partitions waits for all who leave with it, so that no host has one adapter in each.
	left := k.state.Keys.Leaving[end.GUID]
	othersLeave := slices.ContainsFunc(left, k.barrier.liftsSoon)
	if !slices.Equal(without(func(key mad.PKey) bool { return othersLeave || k.barrier.liftsSoon(key) }), wanted) {
		return nil, true
	}
	hostStays := slices.ContainsFunc(left, k.barrier.blocks) && k.hostOwes(end, left)
	allowed = without(func(key mad.PKey) bool { return hostStays || k.barrier.blocks(key) })
	m.withheld = m.withheld || !slices.Equal(allowed, wanted)
	return allowed, false
}

// hostOwes reports whether a port that may be in the same host as end has not given up one of some partitions.
func (k *Kind) hostOwes(end *topology.Port, partitions []mad.PKey) bool {
	isLeft := func(key mad.PKey) bool { return slices.Contains(partitions, key.Base()) }
	for other := range k.open {
		if slices.ContainsFunc(k.members.Of(other).debt.keys, isLeft) {
			if a, b := end.Node.HostName(), other.Node.HostName(); a == b || a == "" || b == "" {
				return true
			}
		}
	}
	return false
}

func (k *Kind) wake(end *topology.Port) {
	class := dispatch.BringUp
	if k.state.Keys == nil {
		class = dispatch.Takeover
	} else if ports.InUse(end) {
		class = dispatch.Policy
	}
	for port := range k.holders(end) {
		if t := k.tableOf(port); k.stepAt(port) != none {
			k.queue.Wake(port, class)
		} else if t.auditing {
			k.queue.Wake(port, t.auditClass)
		}
	}
	if k.state.Keys != nil && k.members.Of(end).functions.hasDue() {
		k.virtualQueue.Wake(end, class)
	}
}

// neighbourPatience is how long an unknown node on a live link has to make itself known, before it is shut out.
const neighbourPatience = 5 * time.Second

// neighbour is a node that may be sending, and of which nothing is known but the switch port in front of it.
type neighbour struct {
	debt  debt
	since time.Time
	// suspect is set if it lies in a part that has been cut off, where it may have missed any change of policy.
	suspect bool
	shutOut error
}

var errUnknownKeys = errors.New("the node at the far end does not say who it is, and may have missed a change of the partitions")

// noteNeighbour follows whether a switch port has an unknown neighbour.
func (k *Kind) noteNeighbour(port *topology.Port) {
	observer, n := k.env.Observer, k.unknown[port]
	unknown := k.state.Keys != nil && isLive(port) && observer.Blind(port) && observer.Present(port)
	switch {
	case unknown && n == nil:
		k.unknown[port] = &neighbour{since: k.env.Loop.Now()}
		k.env.Loop.After(neighbourPatience, func() { k.recabled = true })
		k.recabled = true
	case !unknown && n != nil:
		k.barrier.replace(&n.debt, debt{})
		delete(k.unknown, port)
		k.recabled = true
	}
}

func (k *Kind) assessNeighbour(port *topology.Port) {
	n, t, policy := k.unknown[port], k.tableOf(port), k.state.Keys.Policy
	reading := k.stepAt(port) == read
	if reading {
		k.queue.Wake(port, dispatch.Policy)
	}
	harmless := t.known && port.Info.PartitionEnforcementInbound &&
		!slices.ContainsFunc(t.keys(), func(key mad.PKey) bool { return key.IsValid() && key != mad.DefaultPKey })
	n.suspect = !policy.Undecided && (policy.State.Separates() || policy.Hold.Contradicted) && !harmless && k.findParts()[port.Node] != localPart
	revoking := k.state.Keys.Revoking
	if n.suspect {
		revoking = policy.State.Missed() // the hosts of its part that do answer must not be given these either
	}
	var d debt
	if !policy.Undecided {
		d.keys, d.stuck = k.mayPass(port, revoking), !reading || k.isHopeless(port)
	}
	k.barrier.replace(&n.debt, d)
	n.shutOut = nil
	if n.suspect && k.env.Loop.Now().Sub(n.since) >= neighbourPatience {
		n.shutOut = errUnknownKeys
		k.env.Peers.Reconsider(port, dispatch.Policy)
	}
}

func (k *Kind) hasSuspects() bool {
	for _, n := range k.unknown {
		if n.suspect {
			return true
		}
	}
	return false
}
