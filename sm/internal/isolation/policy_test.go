package isolation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

func TestChoosePolicy(t *testing.T) {
	const self, other, third mad.GUID = 1, 2, 3
	policyWith := func(key mad.PKey) *Policy {
		state, err := New(&partition.Policy{Partitions: []partition.Partition{{Key: key}}})
		require.NoError(t, err)
		return state
	}
	none, err := New(nil)
	require.NoError(t, err)
	file, newFile, edited := policyWith(0x10), policyWith(0x20), policyWith(0x30).AsConfirmed()
	edited.Origin = file.Origin
	disputed := edited.AsUnconfirmed(ErrAnotherPolicy)
	disputed.Rival = newFile.Digest
	says := func(policy *Policy, ahead bool) *Claim {
		return &Claim{Ours: true, Policy: policy.Digest, Ahead: ahead}
	}
	const confirmed, upToTheFabric, held = "confirmed", "up to the fabric", "held"

	for name, c := range map[string]struct {
		configured  *Policy
		stored      Stored
		predecessor mad.GUID
		said        *Claim
		want        *Policy
		trust       string
	}{
		"a new subnet":                        {file, Stored{}, 0, nil, file, confirmed},
		"a new subnet, and no policy":         {none, Stored{}, 0, nil, none, confirmed},
		"a power cut keeps edits":             {file, Stored{Master: self, Policy: edited}, 0, nil, edited, confirmed},
		"a restart keeps edits":               {file, Stored{Master: self, Policy: edited}, self, nil, edited, confirmed},
		"a restart without the file":          {none, Stored{Master: self, Policy: edited}, self, nil, edited, confirmed},
		"a restart with a new file":           {newFile, Stored{Master: self, Policy: edited}, self, nil, newFile, confirmed},
		"a restart without file or store":     {none, Stored{}, self, nil, none, upToTheFabric},
		"a restart does not end a hold":       {file, Stored{Master: self, Policy: disputed}, self, nil, edited, held},
		"a shared store":                      {file, Stored{Master: other, Policy: edited, Shared: true}, other, nil, edited, confirmed},
		"a shared store outranks the file":    {newFile, Stored{Master: third, Policy: edited, Shared: true}, other, nil, edited, confirmed},
		"a shared store outranks an old word": {file, Stored{Master: other, Policy: edited, Shared: true}, other, says(file, false), edited, confirmed},
		"a shared store that is behind":       {file, Stored{Master: other, Policy: edited, Shared: true}, other, says(newFile, true), edited, held},
		"a predecessor that was fenced off":   {file, Stored{Master: third, Policy: edited, Shared: true}, other, &Claim{Ours: true, Behind: true}, edited, confirmed},
		"a store that the predecessor wrote":  {file, Stored{Master: other, Policy: edited}, other, nil, edited, confirmed},
		"separate stores, the same policy":    {file, Stored{}, other, says(file, false), file, upToTheFabric},
		"separate stores, another policy":     {file, Stored{}, other, says(edited, false), file, held},
		"separate stores, and no policy":      {none, Stored{}, other, says(file, false), none, held},
		"a former master's edits may be old":  {file, Stored{Master: self, Policy: edited}, other, nil, edited, upToTheFabric},
		"after OpenSM":                        {file, Stored{}, other, &Claim{}, file, upToTheFabric},
		"after a master whose port is gone":   {none, Stored{}, UnknownMaster, nil, none, upToTheFabric},
	} {
		t.Run(name, func(t *testing.T) {
			got := Choose(c.configured, c.stored, Succession{Self: self, Predecessor: c.predecessor, Claim: c.said})
			trust := upToTheFabric
			if got.Confirmed {
				trust = confirmed
			} else if got.Doubt != nil {
				trust = held
			}
			assert.Same(t, c.want.Partitions, got.Partitions)
			assert.Equal(t, c.trust, trust)
		})
	}
}
