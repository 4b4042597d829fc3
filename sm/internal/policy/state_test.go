package policy

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

const (
	red, blue   mad.PKey = 0x10, 0x11
	first, peer mad.GUID = 0xa, 0xb
	closed               = "Default=0x7fff : ALL=limited, SELF=full;\n"
)

func conf(t testing.TB, text string) *partition.Policy {
	policy, err := partition.Read(strings.NewReader(text))
	require.NoError(t, err)
	return policy
}

func file(t testing.TB, text string) *File { return NewFile(conf(t, closed+text)) }

// started has a file in force that both managers have, and that the ports hold.
func started(t testing.TB, text string) *State {
	f := file(t, text)
	s := New().Offering(1, first, f).Noting(peer, f.Digest())
	return s.Settling(s, attendance())
}

func edit(t testing.TB, s *State, author Author, change func(*partition.Policy) error) *State {
	wanted := s.Policy().Clone()
	require.NoError(t, change(wanted))
	return s.Editing(author, s.Diff(wanted))
}

func admit(key mad.PKey, port mad.GUID) func(*partition.Policy) error {
	return func(p *partition.Policy) error {
		return p.AddMember(key, partition.Member{GUID: port, Membership: partition.Full})
	}
}

func revoke(key mad.PKey, port mad.GUID) func(*partition.Policy) error {
	return func(p *partition.Policy) error { return p.RemoveMember(key, port) }
}

func create(key mad.PKey, port mad.GUID) func(*partition.Policy) error {
	return func(p *partition.Policy) error {
		return p.Add(partition.Partition{Key: key, Members: []partition.Member{{GUID: port, Membership: partition.Full}}})
	}
}

func remove(key mad.PKey) func(*partition.Policy) error {
	return func(p *partition.Policy) error { return p.Remove(key) }
}

// holdings returns what hosts 1 to 6 and the switch 7 hold under a policy.
func holdings(policy *partition.Policy) []Holding {
	ports := make([]Holding, 7)
	for i := range ports {
		ports[i] = Holding{Port: mad.GUID(i + 1), Kind: mad.NodeCA, Capacity: 32}
	}
	ports[6].Kind = mad.NodeSwitch
	plan := planFor((&State{policy: policy}), ports)
	for i := range ports {
		ports[i].Keys = slices.Sorted(slices.Values(plan.Keys(ports[i].Port)))
	}
	return ports
}

// attendance knows the ports of holdings.
func attendance(away ...mad.GUID) Attendance {
	holds := map[mad.GUID]bool{}
	for _, port := range holdings(partition.Default()) {
		holds[port.Port] = !slices.Contains(away, port.Port)
	}
	return Attendance{Holds: holds}
}

func members(s *State, key mad.PKey) (ports []mad.GUID) {
	for _, port := range holdings(s.Policy()) {
		if slices.Contains(port.Keys, key.Full()) {
			ports = append(ports, port.Port)
		}
	}
	return ports
}

func TestEditsOutliveChangesOfTheFile(t *testing.T) {
	s := started(t, "red=0x10, ipoib : 1=full, 2=full, 3=full;")
	s = edit(t, edit(t, edit(t, s, 1, revoke(red, 1)), 1, admit(red, 4)), 1, create(blue, 5))

	s = s.Offering(1, first, file(t, "red=0x10, ipoib : 1=full, 2=full, 6=full;"))
	assert.Equal(t, []mad.GUID{2, 4, 6}, members(s, red))
	assert.Equal(t, []mad.GUID{5}, members(s, blue))

	cut := file(t, "")
	s = s.Offering(1, first, cut)
	assert.Equal(t, []mad.GUID{4}, members(s, red))
	assert.True(t, s.Policy().Partition(red).IPoIB, "the members that stay keep their broadcast group")
	assert.Equal(t, []string{`the file no longer defines partition "red" (0x0010), and edits keep it`}, Overrides(s, cut))

	clash := file(t, "red=0x10 : 1=full, 2=full; other=0x11 : 6=full;")
	s = s.Offering(1, first, clash)
	assert.Equal(t, []mad.GUID{2, 4}, members(s, red))
	assert.Equal(t, []mad.GUID{5}, members(s, blue), "two tenants with one key are not joined")
	assert.Equal(t, []string{
		`the file grants 0x0000000000000001=full in partition "red" (0x0010), which an edit has removed`,
		`the file's partition "other" (0x0011) has no effect, since an edit has created one with that key`,
	}, Overrides(s, clash))
	assert.Equal(t, Origin{
		InFile: true, Written: []partition.Member{{GUID: 4, Membership: partition.Full}}, Dropped: []partition.Member{{GUID: 1}},
	}, OriginOf(s, red))

	s = s.Dropping(1, red)
	assert.Equal(t, []mad.GUID{1, 2}, members(s, red))
	assert.Equal(t, []mad.PKey{blue}, Edited(s))
}

