package partition_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
)

func read(tb testing.TB, text string) *partition.Policy {
	tb.Helper()
	policy, err := partition.Read(textfile.NewReader("p.conf", text))
	require.NoError(tb, err)
	return policy
}

func gid(s string) mad.GID {
	g, _ := mad.ParseGID(s)
	return g
}

const everyForm = `# Zürich
Default=0xffff, ipoib : ALL, ALL_SW=f, SELF=full; 0x30 : NONE;
my net = 16 , ipoib, mtu=4096, rate=100G, sl=2, defmember=full : 0x11, 18=limi,,
	0x13=both
	mgid=ff12:401b::1   # takes the flags of the definition
	mgid=ff12::7,scope=5,scope=8,Q_Key=0xbeef,mtu=2,TClass=3,FlowLabel=9
	ALL_ROUTERS ;
=0x8010, indx0, sl=2 : 0x14;
keyless : ALL_CAS; keyless : 0x15=full;
`

func TestReadEveryForm(t *testing.T) {
	other := partition.Group{MGID: gid("ff15::7"), SL: 2, MTU: mad.MTU512, Rate: mad.Rate100, QKey: 0xbeef, TClass: 3, FlowLabel: 9}
	wider := other
	wider.MGID = gid("ff18::7")
	want := []partition.Partition{
		{Name: "Default", Key: 0x7fff, IPoIB: true, Members: []partition.Member{
			{Ports: partition.All},
			{Ports: partition.AllSwitches, Membership: partition.Full},
			{Ports: partition.Self, Membership: partition.Full},
		}},
		{Key: 0x30},
		{
			Name: "my net", Key: 16, SL: 2, IPoIB: true, MTU: mad.MTU4096, Rate: mad.Rate100,
			Members: []partition.Member{
				{GUID: 0x11, Membership: partition.Full},
				{GUID: 0x12},
				{GUID: 0x13, Membership: partition.Both},
				{Ports: partition.AllRouters, Membership: partition.Full},
				{GUID: 0x14, Index0: true},
			},
			Groups: []partition.Group{{MGID: gid("ff12:401b::1"), SL: 2, MTU: mad.MTU4096, Rate: mad.Rate100}, other, wider},
		},
		{Name: "keyless", Key: 1, Members: []partition.Member{{Ports: partition.AllCAs}, {GUID: 0x15, Membership: partition.Full}}},
	}
	assert.Equal(t, want, read(t, everyForm).Partitions)
	assert.Equal(t, want, read(t, "\ufeff"+strings.ReplaceAll(everyForm, "\n", "\r\n")).Partitions)

	text, err := read(t, everyForm).MarshalText()
	require.NoError(t, err)
	assert.Equal(t, want, read(t, string(text)).Partitions)
	assert.Contains(t, string(text), "mtu=5, rate=16 : # 4096 bytes, 100 Gb/s")
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    `1:1: the file defines no partition`,
		"# only a comment\n":                  `1:1: the file defines no partition`,
		"a=1 : 0x12":                          `1:11: the file ends with no ";" after partition "a" (0x0001)`,
		"a=1 : 0x12=full\nb=2 : 0x13;":        `1:16: missing ";" after partition "a" (0x0001), before the definition on line 2`,
		"a=1 : 0x12\nb, ipoib : 0x13;":        `1:11: missing ";"`,
		"a=1 : 0x12\n0x2 : 0x13;":             `1:11: missing ";"`,
		"a=1 : ALL=ful1;":                     `1:11: invalid membership "ful1": want full, limited or both; did you mean "full"?`,
		"a=1 : ALL=FULL;":                     `1:11: invalid membership "FULL"`,
		"a=1 : ALL=;":                         `1:11: invalid membership ""`,
		"a=1 : =full;":                        `1:7: invalid member ""`,
		"a=1 : all;":                          `did you mean "ALL"?`,
		"a=1 : A;":                            `1:7: invalid member "A"`,
		"a=1 : 0x0;":                          `1:7: invalid member "0x0"`,
		"é=1 : node1;":                        `1:7: invalid member "node1"`,
		"a=1 : 0x1 0x2;":                      `members are separated by commas`,
		"a=1 : 0002903000000017;":             `did you mean 0x0002903000000017?`,
		"a=1 :\n0002:c903:0000:0009;":         `did you mean 0x0002c90300000009?`,
		"a=010 : ALL;":                        `1:3: ambiguous P_Key "010"`,
		"a=0x17fff : ALL=full;":               `1:3: invalid P_Key "0x17fff"`,
		"a=1, defmembr=full : ALL;":           `1:6: unknown flag "defmembr"; did you mean "defmember"?`,
		"a=1, ipoib=false : ALL;":             `1:12: the flag ipoib takes no value`,
		"a=1, mtu=1500 : ALL;":                `1:10: invalid MTU "1500"`,
		"a=1, rate=100 : ALL;":                `1:11: invalid rate "100"`,
		"a=1, rate=012 : ALL;":                `1:11: ambiguous rate "012"`,
		"a=1, sl=16 : ALL;":                   `1:9: invalid sl "16"`,
		"a=1 : mgid=fe80::1\n;":               `1:12: invalid mgid "fe80::1"`,
		"a=1 : mgid=ff12::1,ALL=full;":        `1:20: unknown flag "ALL"`,
		"a=1;":                                `1:1: want a definition`,
		"a=1 : ALL;\nmgid=ff12::1\n":          `2:1: want a definition`,
		"red : 0x1=full;\nblue=1 : 0x2=full;": `2:6: key 0x0001 already went to partition "red"`,
		"a\x1b[2J=1 : ALL;":                   `1:1: invalid name "a\x1b[2J"`,
	} {
		_, err := partition.Read(textfile.NewReader("p.conf", text))
		var place *partition.ParseError
		require.ErrorAs(t, err, &place, text)
		assert.Equal(t, "p.conf", place.File)
		assert.Contains(t, err.Error(), want, text)
	}
}

