package pkey

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/isolation"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/pkeys"
	"github.com/ibkit/ibkit/topology"
)

// function is the record of the table of one virtual port. That of index 0 is the host's own.
type function struct {
	table
	index mad.VPortIndex
	guid  mad.GUID
	site  site
	state mad.PortState
	// live is set if it can send, or may be about to. A duplicate is no member of any partition.
	live, duplicate bool
	// wanted is nil until the plan has the port. granted and traced are as in [member].
	wanted, granted []mad.PKey
	traced          bool
	// ready says that the port may go on to Active.
	ready bool
}

// functions is the record of the virtual ports of one end port. The zero value has none.
//
// A function can use a key only if its own table, the physical port's and the switch port's all have it.
// So the last two carry the keys of all functions, and the host's own table is set apart before they do.
type functions struct {
	source *topology.Virtualization
	list   []*function
	// writable is set if the tables may be written. Otherwise only the physical port's can take a key away.
	writable bool
	// Until the host's own table is written it may show the physical port's. pinned counts the blocks that have been
	// written for that reason, while pinning is set. separate is set once the two have been seen to differ.
	pinned            int
	pinning, separate bool
	// turn is the function to look at first, so that one which fails holds no other up.
	turn int
}

// passedBy returns those of a table's keys that another table lets through.
func passedBy(keys, other []mad.PKey) []mad.PKey {
	return isolation.Withhold(isolation.Valid(keys), other, func(mad.PKey) bool { return true })
}

// beyond returns those of the keys that grant more than others do.
func beyond(keys, others []mad.PKey) []mad.PKey { return isolation.AppendRevoked(nil, keys, others) }

// follow takes over an end port's virtual ports, and reports whether they have changed.
func (fs *functions) follow(end *topology.Port, enabled bool) bool {
	v := end.Virtual
	writable := enabled && v != nil && v.Confirmed()
	if v == fs.source && writable == fs.writable {
		return false
	}
	if v == nil || v.KeyIndex == topology.IndexUnknown {
		*fs = functions{source: v}
		return true
	}
	host := topology.VirtualPort{Info: mad.VPortInfo{GUID: end.GUID, State: mad.PortActive}, KeyCapacity: v.HostKeyCapacity}
	list := make([]*function, 0, len(v.Ports)+1)
	for _, port := range append([]topology.VirtualPort{host}, v.Ports...) {
		f := fs.find(&port)
		if f == nil {
			f = &function{index: port.Index, guid: port.Info.GUID}
		}
		// A pod that starts again may have lost its table, which is therefore also read once more after the port is armed.
		if state := port.Info.State; state != f.state {
			f.known = f.known && state == mad.PortActive
			f.state, f.live, f.partial = state, state == mad.PortActive, nil
		}
		f.duplicate = port.Duplicate
		f.site = site{capacity: min(port.KeyCapacity, pkeys.MaxSize), first: v.KeyIndex.Modifier(port.Index, 0), step: v.KeyIndex.Modifier(0, 1), virtual: true}
		list = append(list, f)
	}
	fs.source, fs.list, fs.writable = v, list, writable
	fs.dropTargets()
	return true
}

func (fs *functions) find(port *topology.VirtualPort) *function {
	for _, f := range fs.list {
		if f.index == port.Index && f.guid == port.Info.GUID && f.site.capacity == min(port.KeyCapacity, pkeys.MaxSize) {
			return f
		}
	}
	return nil
}

// forget keeps what the tables were last seen to hold, from which a takeover answers queries.
func (fs *functions) forget() {
	fs.pinned, fs.separate = 0, false
	fs.dropTargets()
	for _, f := range fs.list {
		f.known, f.readInTerm, f.auditing, f.partial, f.traced = false, false, false, nil, false
	}
}

func (fs *functions) dropTargets() {
	fs.pinning = false
	for _, f := range fs.list {
		f.target, f.ready = nil, false
	}
}

// holdBack keeps all functions from coming up, since the physical port may lack their keys.
func (fs *functions) holdBack() {
	for _, f := range fs.list {
		f.ready = false
	}
}

