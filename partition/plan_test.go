package partition_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
)

// star returns switch 0x10 with the manager 0x1, hosts 0x2 and 0x3, and router 0x4.
func star(tb testing.TB) *topology.Fabric {
	tb.Helper()
	fabric := &topology.Fabric{}
	hub, err := fabric.Add(mad.NodeInfo{NodeType: mad.NodeSwitch, NumPorts: 4, NodeGUID: 0x10}, "hub")
	require.NoError(tb, err)
	for i, kind := range []mad.NodeType{mad.NodeCA, mad.NodeCA, mad.NodeCA, mad.NodeRouter} {
		node, err := fabric.Add(mad.NodeInfo{NodeType: kind, NumPorts: 1, NodeGUID: mad.GUID(0x101 + i), PartitionCap: 3}, "node")
		require.NoError(tb, err)
		port := node.Port(1)
		port.GUID, port.Width, port.Speed, port.Info.MTUCap = mad.GUID(i+1), mad.Width4x, mad.QDR, mad.MTU2048
		port.Connect(&hub.Ports[i+1])
	}
	fabric.Local = hub.Ports[1].Peer
	return fabric
}

func plan(tb testing.TB, text string, options partition.Options) *partition.Plan {
	tb.Helper()
	plan, err := read(tb, text).Plan(star(tb), options)
	require.NoError(tb, err)
	return plan
}

func drawPolicy(t *rapid.T, guids []mad.GUID) *partition.Policy {
	member := rapid.Custom(func(t *rapid.T) partition.Member {
		m := partition.Member{
			Ports:      partition.Keyword(max(0, rapid.IntRange(-5, 5).Draw(t, "keyword"))),
			Membership: partition.Membership(rapid.IntRange(0, 2).Draw(t, "membership")),
			Index0:     rapid.Bool().Draw(t, "index0"),
		}
		if m.Ports == 0 {
			m.GUID = rapid.SampledFrom(guids).Draw(t, "guid")
		}
		return m
	})
	policy := &partition.Policy{}
	keys := rapid.SampledFrom([]mad.PKey{1, 2, 0x100, 0x7ffe, 0x7fff})
	for _, key := range rapid.SliceOfNDistinct(keys, 1, 5, rapid.ID).Draw(t, "keys") {
		members := append([]partition.Member(nil), rapid.SliceOfN(member, 0, 4).Draw(t, "members")...)
		require.NoError(t, policy.Add(partition.Partition{Key: key, Members: members}))
	}
	return policy
}

func TestPlanKeys(t *testing.T) {
	type keys = []mad.PKey
	for text, want := range map[string][5]keys{ // manager, host 2, host 3, router, switch
		"a=1 : 0x99;":                   {{0xffff}, {0x7fff}, {0x7fff}, {0x7fff}, {0x7fff}},
		"Default : ALL=limited;":        {{0xffff}, {0x7fff}, {0x7fff}, {0x7fff}, {0x7fff}},
		"Default : 3, ALL=full, 2;":     {{0xffff}, {0x7fff}, {0xffff}, {0xffff}, {0xffff}},
		"a=1 : ALL_CAS, SELF=full;":     {{0xffff, 0x8001}, {0x7fff, 1}, {0x7fff, 1}, {0x7fff}, {0x7fff}},
		"a=1 : ALL_R; b=2 : ALL_S;":     {{0xffff}, {0x7fff}, {0x7fff}, {0x7fff, 1}, {0x7fff, 2}},
		"a=1 : 2=both; b=0x100 : 2;":    {{0xffff}, {0x7fff, 0x100, 1, 0x8001}, {0x7fff}, {0x7fff}, {0x7fff}},
		"a=1,indx0 : 2, 3; a=1 : 3;":    {{0xffff}, {1, 0x7fff}, {0x7fff, 1}, {0x7fff}, {0x7fff}},
		"a=2,indx0 : 2; b=1,indx0 : 2;": {{0xffff}, {1, 2, 0x7fff}, {0x7fff}, {0x7fff}, {0x7fff}},
	} {
		p := plan(t, text, partition.Options{AllowBoth: true})
		assert.Equal(t, want, [5]keys{p.Keys(1), p.Keys(2), p.Keys(3), p.Keys(4), p.Keys(0x10)}, text)
		assert.Nil(t, p.Keys(0x99))
	}
	assert.Equal(t, keys{0xffff, 0x8001}, plan(t, "a=1 : 2=both;", partition.Options{Self: 2}).Keys(2))
}

func TestTheIndexAgreesWithThePlan(t *testing.T) {
	fabric := star(t)
	rapid.Check(t, func(t *rapid.T) {
		policy := drawPolicy(t, []mad.GUID{1, 2, 3, 4, 0x99})
		plan, err := policy.Plan(fabric, partition.Options{})
		require.NoError(t, err)
		for port := range fabric.EndPorts() {
			var keys []mad.PKey
			for _, seat := range policy.Index().Seats(port.GUID, port.Node.Info.NodeType, port == fabric.Local) {
				if seat.Membership != partition.Limited {
					seat.Key = seat.Key.Full()
				}
				keys = append(keys, seat.Key)
			}
			require.ElementsMatch(t, plan.Keys(port.GUID), keys)
		}
	})
}

