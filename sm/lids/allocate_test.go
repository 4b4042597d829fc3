package lids

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ibkit/ibkit/mad"
)

func TestAssign(t *testing.T) {
	for name, c := range map[string]struct {
		ports  []request
		memory Memory
		want   []mad.LID
	}{
		"urgent ports first, then by GUID": {
			ports: []request{{guid: 2}, {guid: 1}, {guid: 3, urgent: true}}, want: []mad.LID{3, 2, 1},
		},
		"a rebooted port gets its LID back": {
			ports: []request{{guid: 1}}, memory: Memory{1: 7}, want: []mad.LID{7},
		},
		"a LID in use outranks memory": {
			ports: []request{{guid: 1}, {guid: 2, current: 7, inUse: true}}, memory: Memory{1: 7, 2: 9}, want: []mad.LID{1, 7},
		},
		"memory settles a clash": {
			ports:  []request{{guid: 1, current: 7, inUse: true}, {guid: 2, current: 7, inUse: true}},
			memory: Memory{2: 7}, want: []mad.LID{1, 7},
		},
		"a newcomer does not take an absent port's LID": {
			ports: []request{{guid: 1, current: 1}}, memory: Memory{2: 1}, want: []mad.LID{2},
		},
		"ranges are aligned": {
			ports: []request{{guid: 1, urgent: true}, {guid: 2, lmc: 2, current: 6, inUse: true}, {guid: 3}}, want: []mad.LID{1, 4, 2},
		},
		"a multicast LID is no address": {
			ports: []request{{guid: 1, current: 0xffff, inUse: true}}, want: []mad.LID{1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := allocate(c.ports, c.memory)
			require.Equal(t, c.want, got)
		})
	}
}

func TestAbsentPortsGiveWayWhenLIDsRunOut(t *testing.T) {
	const ranges = int(mad.MaxUnicastLID+1)/128 - 1
	ports := make([]request, ranges+1)
	for i := range ports {
		ports[i] = request{guid: mad.GUID(i + 1), lmc: 7}
	}
	got, memory := allocate(ports, Memory{0xabcd: 128})
	require.Equal(t, []mad.LID{128, 0}, got[ranges-1:])
	require.Len(t, memory, ranges)
	require.NotContains(t, memory, mad.GUID(0xabcd))
}

func TestAssignmentsAreDisjointStableAndOrderless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lid := rapid.Map(rapid.IntRange(0, 40), func(n int) mad.LID { return mad.LID(n) })
		ports, memory := make([]request, rapid.IntRange(1, 20).Draw(t, "ports")), Memory{}
		for i := range ports {
			ports[i] = request{
				guid: mad.GUID(i + 1), lmc: mad.LMC(rapid.IntRange(0, 2).Draw(t, "lmc")),
				current: lid.Draw(t, "current"), inUse: rapid.Bool().Draw(t, "in use"),
			}
			memory[mad.GUID(rapid.IntRange(1, 30).Draw(t, "remembered"))] = mad.LID(3*i + 1)
		}
		got, kept := allocate(ports, memory)
		owned := map[mad.LID]bool{0: true}
		for i, base := range got {
			for offset := range mad.LID(ports[i].lmc.Count()) {
				require.False(t, owned[base+offset])
				owned[base+offset] = true
			}
		}
		reversed := slices.Clone(ports)
		slices.Reverse(reversed)
		again, _ := allocate(reversed, memory)
		slices.Reverse(again)
		require.Equal(t, got, again)
		for i := range ports {
			ports[i].current, ports[i].inUse = 0, false
		}
		afterPowerCut, _ := allocate(ports, kept)
		require.Equal(t, got, afterPowerCut)
	})
}