// physicalWritten has the host's table read again if it may have followed the physical port's.
func (fs *functions) physicalWritten() {
	if len(fs.list) > 0 && !fs.separate {
		fs.list[0].known, fs.list[0].partial = false, nil
	}
}

// known reports whether the tables of all functions that can send are.
func (fs *functions) known() bool {
	return !slices.ContainsFunc(fs.list, func(f *function) bool { return f.live && !f.known })
}

// ownKeys returns those of the keys that a physical port passes which the host itself can use.
func (fs *functions) ownKeys(passed []mad.PKey) []mad.PKey {
	if len(fs.list) == 0 {
		return passed
	}
	return passedBy(fs.list[0].keys(), passed)
}

// want works out the keys of each function. own is the host's, and passed what the physical port lets through now.
// It reports whether that changes any, and whether all that can send have theirs.
func (fs *functions) want(keys *desired.Keys, own, passed []mad.PKey) (changed, complete bool) {
	complete = true
	for _, f := range fs.list {
		wanted := own
		if f.index != 0 && own != nil {
			wanted = f.wantedKeys(keys, passed)
		}
		changed, complete = changed || !slices.Equal(wanted, f.wanted), complete && (wanted != nil || !f.live)
		f.wanted = wanted
	}
	return changed, complete
}

func (f *function) wantedKeys(keys *desired.Keys, passed []mad.PKey) []mad.PKey {
	planned := keys.Plan.Keys(f.guid)
	switch {
	case f.duplicate:
		return []mad.PKey{mad.DefaultPKey}
	case len(planned) == 0:
		return nil
	case keys.Policy.Confirmed():
		f.traced = false
		return planned
	case f.traced:
	case !f.live:
		f.granted, f.traced = nil, true
	case f.known:
		f.granted, f.traced = passedBy(f.keys(), passed), true
	default:
		return nil
	}
	return keys.Policy.Keys(f.guid, planned, f.granted)
}

// hasWork reports whether a function loses a key or has yet to come up, for which even a port that is on hold is written.
func (fs *functions) hasWork() bool {
	return slices.ContainsFunc(fs.list, func(f *function) bool {
		return f.index != 0 && (!f.live && fs.writable || len(beyond(f.granted, f.wanted)) > 0)
	})
}

// carried returns the host's keys, followed by those that the physical port needs for the other functions. If their
// tables cannot be written it only keeps keys that it holds, and none that a function which is no member could use.
func (fs *functions) carried(own, held []mad.PKey) []mad.PKey {
	all := slices.Clip(own)
	for _, f := range fs.list {
		keys := f.wanted
		if !fs.writable {
			keys = slices.DeleteFunc(passedBy(passedBy(keys, f.keys()), held), func(key mad.PKey) bool { return !f.live || fs.isMisused(key) })
		}
		all = append(all, beyond(keys, all)...)
	}
	return all
}

func (fs *functions) isMisused(key mad.PKey) bool {
	return slices.ContainsFunc(fs.list, func(f *function) bool {
		return f.live && (!f.known || len(beyond(passedBy(f.keys(), []mad.PKey{key}), f.wanted)) > 0)
	})
}

// owed returns the keys that functions hold and should not. carried is what the physical port will pass.
func (fs *functions) owed(carried []mad.PKey) (keys []mad.PKey) {
	for _, f := range fs.list {
		switch {
		case !f.live || f.wanted == nil:
		case fs.writable:
			keys = isolation.AppendRevoked(isolation.AppendRevoked(keys, f.keys(), f.wanted), f.attempted, f.wanted)
		default:
			keys = isolation.AppendRevoked(keys, passedBy(slices.Concat(f.keys(), f.attempted), carried), f.wanted)
		}
	}
	return keys
}

// mayOwe returns those of some keys that a function whose table has not been read should not hold.
func (fs *functions) mayOwe(revoked []mad.PKey) (keys []mad.PKey) {
	for _, f := range fs.list {
		if f.live && !f.readInTerm && f.wanted != nil {
			keys = isolation.AppendRevoked(keys, revoked, f.wanted)
		}
	}
	return keys
}

