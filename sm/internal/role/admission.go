package role

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// secretLag is how long a master may lack the secret that its standby has, as it does for a moment when that is replaced.
const secretLag = 2 * time.Second

// Admission decides who may be a manager of a protected fabric, and what each is told. Its methods do not wait.
//
// The election knows only the configured SM_Key. Where that is the well-known one, it is also what a request without the
// secret is shown, so that any other manager sees a master and stands by. The derived SM_Key is shown only to a request
// that brings the derived M_Key of the answering port, and so one poll proves the secret in both directions.
type Admission struct {
	self    mad.GUID
	keys    func() *keyring.Keys
	changed func()

	mu        sync.Mutex
	standings map[mad.GUID]*standing
	ports     portKeys
	// lifted is set while the ports have had their keys removed for the sake of a successor.
	lifted bool
	// unheeded is set once a handover of this term has gone unanswered.
	unheeded bool
	// These are copied from the election.
	peers        []election.Peer
	master, heir mad.GUID
}

// standing is what another manager has shown.
type standing struct {
	// provedWith is the link key of the time when it last proved a key.
	provedWith mad.Key
	// hasSecret is set if its latest answer proved that, and lacksSince is the time of the first that did not.
	hasSecret  bool
	lacksSince time.Time
	// foreign is set if it cannot be given the secret, and ours from a call that has worked until the election has been told.
	foreign, ours bool
	reported      bool
}

// portKeys is how the local port and the one that [ports.Gate] names were last seen.
type portKeys struct {
	local, gate bringup.Settings
	// readWith is the keys that were tried on them.
	readWith *keyring.Keys
}

func newAdmission(self mad.GUID, keys func() *keyring.Keys, changed func()) *Admission {
	return &Admission{self: self, keys: keys, changed: changed, standings: map[mad.GUID]*standing{}}
}

// NotePorts takes the protection of the local port and its neighbour. readWith is nil if not all keys have been tried on them.
func (a *Admission) NotePorts(local *topology.Port, readWith *keyring.Keys) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ports = portKeys{local: bringup.SettingsOf(&local.Info), gate: bringup.SettingsOf(&ports.Gate(local).Info), readWith: readWith}
}

func isOpen(port *bringup.Settings) bool { return port.MKey == 0 && port.Protection == 0 }

func (p *portKeys) locksOut(keys *keyring.Keys) bool {
	return p.readWith == keys && p.gate.MKey == 0 && p.gate.Protection == 1 && (keys.Config.M != 0 || keys.Config.Protection != 1)
}

// IsLockedOut reports whether the fabric has M_Keys that this manager lacks.
func (a *Admission) IsLockedOut() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ports.locksOut(a.keys())
}

func (a *Admission) isProtected() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ports.local.Protection > 0
}

// needsProof reports whether a call with the well-known key may be a tenant's.
func (a *Admission) needsProof() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	keys := a.keys()
	guarded := keys.Ring.Active() || keys.Config.M == 0 && a.ports.locksOut(keys)
	return guarded && (!isOpen(&a.ports.local) || !isOpen(&a.ports.gate))
}

func (a *Admission) standingOf(port mad.GUID) *standing {
	if a.standings[port] == nil {
		a.standings[port] = new(standing)
	}
	return a.standings[port]
}

func (a *Admission) hasProved(port mad.GUID, keys *keyring.Keys) bool {
	s := a.standings[port]
	return s != nil && s.provedWith == keys.Link() && !keyring.IsWellKnown(s.provedWith)
}

// IsMember reports whether a port has the right to run a manager.
func (a *Admission) IsMember(port mad.GUID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.keys().Admits(port) || a.hasProved(port, a.keys())
}

// Admits reports whether the manager on a port takes part in the election. A manager that is locked out is no judge of that.
func (a *Admission) Admits(port mad.GUID) bool { return a.IsMember(port) || a.IsLockedOut() }

// HasProved reports whether the manager on a port has proved the present keys.
func (a *Admission) HasProved(port mad.GUID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.hasProved(port, a.keys())
}

// Proved returns the ports whose managers have proved the present keys.
func (a *Admission) Proved() (found []mad.GUID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for port := range a.standings {
		if a.hasProved(port, a.keys()) {
			found = append(found, port)
		}
	}
	return found
}

func (a *Admission) prove(port mad.GUID, keys *keyring.Keys) {
	if s := a.standingOf(port); s.provedWith != keys.Link() {
		s.provedWith, s.reported = keys.Link(), false
		a.changed()
	}
}

// enrolled notes that a manager has taken the secret, which spares a handover the wait for the next poll.
func (a *Admission) enrolled(port mad.GUID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.standingOf(port).hasSecret = true
}

// Called takes the outcome of a master's call to another manager.
func (a *Admission) Called(port mad.GUID, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.standingOf(port)
	s.ours = err == nil
	switch {
	case errors.Is(err, link.ErrForeign):
		s.foreign = true
	case err == nil:
		s.foreign = false
		if keys := a.keys(); keys.HasOwnKey() && !keyring.IsWellKnown(keys.Link()) {
			a.prove(port, keys)
		}
	}
}

