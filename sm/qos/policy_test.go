package qos_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

// Hosts of ft2-16.
const (
	manager mad.GUID = 0x0002c90300000005
	plain   mad.GUID = 0x0002c90300000009
	storage mad.GUID = 0x0002c9030000000d
	named   mad.GUID = 0x0002c90300000011
	red     mad.GUID = 0x0002c90300000019
	target  mad.GUID = 0x0002c90300000025
)

const everySection = `
qos-ulps
	default : 15
	sdp, port-num 30000 : 6
	SDP : 7
	rds : 8
	iser, port-num 900 : 9
	ipoib, pkey 0x8001 : 10   # the membership bit is ignored
	ipoib : 11
	any, service-id 0x6240- 0x6234 : 12
	srp, target-port-guid 0x0002c90300000025 : 13
end-qos-ulps
port-groups
	port-group
		name: Storage
		use: targets: all of them
		port-guid: 0x1,
			0x0002c9030000000c-0x0002c9030000000d
		port-name: gpu/7 HCA-1/P1
	end-port-group
	port-group name: red
		partition: red
	end-port-group
	port-group
		name: "infrastructure"
		node-type: Switch, SELF
	end-port-group
end-port-groups
qos-setup vlarb-tables vlarb-scope
	group: Storage
end-vlarb-scope end-vlarb-tables end-qos-setup
qos-levels
	qos-level
		name: DEFAULT
		sl: 0
	end-qos-level
	qos-level
		name: bulk
		sl: 1
		mtu-limit: 4
		rate-limit: 100G
		packet-life: 0
		pkey: 1-2
	end-qos-level
	qos-level
		name: urgent
		sl: 2
	end-qos-level
end-qos-levels
qos-match-rules
	qos-match-rule
		source: red
		destination: storage
		qos-level-name: Bulk
	end-qos-match-rule
	qos-match-rule
		source: infrastructure
		qos-class: 7-9, 11
		qos-level-name: urgent
	end-qos-match-rule
end-qos-match-rules
`

func classifier(tb testing.TB, policy *qos.Policy) *qos.Classifier {
	tb.Helper()
	fabric, err := topology.Load("ft2-16")
	require.NoError(tb, err)
	fabric.Index().ByGUID(named).Node.Description = "gpu/7 HCA-1"
	partitions := partition.Policy{Partitions: []partition.Partition{{Name: "red", Key: 1, Members: []partition.Member{{GUID: red}}}}}
	plan, err := partitions.Plan(fabric, partition.Options{})
	require.NoError(tb, err)
	return policy.Classifier(fabric, plan)
}

func TestTheFirstRuleThatMatchesDecides(t *testing.T) {
	policy, err := qos.ReadPolicy(textfile.NewReader("q.conf", everySection))
	require.NoError(t, err)
	c := classifier(t, policy)
	const service, key, class = mad.PathMaskServiceID, mad.PathMaskPKey, mad.PathMaskQoSClass
	for i, q := range []struct {
		from, to mad.GUID
		record   mad.PathRecord
		mask     mad.ComponentMask
		want     mad.SL
	}{
		{plain, storage, mad.PathRecord{}, 0, 0},
		{storage, red, mad.PathRecord{}, 0, 0},
		{red, storage, mad.PathRecord{PKey: 1}, key, 1},
		{red, named, mad.PathRecord{}, 0, 1},
		{manager, red, mad.PathRecord{QoSClass: 8}, class, 2},
		{manager, red, mad.PathRecord{QoSClass: 10}, class, 0},
		{manager, red, mad.PathRecord{QoSClass: 8, PKey: 1, ServiceID: 0x10001}, 0, 0},
		{plain, red, mad.PathRecord{QoSClass: 8}, class, 0},
		{plain, red, mad.PathRecord{ServiceID: 0x17530}, service, 6},
		{plain, red, mad.PathRecord{ServiceID: 0x17531}, service, 7},
		{plain, red, mad.PathRecord{ServiceID: 0x10648ca}, service, 8},
		{plain, red, mad.PathRecord{ServiceID: 0x1060384}, service, 9},
		{plain, red, mad.PathRecord{PKey: 1}, key, 10},
		{plain, red, mad.PathRecord{PKey: 0xffff}, key, 11},
		{plain, red, mad.PathRecord{ServiceID: 0x6235}, service, 12},
		{plain, target, mad.PathRecord{}, 0, 13},
		{target, 0x1234, mad.PathRecord{}, 0, 0},
	} {
		assert.Equal(t, q.want, c.Level(q.from, q.to, &q.record, q.mask).SL, "query %d", i)
	}

	bulk := c.Level(red, storage, &mad.PathRecord{}, 0)
	assert.Equal(t, &qos.Level{
		Name: "bulk", SL: 1, MTU: mad.MTU2048, Rate: mad.Rate100, PacketLifetime: new(mad.Lifetime(0)),
		PKeys: []qos.Range[mad.PKey]{{First: 1, Last: 2}},
	}, bulk)
	assert.True(t, bulk.Allows(0x8002))
	assert.False(t, bulk.Allows(3))
	assert.Zero(t, testing.AllocsPerRun(10, func() { c.Level(plain, target, &mad.PathRecord{}, service|key|class) }))
	assert.Nil(t, classifier(t, nil).Level(plain, red, &mad.PathRecord{}, 0))

	warnings := errors.Join(policy.Check(partition.Default())...)
	for _, want := range []string{
		"q.conf:3:2: this default has no effect", "qos-setup has no effect", `partition "red", which is not defined`,
		"P_Key 0x0001, which no partition has", "whose broadcast group has SL 0",
	} {
		require.ErrorContains(t, warnings, want)
	}
}

