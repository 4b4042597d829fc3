package desired

import (
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// MKeys is the protection that end ports should have. With the zero value they keep what they have.
type MKeys struct {
	Keys *keyring.Keys
	Use  KeyUse
}

// KeyUse tells which M_Keys ports are given.
type KeyUse uint8

// The uses.
const (
	KeepKeys    KeyUse = iota // none, because the right ones are not known or not stored
	GivenKey                  // the operator's, which may be 0
	DerivedKeys               // one for each port, from the secret
)

// Shape puts an end port's protection into its settings.
func (m MKeys) Shape(end *topology.Port, s *bringup.Settings) {
	switch m.Use {
	case GivenKey:
		config := &m.Keys.Config
		s.MKey, s.MKeyLease, s.Protection = config.M, uint16(config.Lease.Seconds()), config.Protection
	case DerivedKeys:
		// Level 1 lets tools read with no key, and is the highest at which a fabric with a key for each port can be discovered.
		s.MKey, s.MKeyLease, s.Protection = m.Keys.M(end.GUID), uint16(m.Keys.Lease().Seconds()), 1
	default:
		s.MKey, s.MKeyLease, s.Protection = end.Info.MKey, end.Info.MKeyLeasePeriod, end.Info.MKeyProtectBits
		m.Keep(end, s)
	}
}

// Keep makes settings that hold what an end port has shown fit to be written back. If the port
// hides its key, a Set works only with one that the manager has, and must not clear it.
func (m MKeys) Keep(end *topology.Port, s *bringup.Settings) {
	if m.Keys != nil && ports.HidesKey(end) {
		s.MKey = m.Keys.Candidates(end.GUID)[0]
	}
}
