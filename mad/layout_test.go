package mad_test

import (
	"bytes"
	"maps"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// FuzzLayouts gives its input to every decoder. Each must refuse it as short, or keep every bit.
func FuzzLayouts(f *testing.F) {
	f.Add([]byte{})
	f.Add(bytes.Repeat([]byte{0xff}, mad.Size))
	for seed := range byte(24) {
		f.Add(noise(seed, mad.Size-int(seed%2)*int(seed)*10))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for name, blank := range mad.Layouts {
			layout := blank()
			size := len(layout.Append(nil))
			require.NoError(t, layout.Decode(noise(0, size)), "what was there must not show through")
			if len(data) < size {
				require.ErrorIs(t, layout.Decode(data), mad.ErrShort, name)
				continue
			}
			require.NoError(t, layout.Decode(data), name)
			dirty := append([]byte("kept"), noise(1, size)...)[:4]
			require.Equal(t, append([]byte("kept"), data[:size]...), layout.Append(dirty), name)
		}
	})
}

// The tests with C peers judge what Layout says. This one ties the codecs to it.
func TestEachFieldHoldsTheBitsThatLayoutNames(t *testing.T) {
	for name, blank := range mad.Layouts {
		for seed := range byte(16) {
			layout := blank()
			data := noise(seed, len(layout.Append(nil)))
			require.NoError(t, layout.Decode(data))
			whole, end := new(big.Int).SetBytes(data), 0
			for _, field := range layout.Layout() {
				require.Equal(t, end, field.Offset, "%s.%s", name, field.Name)
				end += field.Bits
				if field.Name == "" {
					continue
				}
				value := reflect.ValueOf(layout).Elem()
				for part := range strings.SplitSeq(field.Name, ".") {
					value = value.FieldByName(part)
				}
				want := new(big.Int).Rsh(whole, uint(8*len(data)-end))
				want.Mod(want, new(big.Int).Lsh(big.NewInt(1), uint(field.Bits)))
				require.Zero(t, want.Cmp(bitsOf(value, field.Bits)), "%s.%s", name, field.Name)
			}
			require.Equal(t, 8*len(data), end, name)
		}
	}
}

func bitsOf(value reflect.Value, width int) *big.Int {
	n := new(big.Int)
	switch value.Kind() {
	case reflect.Bool:
		if value.Bool() {
			n.SetInt64(1)
		}
	case reflect.Array:
		each := width / value.Len()
		for i := range value.Len() {
			n.Or(n.Lsh(n, uint(each)), bitsOf(value.Index(i), each))
		}
	case reflect.Struct:
		n.SetBytes(value.Addr().Interface().(mad.Codec).Append(nil))
	default:
		n.SetUint64(value.Uint())
	}
	return n
}

func TestOversizedValueSparesItsNeighbours(t *testing.T) {
	info := mad.PortInfo{State: 0xff, LMC: 0xff, LinkRoundTripLatency: 0xffffffff}
	require.NoError(t, info.Decode(info.Append(nil)))
	assert.Equal(t, mad.PortInfo{State: 0xf, LMC: 7, LinkRoundTripLatency: 0xffffff}, info)
}

func TestCodecsAllocateNothing(t *testing.T) {
	data := noise(0, mad.Size)
	for _, name := range slices.Sorted(maps.Keys(mad.Layouts)) {
		layout := mad.Layouts[name]()
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			_ = layout.Decode(data)
			mad.Pad(layout.Append(data[:0]))
		}), name)
	}
}

func TestRawKeepsAnUnknownAttribute(t *testing.T) {
	raw, data := mad.Raw{ID: 0xff42}, noise(0, 64)
	require.NoError(t, raw.Decode(data))
	clear(data)
	assert.Equal(t, noise(0, 64), raw.Append(nil))
	assert.Equal(t, "attribute 0xff42", raw.AttributeID().Name(mad.ClassSMP))
}

func TestPadClearsWhatItAdds(t *testing.T) {
	assert.Equal(t, append(noise(0, 3), make([]byte, mad.Size-3)...), mad.Pad(noise(0, 300)[:3]))
	assert.Len(t, mad.Pad(noise(0, 300)), 300)
}
