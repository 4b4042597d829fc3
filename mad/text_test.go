package mad_test

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

// reprint parses a text, and prints the value.
type reprint func(string) (string, error)

func parser[T any](parse func(string) (T, error)) reprint {
	return func(s string) (string, error) {
		value, err := parse(s)
		return fmt.Sprint(value), err
	}
}

func unmarshaler[T encoding.TextMarshaler]() reprint {
	return func(s string) (string, error) {
		var value T
		if err := any(&value).(encoding.TextUnmarshaler).UnmarshalText([]byte(s)); err != nil {
			return "", err
		}
		text, err := value.MarshalText()
		return string(text), err
	}
}

// parsers has, for each type, texts with what they print as, and texts that are refused.
var parsers = map[string]struct {
	reprint reprint
	good    map[string]string
	bad     []string
}{
	"LID": {parser(mad.ParseLID), map[string]string{"010": "10", "0X12": "18", "49152": "0xc000"}, []string{"65536", "-1", "0x", "1_0", "c000"}},
	"SL":  {parser(mad.ParseSL), map[string]string{"15": "15"}, []string{"16"}},
	"GUID": {unmarshaler[mad.GUID](), map[string]string{
		"0x2C903000a1234": "0x0002c903000a1234", "0002:c903:000a:1234": "0x0002c903000a1234", "00:02:c9:03:00:0a:12:34": "0x0002c903000a1234", "10": "0x0000000000000010",
	}, []string{"0x10002c903000a1234", "2:c903:a:1234", "0002c903:000a1234", "leaf"}},
	"GID":          {unmarshaler[mad.GID](), map[string]string{"fe80:0000:0000:0000:0002:c903:0000:1234": "fe80::2:c903:0:1234"}, []string{"10.0.0.1", "fe80::1%ib0"}},
	"SubnetPrefix": {unmarshaler[mad.SubnetPrefix](), map[string]string{"fe80:0000:0000:0000": "0xfe80000000000000"}, []string{"fe80::"}},
	"ServiceID":    {unmarshaler[mad.ServiceID](), map[string]string{"0x1": "0x0000000000000001"}, []string{"x"}},
	"PKey":         {unmarshaler[mad.PKey](), map[string]string{"0x8001": "0x8001", "16": "0x0010"}, []string{"0x10000", "7fff"}},
	"Path":         {unmarshaler[mad.Path](), map[string]string{"0": "0", "0, 1,0x10": "0,1,16"}, []string{"1,5", "0,256", "0,,1", "0" + strings.Repeat(",1", 64)}},
	"MTU":          {parser(mad.ParseMTU), map[string]string{"4k": "4096", "2048": "2048", "5": "4096"}, []string{"1500", "6", "5K", "0"}},
	"Rate":         {parser(mad.ParseRate), map[string]string{"100G": "100 Gb/s", "2.5 Gbps": "2.5 Gb/s", "12": "56 Gb/s"}, []string{"100", "7G", "1"}},
	"Width":        {unmarshaler[mad.Width](), map[string]string{"4X|1x": "1x|4x", "none": "none", "0xff": "1x|4x|8x|12x|2x|0xe0"}, []string{"3x", "4", "0x100"}},
	"Speed":        {unmarshaler[mad.Speed](), map[string]string{"xdr": "XDR", "FDR|FDR10": "FDR10|FDR"}, []string{"GDR", "HDR|"}},
	"NodeType":     {unmarshaler[mad.NodeType](), map[string]string{"switch": "Switch", "9": "9"}, []string{"hub"}},
	"PortState":    {unmarshaler[mad.PortState](), map[string]string{"ACTIVE": "Active", "2": "Init", "0": "0"}, []string{"up"}},
	"PhysState":    {unmarshaler[mad.PhysState](), map[string]string{"linkup": "LinkUp"}, []string{"256"}},
	"SMState":      {unmarshaler[mad.SMState](), map[string]string{"Master": "master", "0": "not-active"}, []string{"boss"}},
	"Key": {func(s string) (string, error) {
		key, err := mad.ParseKey(s)
		return fmt.Sprint(uint64(key)), err
	}, map[string]string{"0xffffffffffffffff": "18446744073709551615"}, []string{"0x1ffffffffffffffff"}},
}

func TestParsingAndPrinting(t *testing.T) {
	for name, p := range parsers {
		for text, want := range p.good {
			got, err := p.reprint(text)
			require.NoError(t, err)
			assert.Equal(t, want, got, name)
		}
		for _, text := range append(p.bad, "") {
			_, err := p.reprint(text)
			assert.ErrorContains(t, err, "invalid ", "%s %q", name, text)
		}
	}
}

// FuzzParsers gives its input to every parser. What one accepts must print as text that it reads back.
func FuzzParsers(f *testing.F) {
	for _, p := range parsers {
		for text := range p.good {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, p := range parsers {
			printed, err := p.reprint(text)
			if err != nil {
				require.NotContains(t, err.Error(), "\x1b", name)
				continue
			}
			again, err := p.reprint(printed)
			require.NoError(t, err, name)
			require.Equal(t, printed, again, name)
		}
	})
}

func TestKeysStaySecret(t *testing.T) {
	const secret = 0xdeadbeef
	for _, holder := range []any{mad.Key(secret), mad.PortInfo{MKey: secret}, &mad.SMInfo{Key: secret}, mad.SMP{MKey: secret}, mad.SAHeader{Key: secret}} {
		var text bytes.Buffer
		fmt.Fprintf(&text, "%v %+[1]v %#[1]v %[1]x %[1]d", holder)
		slog.New(slog.NewTextHandler(&text, nil)).Info("", "value", holder)
		require.NoError(t, json.NewEncoder(&text).Encode(holder))
		assert.NotRegexp(t, "deadbeef|3735928559", text.String())
		assert.Contains(t, text.String(), "redacted")
	}
	_, err := mad.ParseKey("deadbeef")
	assert.NotContains(t, err.Error(), "deadbeef")
}
