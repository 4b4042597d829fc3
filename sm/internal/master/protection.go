package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/authority"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// heirPatience is how long the keys stay removed after a manager of another make was last due to be handed the subnet.
const heirPatience = 5 * time.Second

// protection decides whether the fabric needs a secret, has that stored before it is used, and says which M_Keys the ports get.
type protection struct {
	core    *Core
	ctx     context.Context
	ledger  *ledger.Ledger
	entry   *entry
	verdict *verdict
	locks   *lockWatch

	// keys and policy are what the last decision was made from. due asks for another, and may be set by any goroutine.
	keys   *keyring.Keys
	policy *authority.View
	due    atomic.Bool
	step   step
	// separates is set if the policy separates hosts, or if the ports show that a lost one did.
	separates bool
	use       desired.KeyUse

	// change is nil unless a ring is on its way to the Store.
	change *ringChange
	// renew asks for a new secret, which the dismissed managers are not to get.
	renew     bool
	dismissed []mad.GUID

	// While lifts is not 0 and until liftUntil, the ports are to have no derived keys. lifted is set once they have none.
	lifts     int
	liftUntil time.Time
	lifted    bool
}

// ringChange is a ring that is to replace another.
type ringChange struct {
	from, to *keyring.Ring
	since    time.Time
	saving   bool
	failure  error
}

func separatesHosts(view *authority.View) bool {
	return view.State.Policy().Separates() || !view.Undecided && view.Hold.Contradicted
}

// advance reports whether the keys have changed, and with them perhaps who may be a manager.
func (p *protection) advance() (keysChanged bool) {
	keys, policy := p.core.Archive.Keys.Current(), p.ledger.Policy.View()
	if p.due.Swap(false) || keys != p.keys || policy != p.policy || p.entry.step != p.step {
		keysChanged = p.keys != nil && keys != p.keys
		if keysChanged {
			p.locks.rereadLocked()
			p.verdict.reopen()
		}
		if policy != p.policy {
			p.separates = separatesHosts(policy)
		}
		p.keys, p.policy, p.step = keys, policy, p.entry.step
		if p.step >= opening && p.ledger.Keys.HasRead() {
			p.decide()
		}
		p.use = p.chooseUse()
	}
	p.want()
	if p.step == running {
		p.locks.advance(p.keys)
	}
	return keysChanged
}

// isUnwanted reports whether the fabric is certain to need no secret.
func (p *protection) isUnwanted() bool {
	return p.keys.Config.Off || !p.separates && p.policy.Confirmed()
}

// decide has the ring changed if that is due.
func (p *protection) decide() {
	ring := p.keys.Ring
	if c := p.change; c != nil && (c.saving || c.from == ring && c.to.Active() != p.isUnwanted()) {
		return
	}
	next, renew := ring, p.renew || p.locks.takeExposed()
	p.change, p.renew = nil, false
	switch {
	case p.isUnwanted():
		if ring.Active() {
			next = ring.Retired()
		}
	case ring.Active():
		next = ring.Admitting(append(p.core.Election.Admission().Proved(), p.core.Self)...)
		if renew {
			next = next.Renewed(p.dismissed...)
		}
	// Standbys are sent nothing before the policy is decided, and must have the secret before the ports.
	case p.separates && (!p.policy.Undecided || len(p.core.managers()) == 0):
		next = ring.Renewed().Admitting(p.founders()...)
	}
	if next != ring || !p.ledger.Keys.HoldsRing(ring) {
		p.change = &ringChange{from: ring, to: next, since: p.core.loop.Now()}
		p.save(p.change)
	}
}

// mayCall reports whether another manager is asked for its state and sent this one's. With
// a key of the operator's, the call itself shows whether it has the right.
func (p *protection) mayCall(port mad.GUID) bool {
	c := p.core
	return !slices.Contains(p.dismissed, port) && (c.Archive.Keys.Current().HasOwnKey() || c.Election.Admission().Admits(port))
}

// founders returns this manager, the others that are there, and the one that it has taken over from.
func (p *protection) founders() []mad.GUID {
	found := []mad.GUID{p.core.Self}
	for _, end := range p.core.managers() {
		found = append(found, end.GUID)
	}
	if last := p.entry.succession.Predecessor; last != 0 && last != ledger.UnknownMaster {
		found = append(found, last)
	}
	return found
}

func (p *protection) save(change *ringChange) {
	c := p.core
	change.saving = true
	c.Tasks.Go(func() {
		err := p.ledger.Keys.SaveRing(p.ctx, change.to)
		post(p.ctx, c, func() {
			if err == nil || change.failure == nil {
				p.verdict.reopen()
			}
			change.saving, change.failure = false, err
			p.due.Store(true)
			if err == nil {
				p.change = nil
				p.announce(change)
				return
			}
			c.loop.After(keeper.Retry, func() {
				if p.change == change && p.ctx.Err() == nil {
					p.save(change)
				}
			})
		})
	})
}