func TestLookupsAgreeWithTheKeys(t *testing.T) {
	fabric, guids := star(t), []mad.GUID{1, 2, 3, 4, 0x10, 0x99}
	rapid.Check(t, func(t *rapid.T) {
		plan, err := drawPolicy(t, guids).Plan(fabric, partition.Options{AllowBoth: rapid.Bool().Draw(t, "both")})
		require.NoError(t, err)
		require.Equal(t, mad.DefaultPKey.Full(), plan.Key(1, mad.DefaultPKey))
		for _, a := range guids {
			for _, b := range guids {
				talk := slices.ContainsFunc(plan.Keys(a), func(key mad.PKey) bool { return slices.ContainsFunc(plan.Keys(b), key.Matches) })
				why := plan.Explain(a, b)
				require.Equal(t, talk, why.CanTalk())
				for _, shared := range why.Partitions {
					key := plan.Key(a, shared)
					require.Contains(t, plan.Keys(a), key)
					require.True(t, key.Matches(plan.Key(b, shared)))
					require.Equal(t, key.Base(), plan.Partition(key).Key)
				}
			}
		}
	})
}

func TestLookupsDoNotAllocate(t *testing.T) {
	p := plan(t, "a=1 : ALL=full; b=2 : 2;", partition.Options{})
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		p.Partition(p.Key(3, 1))
	}))
	assert.Nil(t, p.Partition(3))
}

func TestPlanGroups(t *testing.T) {
	const text = "a=1,ipoib,sl=2,mtu=5 : mgid=ff12:601b::16,sl=1\n ALL; b=2,ipoib,Q_Key=7 : ALL; c=3 : ALL;"
	want := []partition.PlannedGroup{
		{PKey: 0x8001, Group: partition.Group{MGID: gid("ff12:401b:8001::ffff:ffff"), SL: 2, MTU: mad.MTU4096, Rate: mad.Rate10, QKey: 0xb1b}, DefaultRate: true},
		{PKey: 0x8001, Group: partition.Group{MGID: gid("ff12:601b:8001::16"), SL: 1, MTU: mad.MTU4096, Rate: mad.Rate10, QKey: 0xb1b}, DefaultRate: true},
		{PKey: 0x8002, Group: partition.Group{MGID: gid("ff12:401b:8002::ffff:ffff"), MTU: mad.MTU2048, Rate: mad.Rate10, QKey: 7}, DefaultMTU: true, DefaultRate: true},
	}
	assert.Equal(t, want, plan(t, text, partition.Options{}).Groups())

	flat := plan(t, text, partition.Options{IgnoreSLs: true})
	assert.Zero(t, flat.Partition(1).SL)
	assert.Zero(t, flat.Groups()[0].SL)
}

func TestEdits(t *testing.T) {
	original := read(t, "Default : ALL, 2=full; a=1 : 2, 3, 2; open=2 : ALL_CAS=full, 2;")
	policy := original.Clone()
	require.NoError(t, policy.RemoveMember(0x7fff, 2))
	require.NoError(t, policy.RemoveMember(0x8001, 2))
	require.NoError(t, policy.AddMember(1, partition.Member{GUID: 3, Membership: partition.Full}))
	require.ErrorContains(t, policy.RemoveMember(2, 2), "ALL_CAS=full")
	require.NoError(t, policy.Remove(2))

	require.ErrorIs(t, policy.Remove(2), partition.ErrNotFound)
	require.ErrorIs(t, policy.RemoveMember(2, 2), partition.ErrNotFound)
	require.ErrorIs(t, policy.AddMember(2, partition.Member{GUID: 3}), partition.ErrNotFound)
	require.ErrorIs(t, policy.Add(partition.Partition{Key: 0x8001}), partition.ErrExists)
	require.Error(t, policy.AddMember(1, partition.Member{}))
	require.Error(t, policy.Add(partition.Partition{Key: 0x8000}))
	require.Error(t, policy.Add(partition.Partition{Key: 5, Name: "x=0x7fff:ALL=full;y"}))

	assert.Equal(t, read(t, "Default : ALL; a=1 : 3=full;").Partitions, policy.Partitions)
	assert.Equal(t, read(t, "a=1 : 2, 3, 2;").Partitions[0], original.Partitions[1], "the clone shares nothing")

	policy.Partitions = append(policy.Partitions, partition.Partition{Key: 0x8001})
	require.ErrorContains(t, policy.Validate(), "same key")
}

