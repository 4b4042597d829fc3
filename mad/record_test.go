package mad_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

func TestEachComponentSelectsItsOwnBits(t *testing.T) {
	records := 0
	for name, blank := range mad.Layouts {
		record, ok := blank().(mad.Record)
		if !ok {
			continue
		}
		records++
		zero, components, end := record.Append(nil), record.Components(), 0
		for i, c := range components {
			require.Equal(t, end, c.Offset, "%s: component %d", name, i)
			end += c.Bits
			own := mad.ComponentMask(1) << i
			stencil, others := own.Stencil(components), (^own).Stencil(components)
			for _, bit := range []int{c.Offset, end - 1} {
				flipped := record.Append(nil)
				flipped[bit/8] ^= 0x80 >> (bit % 8)
				assert.Equal(t, c.Name == "", stencil.Matches(zero, flipped), "%s.%s", name, c.Name)
				assert.True(t, others.Matches(zero, flipped), "%s.%s", name, c.Name)
			}
		}
		assert.Equal(t, 8*len(zero), end, name)
	}
	assert.GreaterOrEqual(t, records, 19)
}

func TestMaskElement(t *testing.T) {
	assert.Equal(t, mad.ComponentMask(1<<4), mad.GUIDInfoMaskGUIDs.Element(0))
	assert.Equal(t, mad.ComponentMask(1<<11), mad.GUIDInfoMaskGUIDs.Element(7))
	assert.Zero(t, mad.GUIDInfoMaskGUIDs.Element(8))
	assert.Zero(t, mad.GUIDInfoMaskGUIDs.Element(-1))
}

func TestIPoIBGroups(t *testing.T) {
	gid := mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)
	assert.Equal(t, "ff12:401b:ffff::ffff:ffff", gid.String())
	assert.Equal(t, mad.ScopeLink, gid.Scope())
	key, ok := mad.IPoIBBroadcastGID(5, mad.ScopeSite).IPoIBPartition()
	assert.True(t, ok)
	assert.Equal(t, mad.PKey(0x8005), key)
	_, ok = mad.GID{0xfe, 0x80, 0x40, 0x1b}.IPoIBPartition()
	assert.False(t, ok)
}

func TestServiceKeyIsRedacted(t *testing.T) {
	record := mad.ServiceRecord{Key: mad.ServiceKey{0xde, 0xad}}
	text, err := json.Marshal(record)
	require.NoError(t, err)
	assert.NotRegexp(t, "222|dead|0xde", fmt.Sprintf("%v %x %#v %s", record, record, record, text))
}