func (p *protection) announce(change *ringChange) {
	from, to := change.from, change.to
	var message string
	switch {
	case !to.Active() && from.Active():
		message = "the fabric is no longer protected, and the ports' keys are being removed"
	case !to.Active():
		return
	case !from.Active():
		message = "the policy separates hosts, so the fabric is protected with a new secret"
	case !from.Knows(to):
		message = "the secret has been replaced"
		if !p.renew {
			p.dismissed = nil
		}
	case !slices.Equal(from.Managers(), to.Managers()):
		message = "another manager has proved that it has the keys"
	default:
		return
	}
	if to.Active() {
		var names []string
		for _, port := range to.Admitting(p.keys.Config.Allowed...).Managers() {
			names = append(names, port.String())
		}
		message += "; managers may run on these ports: " + strings.Join(names, ", ")
	}
	p.core.Audience.Emit(status.Event{Level: slog.LevelInfo, Kind: status.EventProtection, Message: message})
}

func (p *protection) chooseUse() desired.KeyUse {
	config := &p.keys.Config
	switch {
	case config.M != 0 && !p.ledger.Keys.MKeyStored(config.M):
		return desired.KeepKeys
	case config.M != 0, config.Off, !p.keys.PerPort() && p.isUnwanted():
		return desired.GivenKey
	case p.keys.PerPort() && !p.isFounding():
		return desired.DerivedKeys
	}
	return desired.KeepKeys
}

// want gives the ports' keys to the desired state, and tells the election when they have been removed for a successor.
func (p *protection) want() {
	c, wanted := p.core, desired.MKeys{Keys: p.keys, Use: p.use}
	admission := c.Election.Admission()
	if p.keys.PerPort() && admission.ForeignHeir() != 0 {
		p.liftUntil = c.loop.Now().Add(heirPatience)
	}
	lifting := p.keys.PerPort() && (p.lifts > 0 || !c.loop.Reached(p.liftUntil))
	if lifting {
		wanted.Use = desired.GivenKey
	}
	if wanted != c.all.State().MKeys {
		c.all.Want(func(s *desired.State) { s.MKeys = wanted })
		p.verdict.reopen()
	}
	lifted := lifting && (p.lifted || c.all.State().Addresses != nil && c.kinds.Ports.Idle())
	if lifted && !p.lifted {
		c.Audience.Emit(status.Event{Level: slog.LevelWarn, Kind: status.EventProtection, Message: "the ports' keys have been removed, so that a manager without the secret can follow this one"})
	}
	p.lifted = lifted
	admission.SetLifted(lifted || p.isFounding())
}

// isFounding reports whether a first secret is on its way to the Store and the standbys. It is in force before they have it.
func (p *protection) isFounding() bool {
	return p.change != nil && !p.change.from.Active() && p.change.to.Active()
}

// isSettled reports whether nothing is worth waiting for. Only a caller who has asked for a new secret waits for a slow Store.
func (p *protection) isSettled() bool {
	c := p.change
	if c == nil || c.failure != nil {
		return !p.due.Load()
	}
	return !p.renew && (c.from.Knows(c.to) || !c.from.Active()) && p.core.loop.Reached(c.since.Add(storeWait))
}

func (p *protection) report(report *status.Report) {
	config, c := &p.keys.Config, p.change
	warn := func(text string) { report.Warn(nil, fmt.Errorf("%w: %s", status.ErrUnprotected, text)) }
	switch {
	case config.M != 0 && p.use == desired.KeepKeys:
		report.Warn(nil, errors.New("ports without protection get the M_Key once the store has taken it"))
	case !p.separates:
	case config.M != 0 && config.Protection == 0:
		warn("at protection level 0 any host can read the M_Key; raise m_key_protection_level, or set no m_key")
	case config.M != 0:
	case config.Off:
		warn("protection is turned off")
	case p.use != desired.DerivedKeys:
		warn("ports get their M_Keys once the store has taken a secret")
	case !p.lifted:
		if open := p.locks.countOpen(); open > 0 {
			warn(fmt.Sprintf("%d ports have not taken their M_Keys", open))
		}
	}
	if c != nil && c.failure != nil && c.from.Active() && !c.from.Knows(c.to) {
		report.Fail(nil, fmt.Errorf("%w, so the secret is replaced only once it works again", status.ErrStoreUnavailable))
	}
	p.locks.report(report)
}
