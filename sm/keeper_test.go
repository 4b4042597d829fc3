package sm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// An export takes the keeper's lock and then the server's, and a registration asks for the identity under the server's.
func TestIdentityNeedsNoLockOfTheKeeper(t *testing.T) {
	design, err := topology.Load("ft2-16")
	require.NoError(t, err)
	m, err := New(testfabric.New(design, testfabric.Options{}).Connect(t, design.Local), Config{})
	require.NoError(t, err)
	term := newTerm(t.Context(), m, 0)
	var record mad.ServiceRecord
	term.keeper.put(func() map[string][]byte {
		record = term.identityRecord()
		return nil
	})
	assert.Equal(t, mad.NewServiceName(identityName), record.Name)
}
