package sm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// patience is how many passes a port that cannot be narrowed may hold back the others.
const patience = 3

// keyJob takes an end port, and the switch port in front of it, to their wanted P_Keys.
type keyJob struct {
	end    *topology.Port
	wanted []mad.PKey
	// revoked holds the keys that either port may still have, although it should not.
	revoked []mad.PKey
	err     error
}

// keyHolders returns end and the switch port in front of it, as far as they have tables.
func keyHolders(end *topology.Port) []*topology.Port {
	holders := make([]*topology.Port, 0, 2)
	if ports.HoldsKeys(end) {
		holders = append(holders, end)
	}
	if end.Peer != nil && ports.FacesHost(end.Peer) && ports.HoldsKeys(end.Peer) {
		holders = append(holders, end.Peer)
	}
	return holders
}

// applyKeys programs the P_Key tables: all removals first, and then the additions. An
// addition waits while any port may still hold a revoked key of the same partition.
func (p *pass) applyKeys() {
	hidden := p.hiddenHosts()
	if now := p.term.policy.Load(); !now.confirmed && now.digest == p.policy.digest {
		p.policy = now // trust can be withdrawn during a pass
	}
	if !p.policy.confirmed {
		p.confirmPolicy()
	}
	var jobs []*keyJob
	for end := range p.fabric.EndPorts() {
		if wanted, change := p.wantedKeys(end); change && !p.holds(end, wanted) {
			jobs = append(jobs, &keyJob{end: end, wanted: wanted})
		}
	}
	each(p.round, jobs, p.narrow)
	if p.ended() != nil {
		return
	}
	waiting := map[mad.PKey]bool{}
	for _, key := range slices.Concat(p.containHidden(hidden), p.unseenRevocations()) {
		waiting[key.Base()] = true
	}
	for _, job := range jobs {
		for _, key := range job.revoked {
			waiting[key.Base()], p.unnarrowed = true, true
		}
	}
	if len(waiting) == 0 && !slices.ContainsFunc(jobs, func(job *keyJob) bool { return job.err != nil }) {
		p.forgetRevocations()
	}
	each(p.round, jobs, func(job *keyJob) {
		if job.err == nil {
			job.err = p.widen(job, func(key mad.PKey) bool { return waiting[key.Base()] })
		}
		if job.err != nil {
			p.fail(job.end, job.err)
		}
	})
}

// holds reports whether end and its switch port are known to hold the wanted keys.
func (p *pass) holds(end *topology.Port, wanted []mad.PKey) bool {
	state := p.port(end)
	front := end.Peer == nil || !ports.FacesHost(end.Peer) || p.port(end.Peer).keysDone
	return front && state.keysDone && slices.Equal(state.granted, wanted)
}

// maySend is inUse for a port that could not be read too.
func maySend(end *topology.Port) bool { return inUse(end) || end.Info.State == 0 }

// narrow takes away what the job's ports should not hold.
func (p *pass) narrow(job *keyJob) {
	state, live := p.port(job.end), maySend(job.end)
	state.keysSafe, state.keysDone = false, false
	// The switch goes first: it contains the host whether or not that cooperates.
	for _, port := range slices.Backward(keyHolders(job.end)) {
		err := p.readKeys(port)
		if err == nil && live {
			err = p.writeKeys(port, partition.Fit(p.port(port).keys(), job.wanted, ports.KeyCapacity(port)).Narrowed)
		}
		if err == nil {
			continue
		}
		job.err = errors.Join(job.err, err)
		if live {
			job.revoked = append(job.revoked, revoked(p.term.possibleKeys(p.port(port)), job.wanted)...)
		}
	}
	if job.err == nil {
		state.keyFailures = 0
		return
	}
	if state.keyFailures++; len(job.revoked) > 0 && state.keyFailures >= patience && p.shutOut(job.end) {
		job.revoked = nil
	}
}

// possibleKeys returns all that a port's table may hold. One that has never been read may hold any revoked key.
func (t *term) possibleKeys(state *portState) []mad.PKey {
	if state.keys() == nil {
		return append(t.revocations.fullKeys(), state.attempted...)
	}
	return slices.Concat(state.keys(), state.attempted)
}

func revoked(held, wanted []mad.PKey) []mad.PKey {
	return slices.DeleteFunc(slices.Clone(held), func(key mad.PKey) bool {
		return !key.IsValid() || slices.Contains(wanted, key) || slices.Contains(wanted, key.Full())
	})
}

// shutOut takes down the link of a host that keeps a revoked key. It comes up again once the host obeys.
func (p *pass) shutOut(host *topology.Port) bool {
	return host.Peer != nil && host != p.fabric.Local && p.takeDown(host.Peer, errors.New("the host does not give up a revoked P_Key"))
}

func (p *pass) takeDown(port *topology.Port, why error) bool {
	err := p.amend(port, port.Route(), p.config.Keys.M, func(info *mad.PortInfo) { info.State = mad.PortDown })
	p.fail(port, fmt.Errorf("taking the link down: %w", errors.Join(why, err)))
	return err == nil
}

