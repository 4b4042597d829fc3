package opensmconf_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/opensmconf"
)

// sizeLimit is the documented limit of opensm.conf.
const sizeLimit = 8 << 20

const (
	tenants = "Default=0x7fff : ALL=limited, SELF=full;\nred=0x1 : 0x9=full;\n"
	levels  = "qos-ulps\n default : 3\nend-qos-ulps\n"
)

func TestNamedFilesAreRead(t *testing.T) {
	result := load(t, site(t,
		"opensm.conf", "qos TRUE\npartition_config_file p\nqos_policy_file q\nroot_guid_file r\ncn_guid_file c\nrouting_engine updn,ftree\n",
		"p", tenants, "q", levels, "r", "# spines\n0x10 \"spine 1\"\n0x11#two\n", "c", "0x20\n"))
	assert.Empty(t, result.Warnings)
	assert.NotNil(t, result.Config.Partitions.Partition(1))
	assert.Equal(t, mad.SL(3), result.Config.QoSPolicy.Default.SL)
	want, err := sm.Engines(sm.EngineOptions{Names: []string{"updn", "ftree"}, Roots: []mad.GUID{0x10, 0x11}, ComputeNodes: []mad.GUID{0x20}})
	require.NoError(t, err)
	assert.Equal(t, want, result.Config.Routing)
}

func TestStockFilesBesideOpenSMConfAreRead(t *testing.T) {
	loader := site(t, "opensm.conf", "qos TRUE\n", "partitions.conf", tenants, "qos-policy.conf", levels)
	config := load(t, loader).Config
	assert.NotNil(t, config.Partitions)
	assert.NotNil(t, config.QoSPolicy)

	write(t, "opensm.conf", "partition_config_file (null)\n")
	assert.Nil(t, load(t, loader).Config.Partitions)
}

func TestCheckFailsExactlyWhenLoadDoes(t *testing.T) {
	const missing, empty, bad = "missing", "", "what is this\n"
	starts := map[string]bool{
		"partition_config_file in the file, missing": true,
		"root_guid_file in the file, ":               true, "root_guid_file as a flag, ": true,
		"cn_guid_file in the file, ": true, "cn_guid_file as a flag, ": true,
	}
	for _, option := range []string{"partition_config_file", "qos_policy_file", "root_guid_file", "cn_guid_file"} {
		for _, place := range []string{"in the file", "as a flag"} {
			for _, text := range []string{missing, empty, bad} {
				loader := site(t, "opensm.conf", "qos TRUE\nrouting_engine ftree\n"+option+" named\n")
				if place == "as a flag" {
					loader.Overrides = map[string]string{option: "named"}
				}
				if text != missing {
					write(t, "named", text)
				}
				name := fmt.Sprintf("%s %s, %s", option, place, text)
				warnings, checked := loader.Check()
				_, loaded := loader.Load()
				assert.Equal(t, checked, loaded, name)
				assert.Equal(t, starts[name], loaded == nil, name)
				assert.ErrorContains(t, errors.Join(append(warnings, loaded)...), "named", name)
			}
		}
	}
}

