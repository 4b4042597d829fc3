package dispatch

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// ErrLocked is the failure of a Set at a port that hides its M_Key from all the keys that the manager has.
var ErrLocked = errors.New("the port has an M_Key that this manager lacks")

// keyTrial chooses the M_Key for each attempt of a flight. A port ignores a Set with a wrong key, and from protection
// level 2 on a Get too, so a wrong guess costs a timeout and raises a trap. At level 1 it answers a Get, and hides its key.
type keyTrial struct {
	keys []mad.Key
	// sure is set if silence is more likely a loss than a wrong key. The first key then gets all its attempts before the others get one each.
	sure bool
	// locked is set for a Set that will probably fail. It is sent because that starts the port's lease.
	locked bool
	// replacement, if replacing is set, is the key that the port has once the Set has arrived.
	replacement mad.Key
	replacing   bool
	// searching is set once the port has hidden its key from this flight.
	searching bool
}

// at returns the key for the attempt after a number of timeouts.
func (t *keyTrial) at(timeouts, attempts int) mad.Key {
	switch {
	case !t.sure:
		return t.keys[timeouts%len(t.keys)]
	case timeouts >= attempts:
		return t.keys[(timeouts-attempts+1)%len(t.keys)]
	case t.replacing && timeouts%2 == 1:
		return t.replacement
	}
	return t.keys[0]
}

// limit returns after how many timeouts to give up.
func (t *keyTrial) limit(attempts int) int {
	switch {
	case t.locked:
		return len(t.keys)
	case t.sure:
		return attempts + len(t.keys) - 1
	}
	return attempts * len(t.keys)
}

// keyPicker sets up the trial of each flight.
type keyPicker struct {
	limits  *Limits
	agentOf func(*topology.Port) *agent
	// serial counts the changes of the limits, each of which may bring other keys.
	serial uint32
	// good is the operator's M_Key that last worked after another had not, among those that start with wanted.
	good, wanted mad.Key
}

func (p *keyPicker) candidates(end *topology.Port) []mad.Key {
	if end == nil {
		return p.limits.MKeys(0)
	}
	a := p.agentOf(end)
	if a.keysAt != p.serial {
		a.keys, a.keysAt = p.limits.MKeys(end.GUID), p.serial
	}
	return a.keys
}

func (p *keyPicker) newTrial(f *flight) keyTrial {
	a, job := f.agent, &f.job
	end := cmp.Or(job.To, a.end())
	// An SMP that checks where a cable or a route leads may reach another port, which must not learn this one's key.
	if end != nil && !job.Set && (a.beyond || job.To != nil || p.limits.Keyless) && end.Info.MKeyProtectBits < 2 {
		end = nil
	}
	t := keyTrial{keys: p.candidates(end)}
	first := t.keys[0]
	switch {
	case end != nil && end.Info.MKey != 0:
		first, t.sure = end.Info.MKey, end.Info.MKeyProtectBits < 2
	case end != nil && job.Set && ports.HidesKey(end):
		t.locked = true
	case p.wanted == first && slices.Contains(t.keys, p.good):
		first = p.good
	}
	if first != t.keys[0] {
		t.keys = slices.Insert(slices.DeleteFunc(slices.Clone(t.keys), func(key mad.Key) bool { return key == first }), 0, first)
	}
	if info, ok := job.Attribute.(*mad.PortInfo); ok && job.Set && f.isForOwnPortInfo() {
		t.replacement, t.replacing = info.MKey, true
	}
	return t
}

// noteAnswer remembers which key has worked.
func (p *keyPicker) noteAnswer(f *flight) {
	if f.timeouts > 0 && len(f.trial.keys) > 1 && !f.trial.sure {
		p.good, p.wanted = f.trial.at(f.timeouts, 0), p.candidates(f.agent.end())[0]
	}
}

// searchesOn reports whether the answer to a Get of an end port's PortInfo hides the M_Key. The flight is then to be sent with the next key.
func (p *keyPicker) searchesOn(f *flight, answer []byte) bool {
	t := &f.trial
	if len(t.keys) == 1 || f.job.Set || p.limits.Keyless || !f.isForOwnPortInfo() {
		return false
	}
	var info mad.PortInfo
	if info.Decode(answer) != nil || info.MKey != 0 || info.MKeyProtectBits != 1 {
		return false
	}
	switch {
	case t.searching && f.state == toResend: // it is a second answer to the key before
	case f.timeouts == 0, t.sure && f.timeouts < p.limits.Attempts:
		t.keys = t.keys[1:]
	default: // several keys have been sent, and the answer may belong to any
	}
	t.searching, t.sure, f.timeouts = true, true, 0
	return true
}

// isForOwnPortInfo reports whether a flight is for the PortInfo that holds the addressee's M_Key.
func (f *flight) isForOwnPortInfo() bool {
	a := f.agent
	return !a.beyond && f.job.To == nil && f.wish.port == a.port.Number && f.job.Attribute.AttributeID() == mad.AttrPortInfo
}
