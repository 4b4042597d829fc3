package sm

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// wantedKeys returns the keys that an end port should hold, or false if it is to be left as it is.
//
// While the policy is unconfirmed, ports in use keep what they have, since the fabric
// is then the best record of the last policy. Others get back no more than they had.
func (p *pass) wantedKeys(end *topology.Port) ([]mad.PKey, bool) {
	wanted, state := p.plan.Keys(end.GUID), p.port(end)
	switch {
	case p.policy.confirmed:
		return wanted, true
	case end == p.fabric.Local:
		return withFullDefault(state.granted), true
	case inUse(end):
		return nil, false
	}
	return withhold(wanted, state.granted, func(mad.PKey) bool { return true }), true
}

// withFullDefault returns keys as the manager's own port needs them: hosts could not reach the SA otherwise.
func withFullDefault(keys []mad.PKey) []mad.PKey {
	keys = slices.Clone(keys)
	switch limited := slices.Index(keys, mad.DefaultPKey); {
	case slices.Contains(keys, mad.DefaultPKey.Full()):
	case limited >= 0:
		keys[limited] = mad.DefaultPKey.Full()
	default:
		keys = append(keys, mad.DefaultPKey.Full())
	}
	return keys
}

// confirmPolicy reads the tables of the ports in use. If they hold just what an
// unconfirmed policy would give them, then that is the policy of the last master.
func (p *pass) confirmPolicy() {
	ends := slices.DeleteFunc(slices.Collect(p.fabric.EndPorts()), func(end *topology.Port) bool { return !inUse(end) })
	each(p.round, ends, func(end *topology.Port) {
		if err := p.readKeys(end); err != nil {
			p.fail(end, err)
		}
	})
	var doubt error
	refuted := false
	for _, end := range ends {
		state := p.port(end)
		if state.keysSure {
			state.granted = validKeys(state.keys())
		}
		if !refuted && (!state.keysSure || !p.agrees(end, state.granted)) {
			refuted = state.keysSure
			doubt = fmt.Errorf("%v holds %v, and this policy gives it %v", end.String(), state.granted, p.plan.Keys(end.GUID))
		}
	}
	if p.policy.doubt != nil {
		doubt = p.policy.doubt
	} else if refuted {
		p.term.refute(p.policy, doubt)
	}
	if doubt == nil && p.ended() == nil {
		p.policy = p.term.confirm(p.policy)
		return
	}
	p.report(nil, p.policy.unconfirmedError(doubt))
}

// agrees reports whether a port holds its planned keys, as far as they fit.
func (p *pass) agrees(end *topology.Port, held []mad.PKey) bool {
	// What SELF grants moves with the master.
	if end.Info.CapabilityMask.Has(mad.CapIsSM) || end == p.fabric.Local || end.GUID == p.term.succession.predecessor {
		return true
	}
	wanted := p.plan.Keys(end.GUID)
	return len(held) == min(len(wanted), int(end.Node.Info.PartitionCap)) &&
		!slices.ContainsFunc(held, func(key mad.PKey) bool { return !slices.Contains(wanted, key) })
}
