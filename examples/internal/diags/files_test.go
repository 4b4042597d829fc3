package diags

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

const sampleConfig = "# defaults\nCA=mlx5_1\nPort = 2 # the second\n\ntimeout=250\nm_key=0xbeef\nsa_key=1\nMLX_EPI=false\n"

func readConfigText(t *testing.T, text string) (Config, error) {
	path := filepath.Join(t.TempDir(), "ibdiag.conf")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadConfig(path)
}

func TestReadConfig(t *testing.T) {
	for _, text := range []string{sampleConfig, "\ufeff" + strings.ReplaceAll(sampleConfig, "\n", "\r\n")} {
		config, err := readConfigText(t, text)
		require.NoError(t, err)
		assert.Equal(t, Config{Adapter: "mlx5_1", Port: 2, Timeout: 250 * time.Millisecond, MKey: 0xbeef, SAKey: 1}, config)
	}
	for line, want := range map[string]string{"m_key beef": "want NAME=VALUE", "m_key=beef": "invalid key", "Port=256": "invalid port", "timeout=0": "invalid timeout"} {
		config, err := readConfigText(t, "timeout=5\n"+line+"\nPort=010")
		assert.Equal(t, Config{Port: 8, Timeout: 5 * time.Millisecond}, config)
		require.ErrorContains(t, err, "ibdiag.conf:2: "+want)
		assert.NotContains(t, err.Error(), "beef")
	}
}

func TestOnlyTheSystemsFileMayBeAbsent(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	_, err := openOptional("", absent, 1)
	require.NoError(t, err)
	_, err = ReadConfig(absent)
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, err = ReadNameMap(absent)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestFilesPastTheirLimitsAreRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Truncate(path, maxConfigSize+1))
	_, err := ReadConfig(path)
	require.ErrorContains(t, err, "too large")
	require.NoError(t, os.Truncate(path, maxNameMapSize+1))
	_, err = ReadNameMap(path)
	require.ErrorContains(t, err, "too large")
}

func FuzzConfig(f *testing.F) {
	f.Add(sampleConfig)
	f.Add("=\n\x1b[2J")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parseConfig(textFile{"ibdiag.conf", text}); err != nil {
			assert.Regexp(t, `^ibdiag.conf:\d+: [^\x1b]+$`, err.Error())
		}
	})
}

const sampleNames = "# racks\n0x10 \"rack #3\"\n 32\tbare name# why\n0x10 \"second\"\n060 \"unclosed\n"

func TestNameMapFollowsTheCTools(t *testing.T) {
	want := NameMap{0x10: "rack ", 0x20: "bare name", 0x30: "unclosed"}
	for line, c := range map[string]struct {
		names   NameMap
		warning string
	}{
		"":               {want, ""},
		"0x99":           {want, "names:6: 0x0000000000000099 has no name"},
		`<todo> "spine"`: {nil, `names:6: want a GUID that starts with 0x, found "<todo>"`},
	} {
		names, err := parseNameMap(textFile{"names", sampleNames + line})
		assert.Equal(t, c.names, names)
		if c.warning == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, c.warning)
		}
	}
}

func FuzzNameMap(f *testing.F) {
	f.Add(sampleNames)
	f.Fuzz(func(t *testing.T, text string) {
		names, _ := parseNameMap(textFile{text: text})
		for guid := range names {
			assert.Regexp(t, `^[^"#\x00-\x1f]+$`, names.Name(guid, ""))
		}
	})
}

func TestAddresses(t *testing.T) {
	parse := func(addressing Addressing, args string) (Address, error) {
		address, _, err := (&Tool{Addressing: addressing}).ParseAddress(strings.Fields(args))
		return address, err
	}
	for _, c := range []struct {
		addressing Addressing
		args       string
		want       Address
	}{
		{ByLID, "0x12 1", Address{lid: 18}}, {ByPath, "0", Address{directed: true}},
		{ByGUID, "16", Address{guid: 16}}, {ByGUID, "0002c90300000005", Address{guid: 0x2c90300000005}},
		{ByLID, "010", Address{lid: 8}}, {ByPath, "0,010,", Address{path: mad.NewPath(10), directed: true}},
		{ByGUID, "020", Address{guid: 16}}, {ByGUID, "0011223344556677", Address{guid: 0x11223344556677}},
		{Combined, "6 0,12", Address{lid: 6, path: mad.NewPath(12), directed: true}},
	} {
		got, err := parse(c.addressing, c.args)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	for addressing, args := range map[Addressing]string{ByLID: "0xc000", ByPath: "1", ByGUID: "0x0", Combined: "6"} {
		_, err := parse(addressing, args)
		assert.Error(t, err, args)
	}
}

// FuzzDumps checks that whatever a device answers gives plain text, and no key.
func FuzzDumps(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte(strings.Repeat("\xff", 64)))
	f.Add([]byte(strings.Repeat("\x1b\x42\x9b", 22)))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = mad.Pad(data)
		var node mad.NodeInfo
		var port mad.PortInfo
		require.NoError(t, node.Decode(data))
		require.NoError(t, port.Decode(data))
		text := PortInfo(&port, "", false)
		assert.Regexp(t, `^[ -~\t\n]+$`, NodeInfo(&node)+text+Description(string(data)))
		port.MKey++
		assert.Equal(t, text, PortInfo(&port, "", false))
	})
}