// hear takes a manager's answer to a poll that was made with keys, and reports whether the election is to see it.
// It then gives the answer the SM_Key that the election knows, if the manager's key is as good.
func (a *Admission) hear(keys *keyring.Keys, info *mad.SMInfo, lid mad.LID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.standingOf(info.GUID)
	shows := info.Key == keys.SM() && !keyring.IsWellKnown(info.Key)
	if keys.SM() == a.keys().SM() { // or else the poll is older than the secret
		s.hasSecret = shows
	}
	// With one M_Key for all, whoever has become the master of a switch has it.
	hasWritten := keys.Config.M != 0 && info.State == mad.SMMaster && lid.IsUnicast() && lid == a.ports.gate.SMLID
	switch {
	case shows:
		s.lacksSince, info.Key = time.Time{}, keys.Config.SM
		a.prove(info.GUID, keys)
		return true
	case s.lacksSince.IsZero():
		s.lacksSince = time.Now()
	}
	if a.ports.locksOut(keys) {
		return true
	}
	if keys.PerPort() && info.Key == 0 {
		info.Key = keys.Config.SM
	}
	return keys.Admits(info.GUID) || a.hasProved(info.GUID, keys) || hasWritten
}

// isNews returns true once for each manager that is ignored.
func (a *Admission) isNews(port mad.GUID) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.standingOf(port)
	news := !s.reported
	s.reported = true
	return news
}

// rights is what a request for SMInfo may do, and the SM_Key that it is shown.
type rights struct {
	mayRead, mayCommand bool
	shown               mad.Key
}

func (a *Admission) rightsOf(brought mad.Key, asker func() mad.GUID) rights {
	keys := a.keys()
	a.mu.Lock()
	local, locked := a.ports.local, a.ports.locksOut(keys)
	a.mu.Unlock()
	config := &keys.Config
	r := rights{mayRead: true, mayCommand: true, shown: config.SM}
	hide := func() {
		if config.M != 0 || !keyring.IsWellKnown(config.SM) {
			r.shown = 0
		}
	}
	switch {
	case config.M != 0:
		// An earlier key lets a standby that has yet to be given the new one see that the master lives.
		// Peers send the key that the port has, which is none until a master has given it one.
		r.mayCommand = isOpen(&local) || slices.Contains(keys.Given(), brought)
		r.mayRead = r.mayCommand || config.Protection < 2
		if !r.mayCommand && config.Protection > 0 {
			hide()
		}
	case keys.PerPort():
		derived, knows := keys.SMFor(a.self, brought)
		member := !knows && a.IsMember(asker())
		r.mayCommand = brought == keys.M(a.self) || brought != 0 && brought == local.MKey || member && isOpen(&local)
		if knows {
			r.shown = derived
		} else if !member {
			hide()
		}
	case locked:
		r.mayCommand = false
		hide()
	}
	return r
}

func (a *Admission) isBarred(port mad.GUID, keys *keyring.Keys) bool {
	// A standby with the keys takes no command from a master without them, and each try would start the ports' leases anew.
	if a.ports.locksOut(keys) {
		return a.unheeded
	}
	s := a.standings[port]
	return keys.PerPort() && (s == nil || !s.hasSecret || s.foreign) && !a.lifted
}

func (a *Admission) setUnheeded(unheeded bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unheeded = unheeded
}

// advise keeps the election from giving the subnet to a manager that could not write to it. It also tells a master which
// managers are of its make, since those can be handed the subnet before a poll has shown that they are ready.
func (a *Admission) advise(machine *election.Machine, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, peer := range machine.Peers() {
		if barred := a.isBarred(peer.GUID, a.keys()); barred != peer.Barred {
			machine.Bar(now, peer.GUID, barred)
		}
		if s := a.standings[peer.GUID]; s != nil && s.ours {
			s.ours = false
			machine.Recognize(now, peer.GUID, true)
		}
	}
}

// follow copies what the election has decided.
func (a *Admission) follow(machine *election.Machine) {
	a.mu.Lock()
	defer a.mu.Unlock()
	heir := machine.Heir()
	if s := a.standings[heir]; s == nil || !s.foreign {
		heir = 0
	}
	if heir != a.heir {
		a.changed()
	}
	a.peers, a.master, a.heir = machine.Peers(), machine.Master(), heir
}

func (a *Admission) following() mad.GUID {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.master
}

// FollowsKeyless reports whether the master is another that lacks the secret. It gets
// in when the ports' leases run out, which they never do while a standby reads with their keys.
func (a *Admission) FollowsKeyless() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.standings[a.master]
	return s != nil && !s.lacksSince.IsZero() && a.keys().PerPort() && time.Since(s.lacksSince) >= secretLag
}

// ForeignHeir returns the standby of another make that is due to be handed the subnet, or 0.
func (a *Admission) ForeignHeir() mad.GUID {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.heir
}

// Successors returns the standbys that could take over as the ports are, those of another make, which
// need the keys removed, and those that have yet to get the secret or to show it.
func (a *Admission) Successors() (able, foreign, pending []mad.GUID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, peer := range a.peers {
		switch s := a.standings[peer.GUID]; {
		case !peer.Answering || peer.KeyMismatch || peer.State == mad.SMNotActive || s == nil:
		case s.foreign:
			foreign = append(foreign, peer.GUID)
		case s.hasSecret:
			able = append(able, peer.GUID)
		default:
			pending = append(pending, peer.GUID)
		}
	}
	return able, foreign, pending
}

// SetLifted tells whether the ports have had their keys removed, or have yet to get them, so that any standby can take over.
func (a *Admission) SetLifted(lifted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lifted = lifted
}

// IsLifted returns what [Admission.SetLifted] was last told.
func (a *Admission) IsLifted() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.lifted
}