var errAdditionWaits = errors.New("a new P_Key waits until another port has given that partition up")

// widen adds the wanted keys, except those that must wait.
func (p *pass) widen(job *keyJob, mustWait func(mad.PKey) bool) error {
	state, wanted := p.port(job.end), job.wanted
	var incomplete error
	if slices.ContainsFunc(wanted, mustWait) {
		granted := state.granted
		if inUse(job.end) {
			granted = state.keys()
		}
		if wanted = withhold(wanted, granted, mustWait); job.end == p.fabric.Local {
			wanted = withFullDefault(wanted)
		}
		if !slices.Equal(wanted, job.wanted) {
			incomplete = errAdditionWaits
		}
	}
	for _, port := range keyHolders(job.end) {
		change := partition.Fit(p.port(port).keys(), wanted, ports.KeyCapacity(port))
		if len(change.Overflow) > 0 && port != job.end {
			change = partition.Fit(p.port(port).keys(), withoutLimitedTwins(wanted), ports.KeyCapacity(port))
		}
		if err := p.writeKeys(port, change.Final); err != nil {
			return err
		}
		p.port(port).overflow = change.Overflow
		wanted = change.Final
	}
	if state.keysSafe = true; incomplete == nil {
		state.granted, state.keysDone = job.wanted, true
		if job.end.Peer != nil && ports.FacesHost(job.end.Peer) {
			p.port(job.end.Peer).keysDone = true
		}
	}
	return incomplete
}

// withoutLimitedTwins leaves out each limited key whose full key is there, since a switch port passes both on the full one.
func withoutLimitedTwins(keys []mad.PKey) []mad.PKey {
	return slices.DeleteFunc(slices.Clone(keys), func(key mad.PKey) bool { return key != key.Full() && slices.Contains(keys, key.Full()) })
}

// withhold returns wanted without the doubtful keys that were not granted before. A doubtful
// full key falls back to a limited one that was, and the default partition's always does.
func withhold(wanted, granted []mad.PKey, doubtful func(mad.PKey) bool) []mad.PKey {
	var kept []mad.PKey
	for _, key := range wanted {
		switch base := key.Base(); {
		case !doubtful(key) || slices.Contains(granted, key):
			kept = append(kept, key)
		case base == mad.DefaultPKey || slices.Contains(granted, base) || slices.Contains(granted, key.Full()):
			kept = append(kept, base)
		}
	}
	return kept
}

// writeKeys writes the blocks in which table differs from what the port holds.
func (r *round) writeKeys(port *topology.Port, table []mad.PKey) error {
	state := r.port(port)
	for block := 0; block*mad.PKeysPerBlock < len(table); block++ {
		want := keyBlock(table, block)
		if want == keyBlock(state.keys(), block) {
			continue
		}
		got := want
		err := r.set(port, keyModifier(port, block), &got)
		if entries := min(mad.PKeysPerBlock, len(table)-block*mad.PKeysPerBlock); err == nil && !sameKeys(got.Keys[:entries], want.Keys[:entries]) {
			err = fmt.Errorf("block %d of the P_Key table does not hold what was written", block)
		}
		if err != nil {
			state.keysSure, state.attempted = false, slices.Concat(state.attempted, table)
			return err
		}
	}
	state.setKeys(table)
	return nil
}

// sameKeys lets an empty entry read as either 0x0000 or 0x8000.
func sameKeys(a, b []mad.PKey) bool {
	return slices.EqualFunc(a, b, func(x, y mad.PKey) bool { return x == y || !x.IsValid() && !y.IsValid() })
}

// readKeys reads a port's table, unless that is known.
func (r *round) readKeys(port *topology.Port) error {
	state := r.port(port)
	if state.keysSure {
		return nil
	}
	capacity := min(ports.KeyCapacity(port), 2048*mad.PKeysPerBlock)
	table := make([]mad.PKey, 0, capacity+mad.PKeysPerBlock)
	var got mad.PKeyTable
	for block := 0; len(table) < capacity; block++ {
		if err := r.get(port, keyModifier(port, block), &got); err != nil {
			return err
		}
		table = append(table, got.Keys[:]...)
	}
	state.setKeys(table[:capacity])
	return nil
}

func keyBlock(table []mad.PKey, block int) (keys mad.PKeyTable) {
	copy(keys.Keys[:], table[min(len(table), block*mad.PKeysPerBlock):])
	return keys
}

func keyModifier(port *topology.Port, block int) uint32 {
	if port.Node.IsSwitch() {
		return mad.PKeyTableModifier(port.Number, block)
	}
	return mad.PKeyTableModifier(0, block)
}

// reportOverflow names the ports whose tables have no room for all their keys.
func (p *pass) reportOverflow() {
	for _, node := range p.fabric.Nodes() {
		states := p.device(node).ports
		for i := range states {
			if port := &node.Ports[i]; len(states[i].overflow) > 0 && (port.Peer != nil || i == 0) {
				p.report(port, fmt.Errorf("%w: the table of %d P_Keys cannot take %v", ErrCapacity, ports.KeyCapacity(port), states[i].overflow))
			}
		}
	}
}
