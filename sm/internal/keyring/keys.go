package keyring

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

// DefaultLease is how long a port with a derived M_Key waits for a manager to answer a violation.
const DefaultLease = time.Minute

// Config is what the operator has set, with OpenSM's defaults filled in.
type Config struct {
	SM, SA, M  mad.Key
	Protection uint8
	Lease      time.Duration
	// OldM lists other M_Keys that ports may have.
	OldM []mad.Key
	// Allowed lists ports that may run a manager.
	Allowed []mad.GUID
	// Off asks for no secret to be used.
	Off bool
}

// Keys is the management keys at one moment. It never changes.
type Keys struct {
	Config Config
	Ring   *Ring

	// stored lists the operator's M_Keys that the Store holds, the latest first, and given is Config.M and then all others.
	stored, given []mad.Key
	ciphers       []cipher.Block // one for each secret
}

// New returns the keys that follow from a configuration, a ring, and the operator's M_Keys as they are stored.
func New(config Config, ring *Ring, stored []mad.Key) *Keys {
	k := &Keys{Config: config, Ring: ring, stored: stored, given: []mad.Key{config.M}}
	for _, key := range slices.Concat(stored, config.OldM) {
		if key != 0 && !slices.Contains(k.given, key) {
			k.given = append(k.given, key)
		}
	}
	for _, s := range ring.secrets {
		block, _ := aes.NewCipher(s[:]) // the size is right
		k.ciphers = append(k.ciphers, block)
	}
	return k
}

// IsWellKnown reports whether an SM_Key or an SA_Key is one that anybody can send.
func IsWellKnown(key mad.Key) bool { return key <= election.DefaultKey }

// purpose keeps the keys of one secret apart.
type purpose byte

const (
	forPort purpose = 'M'
	forSM   purpose = 'S'
	forSA   purpose = 'A'
	forLink purpose = 'L'
)

// derive encrypts one block that holds the purpose and the GUID, so that no key tells anything about another.
// Ports keep their keys across upgrades, so this must never change.
func derive(secret cipher.Block, use purpose, port mad.GUID) mad.Key {
	block := [aes.BlockSize]byte{byte(use)}
	binary.BigEndian.PutUint64(block[8:], uint64(port))
	secret.Encrypt(block[:], block[:])
	return max(mad.Key(binary.BigEndian.Uint64(block[:])), election.DefaultKey+1)
}

func (k *Keys) orDerived(set mad.Key, use purpose) mad.Key {
	if !k.Ring.active || !IsWellKnown(set) {
		return set
	}
	return derive(k.ciphers[0], use, 0)
}

// PerPort reports whether each port has an M_Key of its own.
func (k *Keys) PerPort() bool { return k.Ring.active && k.Config.M == 0 }

// M returns the M_Key that an end port should have.
func (k *Keys) M(port mad.GUID) mad.Key {
	if !k.PerPort() {
		return k.Config.M
	}
	return derive(k.ciphers[0], forPort, port)
}

// IsEmpty reports whether no port can have an M_Key from this manager.
func (k *Keys) IsEmpty() bool { return len(k.ciphers) == 0 && len(k.given) == 1 && k.Config.M == 0 }

// Given returns the operator's M_Key, which may be 0, and then the earlier ones. Do not modify it.
func (k *Keys) Given() []mad.Key { return k.given }

// Candidates returns the M_Keys that an end port may have, the wanted one first. For the
// GUID 0, which stands for a port that is not known yet, it returns no derived key. Do not modify it.
func (k *Keys) Candidates(port mad.GUID) []mad.Key {
	if port == 0 || len(k.ciphers) == 0 {
		return k.given
	}
	keys := make([]mad.Key, 0, len(k.ciphers)+len(k.given))
	for _, secret := range k.ciphers {
		keys = append(keys, derive(secret, forPort, port))
	}
	if k.PerPort() {
		return append(keys, k.given[1:]...)
	}
	return slices.Insert(keys, 0, k.given...)
}

// SM returns the SM_Key.
func (k *Keys) SM() mad.Key { return k.orDerived(k.Config.SM, forSM) }

// SMFor returns the SM_Key to show to a request that has brought one of the derived M_Keys of the manager's
// own port. It is that of the same secret, so that a secret which has been replaced tells nothing about a later one.
func (k *Keys) SMFor(own mad.GUID, brought mad.Key) (mad.Key, bool) {
	for i, secret := range k.ciphers {
		switch {
		case derive(secret, forPort, own) != brought:
		case IsWellKnown(k.Config.SM):
			return derive(secret, forSM, 0), true
		case i == 0:
			return k.Config.SM, true
		}
	}
	return 0, false
}

// SA returns the SA_Key. With 0 the operator has said that no request is trusted.
func (k *Keys) SA() mad.Key {
	if k.Config.SA == 0 {
		return 0
	}
	return k.orDerived(k.Config.SA, forSA)
}

// HasOwnKey reports whether the operator has set a key by which managers know each other without the secret.
func (k *Keys) HasOwnKey() bool { return !IsWellKnown(k.Config.SM) || k.Config.M != 0 }

// Link returns the key that seals calls to other managers.
func (k *Keys) Link() mad.Key {
	if k.Ring.active && IsWellKnown(k.Config.SM) && k.Config.M != 0 {
		return k.Config.M
	}
	return k.orDerived(k.Config.SM, forLink)
}

// LinkKeys returns the keys that a call from another manager may be sealed with. The configured SM_Key is among them even if it is well known.
func (k *Keys) LinkKeys() []mad.Key {
	keys := []mad.Key{k.Link(), k.Config.SM}
	if IsWellKnown(k.Config.SM) && k.Config.M != 0 {
		// The master may have been given a new M_Key, which this manager has only from the Store.
		keys = append(append(keys, k.Config.M), k.stored[:min(len(k.stored), 1)]...)
	}
	return slices.Compact(keys)
}

// Admits reports whether a port may run a manager that has proved no key.
func (k *Keys) Admits(port mad.GUID) bool {
	return !k.Ring.active || slices.Contains(k.Ring.managers, port) || slices.Contains(k.Config.Allowed, port)
}

// Lease returns the M_Key lease that ports are given. With 0 a key never runs out.
func (k *Keys) Lease() time.Duration {
	if k.PerPort() && k.Config.Lease < time.Second {
		return DefaultLease
	}
	return k.Config.Lease
}