func TestAPartitionFileThatNeverExistedGivesNoPolicy(t *testing.T) {
	loader := site(t, "opensm.conf", "partition_config_file tenants\n")
	config := load(t, loader).Config
	assert.Nil(t, config.Partitions)

	require.NoError(t, os.Symlink("unmounted", "tenants"))
	_, err := loader.Load()
	require.ErrorIs(t, err, fs.ErrNotExist)

	write(t, "unmounted", tenants)
	assert.NotNil(t, load(t, loader).Config.Partitions)
	require.NoError(t, os.Remove("tenants"))
	_, err = loader.Load()
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestOpenSMsDefaultFiles(t *testing.T) {
	site(t, "opensm.conf", "sm_priority 5\nqos TRUE\n", "partitions.conf", tenants, "qos-policy.conf", levels)
	require.NoError(t, os.Mkdir("other", 0o700))
	write(t, "other/a.conf", "qos TRUE\n", "other/b.conf", "partition_config_file (null)\n")
	dirs := []string{"absent", "."}
	for _, c := range []struct {
		loader opensmconf.Loader
		unread []string
	}{
		{opensmconf.Loader{}, []string{"opensm.conf", "partitions.conf"}},
		{opensmconf.Loader{File: "opensm.conf"}, nil},
		{opensmconf.Loader{File: "other/a.conf"}, []string{"partitions.conf", "qos-policy.conf"}},
		{opensmconf.Loader{File: "other/b.conf"}, []string{"partitions.conf"}},
		{opensmconf.Loader{File: "other/b.conf", Overrides: map[string]string{"partition_config_file": "(null)"}}, nil},
	} {
		c.loader.DefaultDirs = dirs
		warnings := load(t, &c.loader).Warnings
		require.Len(t, warnings, len(c.unread))
		for i, name := range c.unread {
			assert.ErrorContains(t, warnings[i], "OpenSM would read "+name+", and this manager does not")
		}
	}
	result := load(t, &opensmconf.Loader{DefaultDirs: dirs, ReadDefaults: true})
	assert.Empty(t, result.Warnings)
	assert.Equal(t, mad.Priority(5), result.Config.Priority)
	assert.NotNil(t, result.Config.Partitions)
	assert.NotNil(t, result.Config.QoSPolicy)
}

func TestAPolicyFromWindowsIsReadWithAWarning(t *testing.T) {
	result := load(t, site(t, "opensm.conf", "qos TRUE\r\n",
		"partitions.conf", strings.ReplaceAll(tenants, "\n", "\r\n"), "qos-policy.conf", "\ufeff"+levels))
	assert.NotNil(t, result.Config.Partitions.Partition(1))
	require.Len(t, result.Warnings, 2)
	assert.ErrorContains(t, result.Warnings[0], "partitions.conf:1: OpenSM may reject the file and make every port a full member of the default partition, because of CRLF")
	assert.ErrorContains(t, result.Warnings[1], "qos-policy.conf:1: OpenSM may reject the whole policy, because of a byte order mark")
}

func TestACacheMayBeCutAnywhereInItsLastLine(t *testing.T) {
	const first, last = "0x0002c90300000009 0x0020 0x0020\n\n", "0x0002c9030000000d 0x0124 0x0124"
	for end := 1; end < len(last); end++ {
		loader := site(t, "opensm.conf", "", "guid2lid", first+last[:end])
		loader.CacheDir = "."
		result := load(t, loader)
		assert.Equal(t, map[mad.GUID]mad.LID{0x0002c90300000009: 0x20}, result.Config.Addresses.LIDs)
		require.Len(t, result.Warnings, 1)
		assert.ErrorContains(t, result.Warnings[0], "guid2lid:3:1: the last line is passed over")
	}
}

func TestAFileThatNeedNotExistMustNotVanish(t *testing.T) {
	for name, text := range map[string]string{"qos-policy.conf": levels, "partitions.conf": tenants, "guid2mkey": ""} {
		loader := site(t, "opensm.conf", "qos TRUE\nqos_policy_file qos-policy.conf\n", "guid2lid", "")
		loader.CacheDir = "."
		assert.Len(t, load(t, loader).Warnings, 1)
		write(t, name, text)
		load(t, loader)
		require.NoError(t, os.Remove(name))
		for range 2 {
			_, err := loader.Load()
			assert.ErrorIs(t, err, fs.ErrNotExist, name)
		}
	}
}

func TestAReloadNoticesAFileCutWithinALine(t *testing.T) {
	const text = "sm_priority 15\nm_key 0x1234567890\n"
	loader := site(t, "opensm.conf", text)
	load(t, loader)
	for end := range len(text) - 1 {
		if end > 0 && (text[end-1] == '\n') {
			continue // the same as deleting the last line
		}
		write(t, "opensm.conf", text[:end])
		_, err := loader.Load()
		assert.Error(t, err, "%q", text[:end])
	}
	write(t, "opensm.conf", "sm_priority 1\n")
	assert.Equal(t, mad.Priority(1), load(t, loader).Config.Priority)
}

func TestCachesAreImported(t *testing.T) {
	loader := site(t, "opensm.conf", "m_key 0xaa\n",
		"guid2lid", "0x01 0x0004 0x0007\n\n0x02 0x0009 0x0009\n\n0x03 0x0009 0x0009\n\n0x01 0x000a 0x000a\n\n0x04 0xc000 0xc000\n\n",
		"guid2mkey", "0x01 0x00aa\n\n0x02 0x00bb\n\n0x03 0x00bb\n\n0x04 0x0000000000000000\n\n")
	loader.CacheDir = "."
	result := load(t, loader)
	assert.Equal(t, map[mad.GUID]mad.LID{1: 4, 2: 9}, result.Config.Addresses.LIDs)
	assert.Equal(t, []mad.Key{0xbb}, result.Config.Keys.OldM)
	assert.Len(t, result.Warnings, 3)
}

func TestBadGUIDFiles(t *testing.T) {
	var perPort string
	for i := 1; i < 20; i++ {
		perPort += fmt.Sprintf("%d %d\n", i, i)
	}
	for _, c := range []struct{ name, text, want string }{
		{"roots", "0x1\nspine01\n", "roots:2:1: the line does not start with a GUID"},
		{"roots", "0002c90300000001\n", "roots:1:1: "},
		{"roots", "0x0002c90300000001 0x0002c90300000002\n", "roots:1:20: a second GUID"},
		{"guid2lid", "0x1 0x0004\n0x2 5 5\n", `guid2lid:1:11: invalid last LID ""`},
		{"guid2lid", "0x1 0x0014 0x001\n0x2 5 5\n", "guid2lid:1:12: the last LID is below the first"},
		{"guid2mkey", "0x1 0x5ec4e7z\n0x2 5\n", "guid2mkey:1:5: invalid M_Key: want"},
		{"guid2mkey", perPort, "guid2mkey:17:4: the file holds more than 16"},
	} {
		loader := site(t, "opensm.conf", "root_guid_file roots\n", "roots", "0x1", "guid2lid", "", c.name, c.text)
		loader.CacheDir = "."
		_, err := loader.Load()
		assert.ErrorContains(t, err, c.want)
	}
	_, err := (&opensmconf.Loader{CacheDir: t.TempDir()}).Load()
	assert.ErrorContains(t, err, "holds no guid2lid")
}

func TestSizeLimit(t *testing.T) {
	for _, name := range []string{"opensm.conf", "roots", "guid2lid", "guid2mkey"} {
		loader := site(t, "opensm.conf", "root_guid_file roots\n", "roots", "0x1", "guid2lid", "", "guid2mkey", "")
		loader.CacheDir = "."
		require.NoError(t, os.Truncate(name, sizeLimit+1))
		_, err := loader.Load()
		assert.ErrorContains(t, err, name+": file is too large: the limit is 8 MiB")
	}
}
