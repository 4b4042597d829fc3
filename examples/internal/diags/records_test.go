package diags_test

import (
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/mad"
)

func TestFilterSetsComponentsByName(t *testing.T) {
	var path mad.PathRecord
	filter := diags.Filter{Record: &path}
	require.NoError(t, filter.Set(big.NewInt(0x84), "MTUSelector", "MTU"))
	require.NoError(t, filter.Set(big.NewInt(0), "SL"))
	require.NoError(t, filter.Set(big.NewInt(0x1234), "ServiceID"))
	require.NoError(t, filter.Set(big.NewInt(1), "MLID"))
	assert.EqualError(t, filter.Set(big.NewInt(256), "TClass"), "256 does not fit in the 8 bits of TClass")
	assert.Equal(t, mad.PathRecord{ServiceID: 0x1234, MTUSelector: mad.Exactly, MTU: mad.MTU2048}, path)
	assert.Equal(t, mad.PathMaskServiceID|mad.PathMaskSL|mad.PathMaskMTUSelector|mad.PathMaskMTU, filter.Mask)
}

func TestRecordsPrintNoEscapeAndNoKey(t *testing.T) {
	const hostile = "a\x1b[2Jb"
	for view, record := range map[string]mad.Attribute{
		"NodeRecord":     &mad.NodeRecord{Description: mad.NewNodeDescription(hostile)},
		"ServiceRecord":  &mad.ServiceRecord{Name: mad.NewServiceName(hostile), Key: mad.ServiceKey{0xde, 0xad}},
		"PortInfoRecord": &mad.PortInfoRecord{Info: mad.PortInfo{MKey: 0xdead}},
	} {
		var text strings.Builder
		require.NoError(t, new(diags.RecordStyle).Write(&text, view, []mad.Attribute{record}))
		assert.Contains(t, text.String(), view+" dump:")
		assert.NotRegexp(t, "\x1b|dead", text.String())
	}
}
