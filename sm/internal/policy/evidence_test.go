package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

func TestJudge(t *testing.T) {
	backup := started(t, "red=0x10 : 1=full, 2=full, SELF=full;")
	later := edit(t, edit(t, backup, 1, revoke(red, 1)), 1, admit(red, 3))
	old, now := holdings(backup.Policy()), holdings(later.Policy())

	assert.Equal(t, []Difference{{1, mad.NodeCA, red, 0, red.Full()}, {3, mad.NodeCA, red, red.Full(), 0}}, Judge(backup, now))
	assert.Empty(t, Judge(later, old), "the change was interrupted")
	assert.Equal(t, []mad.PKey{red}, later.Revoking())
	assert.Empty(t, Judge(backup, holdings(partition.Default())), "an open fabric has nothing to lose")

	settled := later.Settling(later, attendance(1))
	assert.Equal(t, []Difference{{3, mad.NodeCA, red, 0, red.Full()}}, Judge(settled, old), "only the host that was away is excused")
	assert.Empty(t, settled.Revoking())
	assert.Empty(t, settled.Settling(settled, attendance()).Pending())
	assert.Empty(t, Judge(edit(t, later, 1, admit(red, 1)).Settling(later, attendance()), now), "a later change stays pending")

	for name, port := range map[string]Holding{
		"a former master":               {Port: 5, Keys: []mad.PKey{0xffff, red.Full()}, Capacity: 8, Manager: true},
		"a full table":                  {Port: 1, Keys: []mad.PKey{0x7fff}, Capacity: 1},
		"a host that writes its table":  {Port: 5, Keys: []mad.PKey{0x7fff, blue}, Capacity: 8, Enforced: []mad.PKey{0x7fff}},
		"a host that holds either kind": {Port: 1, Keys: []mad.PKey{0x7fff, red, red.Full()}, Capacity: 8},
	} {
		port.Kind = mad.NodeCA
		assert.Empty(t, Judge(backup, []Holding{port}), name)
	}
	assert.Len(t, Judge(backup, []Holding{{Port: 5, Kind: mad.NodeCA, Keys: []mad.PKey{0xffff, blue}, Capacity: 8, Manager: true}}), 1)
}

func TestARemovalAwaitsAPortThatNoMasterHasSeen(t *testing.T) {
	before := started(t, "red=0x10 : 1=full, 2=full;")
	s := edit(t, edit(t, before, 1, revoke(red, 1)), 1, admit(red, 3))
	assert.Empty(t, Judge(s.Settling(s, Attendance{Incomplete: true}), holdings(before.Policy())), "it may be a pod on a host that has not been read")
	for range 2 {
		s = s.Settling(s, Attendance{Holds: map[mad.GUID]bool{2: true}})
	}
	assert.Equal(t, []Difference{{3, mad.NodeCA, red, 0, red.Full()}}, Judge(s, holdings(before.Policy())), "only the removal is kept")
	assert.Equal(t, []mad.PKey{red}, s.Missed())
	assert.Empty(t, s.Revoking(), "it holds no admission back")
	assert.Empty(t, s.Settling(s, attendance()).Pending())
}

func TestOnlyTheLatestRemovalsOfUnknownPortsStayPending(t *testing.T) {
	const oldest mad.GUID = 100
	var pods []string
	for i := range mad.GUID(mostUnknown) {
		pods = append(pods, (oldest + 1 + i).String())
	}
	s := started(t, fmt.Sprintf("red=0x10 : %v; blue=0x11 : %s;", oldest, strings.Join(pods, ",")))
	s = edit(t, s, 1, revoke(red, oldest))
	s = s.Settling(s, attendance())
	require.Equal(t, []mad.PKey{red}, s.Pending())
	s = edit(t, s, 1, func(p *partition.Policy) error { return p.Remove(blue) })
	s = s.Settling(s, attendance())
	assert.Equal(t, []mad.PKey{blue}, s.Pending())
	assert.Len(t, s.entries[blue].pending, mostUnknown)
}

func TestHolds(t *testing.T) {
	s := started(t, "red=0x10 : 1=full, 2=full; blue=0x11 : 1=full;")
	planned, had := []mad.PKey{0x7fff, red.Full(), blue.Full()}, []mad.PKey{0x7fff, red.Full(), 0x8012}
	assert.Equal(t, planned, s.Hold().Allowed(s, 1, planned, had))

	contradicted := s.Holding(1, Hold{Contradicted: true})
	assert.Equal(t, had, contradicted.Hold().Allowed(contradicted, 1, planned, had))
	assert.Equal(t, []mad.PKey{0x7fff}, contradicted.Hold().Allowed(contradicted, 1, planned, nil))
	assert.Equal(t, []mad.PKey{0x7fff, 0x8012}, contradicted.Hold().Allowed(edit(t, contradicted, 1, revoke(red, 1)), 1, []mad.PKey{0x7fff, blue.Full()}, had))

	behind := edit(t, s, 1, admit(red, 3)).Holding(1, Hold{Awaited: []mad.GUID{peer}})
	assert.Equal(t, had[:2], behind.Hold().Allowed(behind, 1, planned, had))
	assert.Equal(t, planned[:1], behind.Hold().Allowed(behind, 3, planned[:2], nil), "the other master may have revoked it")
	assert.Equal(t, planned[:2], behind.Hold().Allowed(edit(t, behind, 1, admit(red, 4)), 4, planned[:2], nil))

	assert.Equal(t, Hold{}, behind.Merge(behind.Holding(1, Hold{})).Hold())
	merged := edit(t, edit(t, edit(t, s, 2, revoke(red, 2)), 2, admit(red, 5)), 2, admit(red, 4)).Merge(behind)
	assert.Equal(t, behind.Hold().Awaited, merged.Hold().Awaited)
	assert.Equal(t, planned[:1], merged.Hold().Allowed(merged, 4, planned[:2], nil), "another copy's admission may be old")
}