func TestCheck(t *testing.T) {
	const base = "Default : ALL, SELF=full;\n"
	assert.Empty(t, read(t, base+"a=1,ipoib : 2=full, 3;").Check(star(t), partition.Options{}))
	for text, want := range map[string]string{
		"a=1 : 2=full;":                                      "default partition is not defined",
		"Default : ALL=full; a=1 : 2=full;":                  "lets hosts talk whatever their other partitions",
		"Default : SELF=full, ALL;":                          "OpenSM needs SELF=full",
		base + "a=1 : ;":                                     "has no member",
		base + "a=1 : 2, 3;":                                 "only limited members",
		base + "a=1 : 2=both;":                               "allow_both_pkeys is off",
		base + "a=1,sl=3 : 2=full;":                          "QoS is off",
		base + "a=1,sl=3 : 2=full; a=1 : 3;":                 "p.conf:2:20: partition \"a\" (0x0001) goes from SL 3 to SL 0",
		base + "a=1 : 2=limited, ALL=full;":                  "=limited has no effect: ALL=full comes later",
		base + "a=1 : 2=full; b=0x8001 : 3=full;":            "the two are one partition",
		base + "a : 2=full;":                                 "names no key",
		base + "a=1,indx0 : 2=f; b=2,indx0 : 2=f;":           "the second gets index 0",
		base + "a=1 : 2=f, mgid=ff12:401b::1,mtu=5;":         "is left out",
		base + "a=1,mtu=4K : 2=full;":                        "p.conf:2:9: OpenSM knows no units, and misreads mtu=4K: write mtu=5",
		base + "a=1,rate=40G : 2=full;":                      "write rate=7",
		base + "a=1 : 2=full\n;":                             `p.conf:3:1: OpenSM reads past a ";" with nothing before it`,
		base + "a=1 : 2=f, mgid=ff12::1;":                    "an mgid with no flag",
		base + "a=1 : 2=f, mgid=ff12::1 # sl=1\nNONE;":       "flags for this group from a comment",
		base + "a=1,ind : 2=full;":                           "write indx0 in full",
		base + "a=1 : 2=f, ALL_VCAS;":                        "OpenSM may reject the file",
		base + "a=1 : 2=f; a=2 : 3=f; a : 2=f;":              "several partitions have this name",
		base + "a=1 : " + strings.Repeat("2=f,", 1024) + ";": "OpenSM breaks this line",
		base + "a=1 : 0x99=full;":                            "not on the fabric",
		base + "a=1 : 0x102=full;":                           "lists the node GUID",
		base + "a=1 : 2=f; b=2 : 2=f; c=3 : 2=f;":            "is given 4 keys but has room for 3",
		base + "a=1,ipoib,mtu=5 : 2=full;":                   "its MTU is 2048 and the group needs 4096",
		base + "a=1,ipoib,rate=12 : 2=full;":                 "runs at 40 Gb/s and the group needs 56 Gb/s",
	} {
		warnings := read(t, text).Check(star(t), partition.Options{IgnoreSLs: true})
		assert.Len(t, warnings, 1, text)
		require.ErrorContains(t, errors.Join(warnings...), want, text)
	}
}

func TestWithoutQoSGroupsLeaveThePartitionsSL(t *testing.T) {
	policy := read(t, "a=1, ipoib, sl=2, Q_Key=7 : mgid=ff12::1,\nmgid=ff12::2, sl=3\nALL=full;")
	plan, err := policy.Plan(star(t), partition.Options{IgnoreSLs: true})
	require.NoError(t, err)
	var levels []mad.SL
	for _, group := range plan.Groups() {
		levels = append(levels, group.SL)
	}
	assert.Equal(t, []mad.SL{0, 0, 3}, levels)
}

// BenchmarkPlan plans 8,192 hosts in 1,000 partitions, and fits each port's table.
func BenchmarkPlan(b *testing.B) {
	fabric, err := topology.Load("ft3-8k")
	require.NoError(b, err)
	for _, each := range []int{1, 16} {
		policy := &partition.Policy{Partitions: make([]partition.Partition, 1000)}
		for i := range policy.Partitions {
			policy.Partitions[i] = partition.Partition{Key: mad.PKey(i + 1), IPoIB: true}
		}
		hosts := 0
		for port := range fabric.EndPorts() {
			if port.Node.IsSwitch() {
				continue
			}
			hosts++
			for i := range each {
				part := &policy.Partitions[(hosts+61*i)%1000]
				part.Members = append(part.Members, partition.Member{GUID: port.GUID, Membership: partition.Full})
			}
		}
		require.Equal(b, 8192, hosts)
		for _, fit := range []bool{false, true} {
			b.Run(fmt.Sprintf("partitions-per-host=%d/fit=%v", each, fit), func(b *testing.B) {
				for b.Loop() {
					plan, err := policy.Plan(fabric, partition.Options{})
					require.NoError(b, err)
					for port := range fabric.EndPorts() {
						if fit {
							partition.Fit([]mad.PKey{0xffff}, plan.Keys(port.GUID), 128)
						}
					}
				}
			})
		}
	}
}