// narrow plans the removals, and reports whether there are any.
func (fs *functions) narrow() (narrowing bool) {
	for _, f := range fs.list {
		if fs.writable && f.live && f.known && f.wanted != nil {
			f.aimAt(f.keys().Narrow(f.wanted))
			narrowing = narrowing || f.target != nil
		}
	}
	return narrowing
}

// allowance returns what a function may be given now, or reports that it should wait.
type allowance func(f *function, granted []mad.PKey) (allowed []mad.PKey, waiting bool)

// widen plans the rest. held and carried are the physical port's keys, now and next. It reports
// whether any table is not finished, and whether the physical port must wait for the host's.
func (fs *functions) widen(end *topology.Port, held, carried []mad.PKey, allow allowance) (busy, hostFirst bool) {
	if fs.list[0].wanted == nil {
		return false, false
	}
	host := fs.list[0]
	fs.separate = fs.separate || len(beyond(held, host.keys())) > 0
	for _, f := range fs.list {
		f.ready = f.known && f.wanted != nil && f.widen(end, allow)
		busy = busy || !f.ready
	}
	fs.pinning = !fs.separate && fs.pinned*mad.PKeysPerBlock < host.site.capacity && len(beyond(carried, host.keys())) > 0
	return busy || fs.pinning, !host.ready || fs.pinning
}

// widen reports whether the table is finished. A pod is of no use without its keys, so it does not come up while one is withheld.
func (f *function) widen(end *topology.Port, allow allowance) bool {
	var granted []mad.PKey
	if f.live {
		// It keeps a key that the physical port lacks, which is held back there. A successor would take its loss for a revocation.
		granted = f.keys()
	}
	allowed, waiting := allow(f, granted)
	if waiting {
		return false
	}
	widened, overflow := f.keys().Widen(end, allowed)
	f.aimAt(widened)
	f.overflow = overflow
	return f.target == nil && len(f.attempted) == 0 && (f.state == mad.PortActive || slices.Equal(allowed, f.wanted))
}

// isDue reports whether a table is to be read or written.
func (fs *functions) isDue(f *function) bool {
	return !f.known && (f.live || fs.writable) || f.known && (f.target != nil || f.index == 0 && fs.pinning)
}

func (fs *functions) hasDue() bool { return slices.ContainsFunc(fs.list, fs.isDue) }

// next returns the SMP that is due, or else one for an audit. changed is called when a table differs from its record.
func (fs *functions) next(acting bool, common commonTables, changed func()) (dispatch.Job, bool) {
	for _, audit := range [...]bool{false, true} {
		for i := range fs.list {
			at := (fs.turn + i) % len(fs.list)
			f := fs.list[at]
			switch {
			case audit && f.auditing, !audit && acting && fs.isDue(f) && !f.known:
				fs.turn = at + 1
				return f.read(f.site, common, func(differs bool) {
					f.live = f.state >= mad.PortArmed
					if differs {
						changed()
					}
				}), true
			case audit || !acting || !fs.isDue(f):
			case f.target != nil:
				fs.turn = at + 1
				return f.write(f.site, changed), true
			default:
				return fs.pin(f, changed), true
			}
		}
	}
	return dispatch.Job{}, false
}

// pin writes the next block of the host's table as it is.
func (fs *functions) pin(host *function, changed func()) dispatch.Job {
	block, sent := fs.pinned, new(mad.PKeyTable)
	copy(sent.Keys[:], host.keys()[block*mad.PKeysPerBlock:])
	return host.site.job(true, block, sent, func(err error) error {
		if err == nil && fs.pinned == block {
			fs.pinned++
			changed()
		}
		return err
	})
}

// differences returns the keys in which the tables differ from the wanted ones. It reports false if that is not known.
func (fs *functions) differences() (keys []mad.PKey, known bool) {
	for _, f := range fs.list {
		switch {
		case !f.live && !fs.writable:
		case !f.known || f.wanted == nil:
			return nil, false
		default:
			keys = slices.Concat(keys, beyond(f.wanted, f.keys()), beyond(slices.Concat(f.keys(), f.attempted), f.wanted))
		}
	}
	return keys, true
}