func TestAFileCutInsideADefinitionIsRefused(t *testing.T) {
	const text = "Default=0x7fff : ALL=full, 0x0002c90300000009=limited;"
	for end := range len(text) {
		policy := partition.Default()
		require.Error(t, policy.UnmarshalText([]byte(text[:end])), text[:end])
		assert.Equal(t, partition.Default(), policy)
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return len(p), nil
}

func TestReadStopsAtTheSizeLimit(t *testing.T) {
	var input endless
	_, err := partition.Read(&input)
	require.ErrorContains(t, err, "too large")
	assert.Equal(t, textfile.MaxPartitionsSize+1, input.read)
}

func TestAFileHasLimitsThatAStoredPolicyHasNot(t *testing.T) {
	var text strings.Builder
	for key := 1; key <= 4096; key++ {
		fmt.Fprintf(&text, "=%d : ALL_CAS;\n", key)
	}
	read(t, text.String())
	text.WriteString("Default : ALL;\n")
	_, err := partition.Read(textfile.NewReader("p.conf", text.String()))
	require.ErrorContains(t, err, "p.conf:4097:11: too many partitions with all ports of a kind: the limit is 4096")
	require.NoError(t, new(partition.Policy).UnmarshalText([]byte(text.String())))
}

func TestAPolicyThatCouldNotBeReadBackIsNotValid(t *testing.T) {
	policy := partition.Default()
	for n := range 49150 {
		policy.Partitions[0].Groups = append(policy.Partitions[0].Groups, partition.Group{MGID: mad.NewGID(0xff12<<48, mad.GUID(n))})
	}
	require.ErrorContains(t, policy.Validate(), "49151 groups")
	policy.Partitions[0].IPoIB = false
	text, err := policy.MarshalText()
	require.NoError(t, err)
	require.NoError(t, policy.UnmarshalText(text))
}

func TestCorpus(t *testing.T) {
	corpus := os.Getenv("IBKIT_CORPUS")
	if corpus == "" {
		t.Skip("IBKIT_CORPUS is not set")
	}
	valid, _ := filepath.Glob(filepath.Join(corpus, "partitions", "*.conf"))
	require.NotEmpty(t, valid)
	for _, path := range valid {
		policy, err := partition.ReadFile(path)
		require.NoError(t, err)
		survivesWriting(t, policy)
	}
	for name, want := range map[string]string{
		"bad-guid.conf":            `:2:11: invalid member "0x0002c9030000000g"`,
		"host-names.conf":          `:2:11: invalid member "gpu[01-16]"`,
		"misspelt-membership.conf": `:1:22: invalid membership "limted"`,
		"no-semicolon.conf":        `:2:34: missing ";"`,
	} {
		path := filepath.Join(corpus, "partitions", "rejected", name)
		_, err := partition.ReadFile(path)
		require.ErrorContains(t, err, path+want)
	}
}

// survivesWriting checks that a policy has the same members and groups when it is read back.
func survivesWriting(t require.TestingT, policy *partition.Policy) {
	text, err := policy.MarshalText()
	require.NoError(t, err)
	var back partition.Policy
	require.NoError(t, back.UnmarshalText(text), string(text))
	require.Len(t, back.Partitions, len(policy.Partitions))
	for i, part := range policy.Partitions {
		got := back.Partitions[i]
		part.Groups, got.Groups = nil, nil
		require.Equal(t, part, got)
	}
	before, err := policy.Plan(&topology.Fabric{}, partition.Options{})
	require.NoError(t, err)
	after, err := back.Plan(&topology.Fabric{}, partition.Options{})
	require.NoError(t, err)
	require.Equal(t, before.Groups(), after.Groups(), string(text))
}

func TestBuiltPoliciesSurviveWriting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := drawPolicy(t, []mad.GUID{1, 2, 1 << 63})
		for i := range policy.Partitions {
			part := &policy.Partitions[i]
			part.Name = rapid.SampledFrom([]string{"", "Default", "7 up", "mgid", "存储"}).Draw(t, "name")
			part.SL = mad.SL(rapid.IntRange(0, 2).Draw(t, "sl"))
			part.IPoIB = rapid.Bool().Draw(t, "ipoib")
			if part.IPoIB {
				part.MTU = mad.MTU(rapid.IntRange(0, 5).Draw(t, "mtu"))
			}
			part.Groups = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) partition.Group {
				mgids := []string{"ff12:401b::ffff:ffff", "ff10:601b::1", "ff35::1"}
				return partition.Group{
					MGID: gid(rapid.SampledFrom(mgids).Draw(t, "mgid")),
					SL:   mad.SL(rapid.IntRange(0, 1).Draw(t, "sl")),
					MTU:  rapid.SampledFrom([]mad.MTU{0, mad.MTU4096}).Draw(t, "mtu"),
					QKey: mad.QKey(rapid.IntRange(0, 1).Draw(t, "qkey")),
				}
			}), 0, 3).Draw(t, "groups")
		}
		survivesWriting(t, policy)
	})
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(everyForm))
	f.Add([]byte("a,ipoib,Q_Key=1:;a,ipoib,mtu=5:mgid=ff12:401b:ffff::ffff:ffff;"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var policy partition.Policy
		if err := policy.UnmarshalText(data); err != nil {
			require.ErrorAs(t, err, new(*partition.ParseError))
			return
		}
		policy.Check(nil, partition.Options{})
		survivesWriting(t, &policy)
	})
}

// BenchmarkRead shows that throughput does not fall as input grows, whatever its shape.
func BenchmarkRead(b *testing.B) {
	for _, shape := range []struct{ name, head, item, tail string }{
		{"members", "a=1:\n", "0x%x=full,\n", ";"},
		{"one-line", "a=1:", "0x%x=full,", ";"},
		{"definitions", "", "a=1,ipoib:0x%x;", ""},
		{"warnings", "", "a%x=1:;", ""},
	} {
		for _, size := range []int{1 << 18, 1 << 22} {
			b.Run(fmt.Sprintf("%s/%dKiB", shape.name, size>>10), func(b *testing.B) {
				text := bytes.NewBufferString(shape.head)
				for i := 1; text.Len() < size; i++ {
					fmt.Fprintf(text, shape.item, i)
				}
				text.WriteString(shape.tail)
				b.SetBytes(int64(text.Len()))
				for b.Loop() {
					_, err := partition.Read(bytes.NewReader(text.Bytes()))
					require.NoError(b, err)
				}
			})
		}
	}
}
