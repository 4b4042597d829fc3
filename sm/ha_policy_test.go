package sm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// Freeze stops the election's clock, as SIGSTOP does, until thaw is called.
func (m *Manager) Freeze() (thaw func()) {
	m.elector.mu.Lock()
	return m.elector.mu.Unlock
}

func TestChoosePolicy(t *testing.T) {
	const self, other, third mad.GUID = 1, 2, 3
	policyWith := func(key mad.PKey) *policyState {
		state, err := newPolicyState(&partition.Policy{Partitions: []partition.Partition{{Key: key}}})
		require.NoError(t, err)
		return state
	}
	none, err := newPolicyState(nil)
	require.NoError(t, err)
	file, newFile, edited := policyWith(0x10), policyWith(0x20), policyWith(0x30).asConfirmed()
	edited.origin = file.origin
	disputed := edited.asUnconfirmed(errAnotherPolicy)
	disputed.rival = newFile.digest
	says := func(policy *policyState, ahead bool) *identity {
		return &identity{ours: true, policy: policy.digest, ahead: ahead}
	}
	const confirmed, upToTheFabric, held = "confirmed", "up to the fabric", "held"

	for name, c := range map[string]struct {
		configured  *policyState
		stored      records
		predecessor mad.GUID
		said        *identity
		want        *policyState
		trust       string
	}{
		"a new subnet":                        {file, records{}, 0, nil, file, confirmed},
		"a new subnet, and no policy":         {none, records{}, 0, nil, none, confirmed},
		"a power cut keeps edits":             {file, records{master: self, policy: edited}, 0, nil, edited, confirmed},
		"a restart keeps edits":               {file, records{master: self, policy: edited}, self, nil, edited, confirmed},
		"a restart without the file":          {none, records{master: self, policy: edited}, self, nil, edited, confirmed},
		"a restart with a new file":           {newFile, records{master: self, policy: edited}, self, nil, newFile, confirmed},
		"a restart without file or store":     {none, records{}, self, nil, none, upToTheFabric},
		"a restart does not end a hold":       {file, records{master: self, policy: disputed}, self, nil, edited, held},
		"a shared store":                      {file, records{master: other, policy: edited, shared: true}, other, nil, edited, confirmed},
		"a shared store outranks the file":    {newFile, records{master: third, policy: edited, shared: true}, other, nil, edited, confirmed},
		"a shared store outranks an old word": {file, records{master: other, policy: edited, shared: true}, other, says(file, false), edited, confirmed},
		"a shared store that is behind":       {file, records{master: other, policy: edited, shared: true}, other, says(newFile, true), edited, held},
		"a predecessor that was fenced off":   {file, records{master: third, policy: edited, shared: true}, other, &identity{ours: true, behind: true}, edited, confirmed},
		"a store that the predecessor wrote":  {file, records{master: other, policy: edited}, other, nil, edited, confirmed},
		"separate stores, the same policy":    {file, records{}, other, says(file, false), file, upToTheFabric},
		"separate stores, another policy":     {file, records{}, other, says(edited, false), file, held},
		"separate stores, and no policy":      {none, records{}, other, says(file, false), none, held},
		"a former master's edits may be old":  {file, records{master: self, policy: edited}, other, nil, edited, upToTheFabric},
		"after OpenSM":                        {file, records{}, other, &identity{}, file, upToTheFabric},
		"after a master whose port is gone":   {none, records{}, unknownMaster, nil, none, upToTheFabric},
	} {
		t.Run(name, func(t *testing.T) {
			got := choosePolicy(c.configured, &c.stored, succession{self: self, predecessor: c.predecessor, said: c.said})
			trust := upToTheFabric
			if got.confirmed {
				trust = confirmed
			} else if got.doubt != nil {
				trust = held
			}
			assert.Same(t, c.want.policy, got.policy)
			assert.Equal(t, c.trust, trust)
		})
	}
}
