// Package isolation decides which partition policy holds, and which P_Keys may move. It does no I/O.
package isolation

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/status"
)

// Digest identifies a partition policy. That of no policy is zero.
type Digest [16]byte

// unknownPolicy stands for a policy of which only the effects have been seen.
var unknownPolicy = Digest{1}

// Words returns the digest as two numbers.
func (d Digest) Words() [2]uint64 {
	return [2]uint64{binary.BigEndian.Uint64(d[:]), binary.BigEndian.Uint64(d[8:])}
}

// DigestFromWords is the reverse of [Digest.Words].
func DigestFromWords(words [2]uint64) (d Digest) {
	binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(d[:0], words[0]), words[1])
	return d
}

// The doubts that the fabric cannot settle.
var (
	ErrStoreUnread   = errors.New("the store has not been read")
	ErrAnotherPolicy = errors.New("the last master had another policy")
)

// Policy is a partition policy, and how far it is trusted. It never changes.
type Policy struct {
	Partitions *partition.Policy
	Text       []byte
	Digest     Digest
	// Origin is the digest of the configured policy that this one descends from.
	Origin Digest
	// Implicit marks the open policy of a manager that was given none. It is not stored.
	Implicit bool
	// Confirmed says that no master has had a later policy. Without it the fabric may
	// confirm the policy by holding it already, unless there is a Doubt.
	Confirmed bool
	Doubt     error
	// Rival is the digest of another policy that the last master had.
	Rival Digest
}

// New returns a configured policy, or the implicit one for nil.
func New(partitions *partition.Policy) (*Policy, error) {
	policy := &Policy{Partitions: partitions, Implicit: partitions == nil}
	if policy.Implicit {
		policy.Partitions = partition.Default()
	}
	text, err := policy.Partitions.MarshalText() // which validates it
	if err != nil {
		return nil, err
	}
	policy.SetText(text)
	if !policy.Implicit {
		policy.Origin = policy.Digest
	}
	return policy, nil
}

// SetText is for a policy that is being made.
func (p *Policy) SetText(text []byte) {
	sum := sha256.Sum256(text)
	p.Text, p.Digest = text, Digest(sum[:])
}

// AsConfirmed returns a copy that is trusted.
func (p Policy) AsConfirmed() *Policy {
	p.Confirmed, p.Doubt, p.Rival = true, nil, Digest{}
	return &p
}

// AsUnconfirmed returns a copy that is not trusted. It takes a nil doubt if the fabric may confirm the policy.
func (p Policy) AsUnconfirmed(doubt error) *Policy {
	p.Confirmed, p.Doubt = false, doubt
	return &p
}

// AsRefuted returns a copy that a port has contradicted. That stands when the port has gone, or been restarted.
func (p Policy) AsRefuted(evidence error) *Policy {
	p.Confirmed, p.Doubt, p.Rival = false, evidence, unknownPolicy
	return &p
}

// Expected is the digest that a successor's policy must have.
func (p *Policy) Expected() Digest { return cmp.Or(p.Rival, p.Digest) }

// Separates reports whether the policy is anything else than one partition that is open to all.
func (p *Policy) Separates() bool {
	all := p.Partitions.Partitions
	if len(all) != 1 || all[0].Key.Base() != mad.DefaultPKey {
		return true
	}
	everyone := slices.ContainsFunc(all[0].Members, func(m partition.Member) bool { return m.Ports == partition.All })
	return !everyone || slices.ContainsFunc(all[0].Members, func(m partition.Member) bool { return m.Membership == partition.Limited })
}

// HoldError explains why ports keep their keys under a policy that is not confirmed.
func (p *Policy) HoldError(doubt error) error {
	advice := "reload the policy to apply it"
	if p.Implicit {
		advice = "give this manager the policy, or tell it to drop the stored one and open the subnet"
	}
	return fmt.Errorf("%w, so ports keep their P_Keys and get no more: %w; %s", status.ErrPolicyUnconfirmed, doubt, advice)
}

// Claim is what a master has said of itself to a standby.
type Claim struct {
	Master mad.GUID
	// Ours is set if it is a manager of this make. Only then does the rest mean anything.
	Ours   bool
	Policy Digest
	// Ahead says that the operator has given it a policy that the Store lacks, and Behind that
	// the Store may lack something else that was acknowledged.
	Ahead, Behind bool
	At            time.Time
}

// UnknownMaster stands for a predecessor whose port is gone.
const UnknownMaster = ^mad.GUID(0)

// Succession is what a new master knows of the one before it.
type Succession struct {
	Self mad.GUID
	// Predecessor is Self after a restart, and 0 if no port is in use and no master is known.
	Predecessor    mad.GUID
	PredecessorLID mad.LID
	// Claim is nil unless this manager stood by and asked the predecessor.
	Claim *Claim
	// StoreIsCurrent is set if the predecessor has lately said that the Store lacks nothing.
	StoreIsCurrent bool
}

// Stored is what a Store says about the policy.
type Stored struct {
	// Policy is nil if it holds none.
	Policy *Policy
	// Master is the one that wrote last.
	Master mad.GUID
	Shared bool
}

// Choose picks the policy with which a term starts.
func Choose(configured *Policy, stored Stored, s Succession) *Policy {
	takeover := s.Predecessor != 0 && s.Predecessor != s.Self
	latest := stored.Shared || stored.Master == s.Predecessor || s.Predecessor == 0
	chosen, old := configured, stored.Policy
	switch {
	case old != nil && (configured.Implicit || old.Origin == configured.Origin || takeover && latest):
		outdated := s.Claim != nil && s.Claim.Ahead && s.Claim.Policy != old.Digest
		if latest && old.Confirmed && !outdated {
			return old.AsConfirmed()
		}
		chosen = old
	case s.Predecessor == 0 || !takeover && !configured.Implicit:
		return configured.AsConfirmed()
	}
	chosen = chosen.AsUnconfirmed(chosen.Doubt)
	if s.Claim != nil && s.Claim.Ours && s.Claim.Policy != chosen.Digest {
		chosen.Doubt, chosen.Rival = ErrAnotherPolicy, s.Claim.Policy
	}
	return chosen
}