func TestReadPolicyRefuses(t *testing.T) {
	in := func(block, text string) string {
		return fmt.Sprintf("%[1]ss\n%[1]s\n%[2]s\nend-%[1]s\nend-%[1]ss\n", block, text)
	}
	for text, want := range map[string]string{
		"":                                                `1:1: no default level`,
		"qos-ulps\ndefault: 0\n":                          `1:1: the file ends with no end-qos-ulps`,
		"qos-ulp\n":                                       `did you mean "qos-ulps"?`,
		"qos-ulps\ndefault: 16\nend-qos-ulps":             `2:10: invalid SL "16"`,
		"qos-ulps\nmpi: 1\nend-qos-ulps":                  `2:1: unknown rule "mpi"`,
		"qos-ulps\nany, pkey ,: 1\nend-qos-ulps":          `no value after "pkey"`,
		"qos-levels\nend-qos-ulps":                        `2:1: unexpected "end-qos-ulps": want qos-level, end-qos-levels`,
		in("qos-level", "name: a"):                        `2:1: this qos-level has no sl`,
		in("qos-level", "sl: 1\nsl: 2"):                   `4:1: this qos-level has a second sl`,
		in("qos-level", "mtu_limit: 4"):                   `did you mean "mtu-limit:"?`,
		in("port-group", "port-name: a"):                  `3:12: invalid port name "a"`,
		in("port-group", "node-type: HCA"):                `3:12: invalid node type "HCA"`,
		in("qos-match-rule", "source: a"):                 `3:9: no port-group is named "a"`,
		in("qos-match-rule", "pkey: ,"):                   `3:7: pkey has no value`,
		in("qos-match-rule", "qos-level-name: a"):         `3:17: no qos-level is named "a"`,
		strings.Repeat("\n", textfile.MaxQoSPolicySize+1): `too large`,
	} {
		_, err := qos.ReadPolicy(strings.NewReader(text))
		require.ErrorAs(t, err, new(*qos.ParseError), want)
		assert.Contains(t, err.Error(), want)
	}
}

func TestCheckTellsWhereOpenSMDiffers(t *testing.T) {
	const levels = "qos-ulps\ndefault: 0\nend-qos-ulps\n"
	in := func(block, text string) string {
		return fmt.Sprintf("%[1]ss\n%[1]s\n%[2]s\nend-%[1]s\nend-%[1]ss\n", block, text) + levels
	}
	for text, want := range map[string]string{
		in("port-group", "name: a b\nport-name: \"n 1/P1\", n2/P1\nuse: \"rack #1\""): "",
		in("port-group", "name: a\nport-name: n 1/P1"):                                `4:12: OpenSM drops the spaces from "n 1/P1"`,
		in("port-group", "name: a\nport-name: leaf/P0"):                               "for port 0",
		in("port-group", "name: a\nport-guid: 1,"):                                    "a comma too many",
		in("port-group", "name: a\nuse:"):                                             "a use that is empty",
		in("port-group", "name: port-group-a"):                                        "may see a keyword",
		in("qos-level", "name: a\nsl: 1\nmtu-limit: 2K"):                              "write mtu-limit: 4",
		levels + "# the end":                                                          "ends within a comment",
		levels + "port-groups\nend-port-groups\n":                                     "port-groups is empty",
		levels + "qos-ulps\nipoib: 0\nend-qos-ulps\n":                                 "two full members",
	} {
		policy, err := qos.ReadPolicy(strings.NewReader(text))
		require.NoError(t, err, text)
		warnings := policy.Check(&partition.Policy{})
		if want == "" {
			assert.Empty(t, warnings, text)
		} else if assert.Len(t, warnings, 1, text) {
			assert.ErrorContains(t, warnings[0], want)
		}
	}
}

func TestReadPolicyFileNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "qos-policy.conf")
	require.NoError(t, os.WriteFile(path, []byte("qos-ulps\ndefault: 16\nend-qos-ulps\n"), 0o600))
	_, err := qos.ReadPolicyFile(path)
	require.ErrorContains(t, err, path+":2:10: invalid SL")
}

func FuzzReadPolicy(f *testing.F) {
	f.Add(everySection)
	f.Fuzz(func(t *testing.T, text string) {
		policy, err := qos.ReadPolicy(strings.NewReader(text))
		if err != nil {
			require.ErrorAs(t, err, new(*qos.ParseError))
			return
		}
		require.NoError(t, policy.Validate())
		require.NotNil(t, classifier(t, policy).Level(red, storage, &mad.PathRecord{}, 1<<20-1))
	})
}

// BenchmarkReadPolicy shows that throughput does not fall as input grows.
func BenchmarkReadPolicy(b *testing.B) {
	for _, size := range []int{1 << 18, 1 << 22} {
		b.Run(fmt.Sprintf("%dKiB", size>>10), func(b *testing.B) {
			text := strings.Repeat(everySection, size/len(everySection))
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				_, err := qos.ReadPolicy(strings.NewReader(text))
				require.NoError(b, err)
			}
		})
	}
}