func TestEditLeavesOtherMembersToTheFile(t *testing.T) {
	s := edit(t, started(t, "red=0x10 : 1=full, 2=full, 3=full;"), 1, func(p *partition.Policy) error {
		p.Partition(red).Members[0].Membership = partition.Limited
		slices.Reverse(p.Partition(red).Members)
		return nil
	})
	assert.Equal(t, []mad.GUID{3}, members(s.Offering(1, first, file(t, "red=0x10 : 1=full, 3=full;")), red))
}

func TestFileSpeaksOnlyByChanging(t *testing.T) {
	old, next, other := file(t, "red=0x10 : 1=full, 2=full;"), file(t, "red=0x10 : 2=full;"), file(t, "red=0x10 : 1=full, 3=full;")
	s := started(t, "red=0x10 : 1=full, 2=full;")
	assert.Same(t, s, s.Offering(2, peer, old))
	assert.Same(t, s, s.Offering(2, peer, NewFile(nil)))
	assert.Equal(t, FileNew, s.Standing(peer, next.Digest()))
	assert.Equal(t, FileOutdated, s.Standing(0xc, next.Digest()), "nothing is known of a new manager's file")

	s = s.Offering(1, first, next)
	assert.Same(t, s, s.Offering(2, peer, old))
	assert.Same(t, s, s.Offering(2, peer, other), "it would bring host 1 back")
	assert.Equal(t, []mad.GUID{1, 3}, members(s.Imposing(2, peer, other), red))
	assert.Equal(t, []mad.GUID{1, 3}, members(s.Noting(peer, next.Digest()).Offering(2, peer, other), red))
	assert.Equal(t, FileOutdated, s.Offering(1, first, old).Standing(peer, other.Digest()), "the file has been replaced since, and put back")
}

func TestSplit(t *testing.T) {
	type side func(*State, Author) *State
	edits := func(changes ...func(*partition.Policy) error) side {
		return func(s *State, author Author) *State {
			for _, change := range changes {
				s = edit(t, s, author, change)
			}
			return s
		}
	}
	reload := func(text string) side {
		return func(s *State, author Author) *State { return s.Offering(author, first, file(t, text)) }
	}
	for name, c := range map[string]struct {
		a, b side
		want []mad.GUID
	}{
		"both remove":              {edits(revoke(red, 1)), edits(revoke(red, 2), admit(red, 4)), []mad.GUID{3, 4}},
		"one takes a removal back": {edits(revoke(red, 1)), edits(revoke(red, 1), admit(red, 1)), []mad.GUID{2, 3}},
		"the partition goes":       {edits(remove(red)), edits(admit(red, 4)), nil},
		"the key is used again":    {edits(remove(red), create(red, 5)), edits(admit(red, 4)), []mad.GUID{5}},
		"a file and an edit":       {reload("red=0x10 : 1=full, 2=full, 5=full;"), edits(revoke(red, 1)), []mad.GUID{2, 5}},
		"two files":                {reload("red=0x10 : 1=full, 2=full;"), reload("red=0x10 : 2=full, 3=full, 4=full;"), []mad.GUID{2}},
		"a file with a keyword":    {reload("red=0x10 : ALL=full, 1=limited;"), reload("red=0x10 : 1=full, 4=full;"), []mad.GUID{4}},
		"a file drops it":          {reload(""), reload("red=0x10 : 4=full;"), nil},
	} {
		base := started(t, "red=0x10 : 1=full, 2=full, 3=full;")
		a, b := c.a(base, 2), c.b(base, 3)
		assert.Equal(t, c.want, members(a.Merge(b), red), name)
		assert.Equal(t, c.want, members(b.Merge(a), red), name)
		assert.Empty(t, Judge(a.Merge(b), holdings(b.Policy())), name)
	}
}

func randomPartition(random *rand.Rand, key mad.PKey) partition.Partition {
	part := partition.Partition{Key: key, IPoIB: random.IntN(2) == 0}
	for range random.IntN(6) {
		part.Members = append(part.Members, randomMember(random))
	}
	if random.IntN(4) == 0 {
		part.Name, part.SL, part.MTU = "tenant", 3, mad.MTU4096
		part.Groups = []partition.Group{{MGID: mad.GID{0xff, 0x12, 15: byte(key)}, SL: 1, Rate: mad.Rate10, QKey: 7, TClass: 2, FlowLabel: 9}}
	}
	return part
}

func randomMember(random *rand.Rand) partition.Member {
	member := partition.Member{GUID: mad.GUID(1 + random.IntN(6)), Membership: partition.Membership(random.IntN(3)), Index0: random.IntN(9) == 0}
	if random.IntN(5) == 0 {
		member.GUID, member.Ports = 0, partition.Keyword(1+random.IntN(5))
	}
	return member
}

var someKeys = []mad.PKey{red, blue, 0x12, mad.DefaultPKey}

func randomPolicy(random *rand.Rand) *partition.Policy {
	policy := new(partition.Policy)
	for _, i := range random.Perm(len(someKeys))[random.IntN(3):] {
		policy.Partitions = append(policy.Partitions, randomPartition(random, someKeys[i]))
	}
	return policy
}

