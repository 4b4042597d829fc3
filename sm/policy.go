package sm

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// digest identifies a partition policy. That of no policy is zero.
type digest [16]byte

// unknownPolicy stands for a policy of which only the effects have been seen.
var unknownPolicy = digest{1}

func (d digest) words() [2]uint64 {
	return [2]uint64{binary.BigEndian.Uint64(d[:]), binary.BigEndian.Uint64(d[8:])}
}

func digestFromWords(words [2]uint64) (d digest) {
	binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(d[:0], words[0]), words[1])
	return d
}

// policyState is a partition policy, and how far it is trusted. It never changes.
type policyState struct {
	policy *partition.Policy
	text   []byte
	digest digest
	// origin is the digest of the configured policy that this one descends from.
	origin digest
	// implicit marks the open policy of a manager that was given none. It is not stored.
	implicit bool
	// confirmed says that no master has had a later policy. Without it the fabric may
	// confirm the policy by holding it already, unless there is a doubt.
	confirmed bool
	doubt     error
	// rival is the digest of another policy that the last master had.
	rival digest
}

// newPolicyState returns a configured policy, or the implicit one for nil.
func newPolicyState(policy *partition.Policy) (*policyState, error) {
	state := &policyState{policy: policy, implicit: policy == nil}
	if state.implicit {
		state.policy = partition.Default()
	}
	text, err := state.policy.MarshalText() // which validates it
	if err != nil {
		return nil, err
	}
	if state.setText(text); !state.implicit {
		state.origin = state.digest
	}
	return state, nil
}

func (s *policyState) setText(text []byte) {
	sum := sha256.Sum256(text)
	s.text, s.digest = text, digest(sum[:])
}

func (s policyState) asConfirmed() *policyState {
	s.confirmed, s.doubt, s.rival = true, nil, digest{}
	return &s
}

// asUnconfirmed takes a nil doubt if the fabric may confirm the policy.
func (s policyState) asUnconfirmed(doubt error) *policyState {
	s.confirmed, s.doubt = false, doubt
	return &s
}

// claim is the digest that a successor's policy must have.
func (s *policyState) claim() digest { return cmp.Or(s.rival, s.digest) }

// succession is what a new master knows of the one before it.
type succession struct {
	self mad.GUID
	// predecessor is self after a restart, and 0 if no port is in use and no master is known.
	predecessor mad.GUID
	// said is nil unless this manager stood by and asked the predecessor.
	said *identity
	// vouched is set if it has lately said that the Store lacks nothing.
	vouched bool
}

// unknownMaster stands for a predecessor whose port is gone.
const unknownMaster = ^mad.GUID(0)

var (
	errStoreUnread   = errors.New("the store has not been read")
	errAnotherPolicy = errors.New("the last master had another policy")
)

// choosePolicy picks the policy with which a term starts.
func choosePolicy(configured *policyState, stored *records, s succession) *policyState {
	takeover := s.predecessor != 0 && s.predecessor != s.self
	latest := stored.shared || stored.master == s.predecessor || s.predecessor == 0
	chosen := configured
	if old := stored.policy; old != nil && (configured.implicit || old.origin == configured.origin || takeover && latest) {
		outdated := s.said != nil && s.said.ahead && s.said.policy != old.digest
		if chosen = old; latest && old.confirmed && !outdated {
			return old.asConfirmed()
		}
	} else if s.predecessor == 0 || !takeover && !configured.implicit {
		return configured.asConfirmed()
	}
	chosen = chosen.asUnconfirmed(chosen.doubt)
	if s.said != nil && s.said.ours && s.said.policy != chosen.digest {
		chosen.doubt, chosen.rival = errAnotherPolicy, s.said.policy
	}
	return chosen
}

// candidate returns the policy that a takeover would start from, going by the Store as it was last read.
func (m *Manager) candidate() *policyState {
	stored := m.stored.Load()
	return choosePolicy(m.config.Load().policy, stored, succession{self: m.port.GUID, predecessor: unknownMaster})
}

// showCandidate keeps the Snapshot of a manager that is not master up to date.
func (m *Manager) showCandidate() {
	if candidate := m.candidate(); candidate.policy != m.Snapshot().partitions {
		m.publish(func(s *Snapshot) {
			if s.role != mad.SMMaster {
				s.partitions = candidate.policy
			}
		})
	}
}

// replacePolicy has next stored and applied, unless old is no longer the policy.
func (t *term) replacePolicy(old, next *policyState, store bool) (replaced bool) {
	t.keeper.put(func() map[string][]byte {
		if replaced = t.ctx.Err() == nil && t.policy.CompareAndSwap(old, next); !replaced {
			return nil
		}
		t.publish(func(s *Snapshot) { s.partitions = next.policy })
		if !store {
			return nil
		}
		return map[string][]byte{keyPolicy: encodePolicy(next)}
	})
	return replaced
}

// confirm records that the fabric holds the policy, and returns the policy to go on with.
func (t *term) confirm(policy *policyState) *policyState {
	confirmed := policy.asConfirmed()
	if t.dry == nil && !t.replacePolicy(policy, confirmed, true) {
		return policy // whoever replaced it has ordered another pass
	}
	return confirmed
}

// refute records that a port contradicts the policy. That stands when the port has gone, or been restarted.
func (t *term) refute(policy *policyState, evidence error) {
	refuted := policy.asUnconfirmed(evidence)
	refuted.rival = unknownPolicy
	if t.dry == nil {
		t.replacePolicy(policy, refuted, true)
	}
}

// doubtPolicy withdraws the trust in the policy, because another master has been at work.
func (t *term) doubtPolicy() {
	t.disturbed.Store(true)
	var doubt error
	if t.stored.Load().shared {
		doubt = errStoreUnread
	}
	t.unconfirmPolicy(doubt)
	t.keeper.reopen()
}

func (t *term) unconfirmPolicy(doubt error) {
	for old := t.policy.Load(); t.ctx.Err() == nil; old = t.policy.Load() {
		if !old.confirmed || t.replacePolicy(old, old.asUnconfirmed(doubt), doubt == nil) {
			break
		}
	}
}

func (s *policyState) unconfirmedError(doubt error) error {
	advice := "reload the policy to apply it"
	if s.implicit {
		advice = "give this manager the policy, or tell it to drop the stored one and open the subnet"
	}
	return fmt.Errorf("%w, so ports keep their P_Keys and get no more: %w; %s", ErrPolicyUnconfirmed, doubt, advice)
}