func TestAdoptingNamesNoPortThatIsAway(t *testing.T) {
	s := started(t, "red=0x10 : 1=full, 2=full, 6=full;")
	adopted := Adopt(s, 1, holdings(conf(t, closed+"red=0x10 : 2=full, 3=full; blue=0x11 : 4=full;"))[:5])
	assert.Equal(t, []mad.GUID{2, 3}, members(adopted, red))
	assert.Equal(t, []mad.GUID{4}, members(adopted, blue))
}

func TestAMergeExplainsNoEvidenceAway(t *testing.T) {
	const text = "red=0x10 : 1=full, 2=full;"
	backup := started(t, text)
	ports := holdings(edit(t, backup, 1, revoke(red, 1)).Policy())
	lacking := []Difference{{1, mad.NodeCA, red, 0, red.Full()}}
	held := New().Holding(2, Hold{Contradicted: true})
	for name, side := range map[string]*State{
		"an emptied store under a hold":      held,
		"the same after a reload":            held.Reassuming(2, file(t, text)),
		"a removal with the store unread":    edit(t, New().Assuming(file(t, "red=0x10 : 6=full;")), 2, revoke(red, 6)),
		"an older file that is under a hold": started(t, "red=0x10 : 2=full;").Holding(2, Hold{Contradicted: true}),
	} {
		later := backup
		if side.HasFile() {
			later = started(t, "red=0x10 : 2=full;").Imposing(1, first, file(t, text))
			later = later.Settling(later, attendance())
		}
		assert.Equal(t, lacking, Judge(side.Merge(later).Replacing(side), ports), name)
		assert.Equal(t, lacking, Judge(later.Merge(side), ports), name)
	}

	admitted := edit(t, backup, 1, admit(red, 3))
	otherSide := edit(t, backup, 2, revoke(red, 1))
	assert.Empty(t, Judge(otherSide.Merge(admitted.Settling(admitted, attendance())), ports), "each side of a split has given its ports its own policy")
}

func TestAHoldRemembersThatItIsDueForAnotherLook(t *testing.T) {
	s := started(t, "red=0x10 : 1=full;")
	amended := s.Holding(1, Hold{Contradicted: true, Amended: true})
	stored, err := Decode(Encode(amended).Values(), noFile())
	require.NoError(t, err)
	assert.Equal(t, amended.Hold(), stored.Hold())
	assert.True(t, amended.Merge(edit(t, s, 2, admit(red, 2))).Hold().Amended)
	assert.False(t, amended.Merge(s.Holding(2, Hold{Contradicted: true})).Hold().Amended, "the other copy has been compared")
}

func TestAHoldKeepsItsDifferencesUntilAnotherCopyAccountsForThem(t *testing.T) {
	s, lacking := started(t, "red=0x10 : 1=full, 2=full;"), []Difference{{1, mad.NodeCA, red, 0, red.Full()}}
	stored, err := Decode(Encode(s.Holding(1, Hold{Contradicted: true, Differences: lacking})).Values(), noFile())
	require.NoError(t, err)
	held, revoked := stored.State, edit(t, s, 2, revoke(red, 1))
	for name, c := range map[string]struct {
		other *State
		left  int
	}{
		"another change":                   {edit(t, s, 2, revoke(red, 2)), 1},
		"the removal":                      {revoked.Settling(revoked, attendance()), 0},
		"its keys were withheld":           {s.Withholding(2, []mad.GUID{1}), 0},
		"they were withheld under my hold": {held.Withholding(2, []mad.GUID{1}), 1},
	} {
		mine := edit(t, held, 1, revoke(red, 2))
		assert.Len(t, mine.Merge(c.other).Hold().Differences, c.left, name)
		assert.Len(t, c.other.Merge(mine).Hold().Differences, c.left, name)
	}

	ports := holdings(revoked.Policy())
	assert.Empty(t, Erased(held, ports))
	assert.Equal(t, lacking, Erased(held, ports[1:]), "the port is away")
	assert.Equal(t, lacking, Erased(held.Withholding(1, []mad.GUID{1}), ports), "the port has restarted")
}