func mutate(random *rand.Rand, policy *partition.Policy) {
	key := someKeys[random.IntN(len(someKeys))]
	switch part, n := policy.Partition(key), random.IntN(8); {
	case part == nil:
		policy.Partitions = append(policy.Partitions, randomPartition(random, key))
	case n == 0:
		_ = policy.Remove(key)
	case n == 1:
		*part = randomPartition(random, key)
	case n == 2:
		random.Shuffle(len(part.Members), func(i, j int) { part.Members[i], part.Members[j] = part.Members[j], part.Members[i] })
	case n < 6:
		_ = policy.RemoveMember(key, mad.GUID(1+random.IntN(6)))
	default:
		part.Members = slices.Insert(part.Members, random.IntN(len(part.Members)+1), randomMember(random))
	}
}

// Three copies are edited, reloaded, stored and merged at random.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(80) {
		random := rand.New(rand.NewPCG(seed, 0))
		copies := []*Stored{Encode(New()), Encode(New()), Encode(New())}
		for range 30 {
			i := random.IntN(len(copies))
			before := copies[i].State
			before = before.Settling(before, attendance())
			after := randomStep(t, random, before, Author(i+1), copies[random.IntN(len(copies))].State)
			if after.Revision().Count() > before.Revision().Count() {
				require.Empty(t, Judge(after.Succeeding(before), holdings(before.Policy())), "seed %d", seed)
			}
			if OnlyNarrows(Changes(before, after)) {
				for _, d := range Differences(after, holdings(before.Policy())) {
					require.Less(t, levelOfKey(d.Planned), levelOfKey(d.Held), "seed %d", seed)
				}
			}
			next := copies[i].Next(after)
			read, err := Decode(next.Values(), noFile())
			require.NoError(t, err)
			require.Empty(t, difference(read.State, after), "seed %d", seed)
			require.Equal(t, text(t, after), text(t, read.State), "seed %d", seed)
			copies[i] = []*Stored{next, read}[random.IntN(2)]
		}
		a, b, c := copies[0].State, copies[1].State, copies[2].State
		require.Equal(t, text(t, a.Merge(b).Merge(c)), text(t, c.Merge(a).Merge(b.Merge(a))), "seed %d", seed)
	}
}

func randomStep(t *testing.T, random *rand.Rand, s *State, author Author, other *State) *State {
	switch random.IntN(10) {
	case 0:
		return s.Imposing(author, first, NewFile(randomPolicy(random)))
	case 1:
		return s.Dropping(author, someKeys[random.IntN(len(someKeys))])
	case 2, 3:
		return s.Merge(other)
	case 4:
		ports := holdings(randomPolicy(random))
		adopted := Adopt(s, author, ports)
		require.Equal(t, ports, holdings(adopted.Policy()))
		return adopted
	}
	wanted := s.Policy().Clone()
	for range 1 + random.IntN(3) {
		mutate(random, wanted)
	}
	edited := s.Editing(author, s.Diff(wanted))
	require.Equal(t, holdings(wanted), holdings(edited.Policy()))
	require.Empty(t, edited.Diff(wanted), "repeating an edit changes nothing")
	return edited
}

func text(t testing.TB, s *State) string {
	text, err := s.Policy().MarshalText()
	require.NoError(t, err)
	return string(text)
}

// A host is a member unless some removal of it was not followed by an admission that had seen it.
func TestRemovalStandsUntilAnEditThatHasSeenIt(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		base := started(t, "red=0x10 : 1=full;")
		states := []*State{base, base, base}
		// These are sets of removals: those that each copy has seen, and those that it knows to be undone.
		var seen, undone [3]uint64
		for step := range 40 {
			i, j := random.IntN(3), random.IntN(3)
			switch {
			case i != j:
				states[i], seen[i], undone[i] = states[i].Merge(states[j]), seen[i]|seen[j], undone[i]|undone[j]
			case seen[i] == undone[i]:
				states[i], seen[i] = edit(t, states[i], Author(i+1), revoke(red, 1)), seen[i]|1<<step
			default:
				states[i], undone[i] = edit(t, states[i], Author(i+1), admit(red, 1)), seen[i]
			}
			require.Equal(t, seen[i] == undone[i], len(members(states[i], red)) == 1, "seed %d, step %d", seed, step)
		}
	}
}

func TestTwoSidesCannotGiveOneHostToTwoExclusivePartitions(t *testing.T) {
	s := started(t, "red=0x10, exclusive : 1=full; blue=0x11, exclusive : 2=full;")
	a, b := edit(t, edit(t, s, 1, admit(red, 3)), 1, admit(red, 5)), edit(t, s, 2, admit(blue, 4))
	hosts := map[mad.GUID]string{3: "gpu1", 4: "gpu1"}
	separated := Separating(a.Merge(b), a, b, 3, func(port mad.GUID) string { return hosts[port] })
	assert.Equal(t, edit(t, s, 1, admit(red, 5)).Policy(), separated.Policy())
}