// shortfall is a lasting difference between a virtual port and the policy.
type shortfall struct {
	port mad.GUID
	keys []mad.PKey
	err  error
}

var (
	errTableFull   = fmt.Errorf("%w in its table", status.ErrCapacity)
	errNotEnabled  = errors.New("P_Keys are written to virtual ports only with virt_enabled 2")
	errUnconfirmed = errors.New("the adapter has not confirmed how its virtual ports are addressed")
)

// shortfalls lists what no retry will cure. carried is what the physical port is given.
func (fs *functions) shortfalls(end *topology.Port, keys *desired.Keys, carried []mad.PKey) (found []shortfall) {
	cause := errNotEnabled
	if end.Virtual != nil && !end.Virtual.Confirmed() {
		cause = errUnconfirmed
	}
	add := func(index mad.VPortIndex, guid mad.GUID, what string, differing []mad.PKey, cause error) {
		if len(differing) > 0 {
			found = append(found, shortfall{guid, differing, fmt.Errorf("virtual port %d (%v) %s %s: %w", index, guid, what, ports.ListKeys(differing), cause)})
		}
	}
	// A keyword makes every port a member of the default partition, whether or not anyone has asked for it to be.
	lacking := func(guid mad.GUID, usable []mad.PKey) []mad.PKey {
		return slices.DeleteFunc(beyond(keys.Plan.Keys(guid), usable), func(key mad.PKey) bool { return key.Base() == mad.DefaultPKey })
	}
	for port := range end.VirtualPorts() {
		if len(fs.list) == 0 {
			add(port.Index, port.Info.GUID, "cannot be given", lacking(port.Info.GUID, nil), cause)
		}
	}
	for _, f := range fs.list {
		switch {
		case f.wanted == nil || f.duplicate && !f.live || f.live && !f.known:
		case fs.writable:
			add(f.index, f.guid, "cannot take", f.overflow, errTableFull)
			if f.index != 0 && !f.duplicate && keys.Policy.Hold.IsWaiting() && !keys.Policy.Hold.Contradicted {
				add(f.index, f.guid, "lacks", beyond(keys.Plan.Keys(f.guid), f.wanted), keys.Policy.Withheld())
			}
		case keys.Policy.Hold.Contradicted:
		case f.live:
			usable := passedBy(f.keys(), carried)
			add(f.index, f.guid, "cannot be made to give up", beyond(usable, f.wanted), cause)
			if !f.duplicate {
				add(f.index, f.guid, "cannot be given", lacking(f.guid, usable), cause)
			}
		default:
			add(f.index, f.guid, "cannot be given", lacking(f.guid, nil), cause)
		}
	}
	return found
}

// holdings returns what the functions that can send hold, in the place of what the physical port holds.
func (fs *functions) holdings(physical policy.Holding) (holdings []policy.Holding) {
	if len(fs.list) == 0 {
		return []policy.Holding{physical}
	}
	passed := physical.Keys
	if physical.Enforced != nil {
		passed = passedBy(passed, physical.Enforced)
	}
	for _, f := range fs.list {
		if f.state != mad.PortActive || !f.known || f.duplicate {
			continue
		}
		h := policy.Holding{
			Port: f.guid, Kind: physical.Kind, Keys: isolation.Valid(f.keys()), Enforced: passedBy(f.keys(), passed),
			Capacity: f.site.capacity, Manager: physical.Manager && f.index == 0,
		}
		// A key that could not have been given is no sign of a later policy.
		if f.index == 0 {
			h.Capacity = min(h.Capacity, len(h.Keys)+physical.Capacity-len(physical.Keys))
		} else if !fs.writable {
			h.Capacity = len(h.Keys)
		}
		holdings = append(holdings, h)
	}
	return holdings
}

// virtualSource gives the tables of virtual ports a queue of their own, so that their failures hold no other table up.
type virtualSource func(*topology.Port) (dispatch.Job, bool)

// Next implements [dispatch.Source].
func (s virtualSource) Next(end *topology.Port, _ dispatch.Class) (dispatch.Job, bool) { return s(end) }
