package lids_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/lids"
)

func TestAssign(t *testing.T) {
	for name, c := range map[string]struct {
		ports  []lids.Port
		memory lids.Memory
		want   []mad.LID
	}{
		"urgent ports first, then by GUID": {
			ports: []lids.Port{{GUID: 2}, {GUID: 1}, {GUID: 3, Urgent: true}}, want: []mad.LID{3, 2, 1},
		},
		"a rebooted port gets its LID back": {
			ports: []lids.Port{{GUID: 1}}, memory: lids.Memory{1: 7}, want: []mad.LID{7},
		},
		"a LID in use outranks memory": {
			ports: []lids.Port{{GUID: 1}, {GUID: 2, Current: 7, InUse: true}}, memory: lids.Memory{1: 7, 2: 9}, want: []mad.LID{1, 7},
		},
		"memory settles a clash": {
			ports:  []lids.Port{{GUID: 1, Current: 7, InUse: true}, {GUID: 2, Current: 7, InUse: true}},
			memory: lids.Memory{2: 7}, want: []mad.LID{1, 7},
		},
		"a newcomer does not take an absent port's LID": {
			ports: []lids.Port{{GUID: 1, Current: 1}}, memory: lids.Memory{2: 1}, want: []mad.LID{2},
		},
		"ranges are aligned": {
			ports: []lids.Port{{GUID: 1, Urgent: true}, {GUID: 2, LMC: 2, Current: 6, InUse: true}, {GUID: 3}}, want: []mad.LID{1, 4, 2},
		},
		"a multicast LID is no address": {
			ports: []lids.Port{{GUID: 1, Current: 0xffff, InUse: true}}, want: []mad.LID{1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := lids.Assign(c.ports, c.memory)
			require.Equal(t, c.want, got)
		})
	}
}

func TestAbsentPortsGiveWayWhenLIDsRunOut(t *testing.T) {
	const ranges = int(mad.MaxUnicastLID+1)/128 - 1
	ports := make([]lids.Port, ranges+1)
	for i := range ports {
		ports[i] = lids.Port{GUID: mad.GUID(i + 1), LMC: 7}
	}
	got, memory := lids.Assign(ports, lids.Memory{0xabcd: 128})
	require.Equal(t, []mad.LID{128, 0}, got[ranges-1:])
	require.Len(t, memory, ranges)
	require.NotContains(t, memory, mad.GUID(0xabcd))
}

func TestAssignmentsAreDisjointStableAndOrderless(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lid := rapid.Map(rapid.IntRange(0, 40), func(n int) mad.LID { return mad.LID(n) })
		ports, memory := make([]lids.Port, rapid.IntRange(1, 20).Draw(t, "ports")), lids.Memory{}
		for i := range ports {
			ports[i] = lids.Port{
				GUID: mad.GUID(i + 1), LMC: mad.LMC(rapid.IntRange(0, 2).Draw(t, "lmc")),
				Current: lid.Draw(t, "current"), InUse: rapid.Bool().Draw(t, "in use"),
			}
			memory[mad.GUID(rapid.IntRange(1, 30).Draw(t, "remembered"))] = mad.LID(3*i + 1)
		}
		got, kept := lids.Assign(ports, memory)
		owned := map[mad.LID]bool{0: true}
		for i, base := range got {
			for offset := range mad.LID(ports[i].LMC.Count()) {
				require.False(t, owned[base+offset])
				owned[base+offset] = true
			}
		}
		reversed := slices.Clone(ports)
		slices.Reverse(reversed)
		again, _ := lids.Assign(reversed, memory)
		slices.Reverse(again)
		require.Equal(t, got, again)
		for i := range ports {
			ports[i].Current, ports[i].InUse = 0, false
		}
		afterPowerCut, _ := lids.Assign(ports, kept)
		require.Equal(t, got, afterPowerCut)
	})
}
