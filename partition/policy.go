package partition

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// Causes of a failed edit.
var (
	ErrNotFound = errors.New("no such partition")
	ErrExists   = errors.New("partition exists already")
	// ErrTooLarge means that a policy is past one of the limits of [Policy.Validate] or [Policy.CheckLimits].
	ErrTooLarge = errors.New("the policy is too large")
)

// Policy is a set of partitions. In the zero Policy no two hosts can talk.
type Policy struct {
	// Partitions have distinct keys.
	Partitions []Partition

	remarks []error // what the reader of a file noticed
}

// Partition is a set of ports that share a key.
type Partition struct {
	// Name is for people. It may be empty, and need not be unique.
	Name string
	// Key identifies the partition. Its membership bit is ignored.
	Key mad.PKey
	// SL is the service level of the partition's paths and of its broadcast group.
	SL mad.SL
	// IPoIB asks for the broadcast group, without which IP cannot run in the partition.
	IPoIB bool
	// MTU and Rate are those of the broadcast group: a smaller or slower port
	// cannot join it. Zero means not set: a manager keeps what a running group
	// has, and gives a new one 2048 bytes and 10 Gb/s.
	MTU  mad.MTU
	Rate mad.Rate
	// Exclusive keeps its hosts out of other exclusive partitions: a manager refuses such a change. It suits
	// tenants, and not what they share, such as storage. See [Policy.CheckExclusive].
	Exclusive bool
	// Members are applied in order: the last that covers a port decides.
	Members []Member
	// Groups are further multicast groups. One that has the MGID of the
	// broadcast group replaces it.
	Groups []Group
}

// Default returns the policy of a fabric that has none: every port is a full
// member of the default partition, which carries IPoIB.
func Default() *Policy {
	return &Policy{Partitions: []Partition{{
		Name: defaultName, Key: mad.DefaultPKey, IPoIB: true,
		Members: []Member{{Ports: All, Membership: Full}},
	}}}
}

const defaultName = "Default"

// Clone returns a copy that shares nothing with p.
func (p *Policy) Clone() *Policy {
	if p == nil {
		return nil
	}
	clone := &Policy{Partitions: slices.Clone(p.Partitions), remarks: p.remarks}
	for i := range clone.Partitions {
		part := &clone.Partitions[i]
		part.Members, part.Groups = slices.Clone(part.Members), slices.Clone(part.Groups)
	}
	return clone
}

// Partition returns the partition with the given key, or nil. The pointer is
// good until a partition is added or removed.
func (p *Policy) Partition(key mad.PKey) *Partition {
	for i := range p.Partitions {
		if p.Partitions[i].Key.Base() == key.Base() {
			return &p.Partitions[i]
		}
	}
	return nil
}

// Add adds a partition. It fails with [ErrExists] if the key is taken.
func (p *Policy) Add(part Partition) error {
	if other := p.Partition(part.Key); other != nil {
		return fmt.Errorf("%w: %v", ErrExists, other)
	}
	if err := part.validate(); err != nil {
		return err
	}
	part.Key = part.Key.Base()
	p.Partitions = append(p.Partitions, part)
	return nil
}

// Remove removes a partition, or fails with [ErrNotFound]. Removing the default
// partition leaves every port a limited member of it.
func (p *Policy) Remove(key mad.PKey) error {
	if p.Partition(key) == nil {
		return notFound(key)
	}
	p.Partitions = slices.DeleteFunc(p.Partitions, func(part Partition) bool { return part.Key.Base() == key.Base() })
	return nil
}

// AddMember adds a member to a partition, in place of any entry for the same
// GUID or keyword.
func (p *Policy) AddMember(key mad.PKey, member Member) error {
	part := p.Partition(key)
	if part == nil {
		return notFound(key)
	}
	if err := member.validate(); err != nil {
		return fmt.Errorf("partition %v: %w", part, err)
	}
	part.drop(member)
	part.Members = append(part.Members, member)
	return nil
}

// RemoveMember removes the entries that name a port, if there are any. It fails
// where a host would keep its access all the same, through [All] or [AllCAs].
func (p *Policy) RemoveMember(key mad.PKey, guid mad.GUID) error {
	part := p.Partition(key)
	if part == nil {
		return notFound(key)
	}
	if wide, ok := part.everyHost(); ok && (!part.isDefault() || wide.Membership != Limited) {
		return fmt.Errorf("port %v cannot leave partition %v, which has the member %v", guid, part, wide)
	}
	part.drop(Member{GUID: guid})
	return nil
}

func notFound(key mad.PKey) error { return fmt.Errorf("%w: %v", ErrNotFound, key.Base()) }

// Validate returns the first reason why p cannot be applied, or nil.
func (p *Policy) Validate() error {
	var taken [(mad.DefaultPKey + 1) / 8]uint8
	members, groups := 0, 0
	for i := range p.Partitions {
		part := &p.Partitions[i]
		if err := part.validate(); err != nil {
			return err
		}
		key := part.Key.Base()
		if taken[key/8]&(1<<(key%8)) != 0 {
			return fmt.Errorf("partitions %v and %v have the same key", p.Partition(key), part)
		}
		taken[key/8] |= 1 << (key % 8)
		members, groups = members+len(part.Members), groups+part.groupCount()
	}
	if members > textLimits.entries || groups > maxPolicyGroups {
		return fmt.Errorf("%w: it lists %d members and %d groups, and the limits are %d and %d", ErrTooLarge, members, groups, textLimits.entries, maxPolicyGroups)
	}
	return nil
}

// Index builds an index of the members.
func (p *Policy) Index() *Index { return p.indexOf(func(*Partition) bool { return true }) }

func (p *Policy) indexOf(chosen func(*Partition) bool) *Index {
	x := &Index{policy: p, named: map[mad.GUID][]entry{}}
	for i := range p.Partitions {
		if !chosen(&p.Partitions[i]) {
			continue
		}
		for j, member := range p.Partitions[i].Members {
			at := entry{int32(i), int32(j)}
			if member.Ports == 0 {
				x.named[member.GUID] = append(x.named[member.GUID], at)
			} else {
				x.keywords = append(x.keywords, at)
			}
		}
	}
	return x
}

// CheckExclusive fails with [ErrExclusive] if p has a host in two exclusive partitions. hostOf names the host of a port.
// If it is nil or returns "", the port counts as a host of its own.
//
// A conflict that before has too is let pass, so that it stands in the way of no other change. before may be nil.
func (p *Policy) CheckExclusive(before *Policy, hostOf func(mad.GUID) string) error {
	return rule{
		cause: ErrExclusive, hostOf: hostOf,
		concerns: func(part *Partition) bool { return part.Exclusive },
		claims:   func(seat Seat) bool { return seat.Exclusive },
	}.check(before, p)
}

// CheckIndex0 fails with [ErrIndex0] if two partitions of p want index 0 of one port. before is as for [Policy.CheckExclusive].
func (p *Policy) CheckIndex0(before *Policy) error {
	return rule{
		cause: ErrIndex0,
		concerns: func(part *Partition) bool {
			return slices.ContainsFunc(part.Members, func(m Member) bool { return m.Index0 })
		},
		claims: func(seat Seat) bool { return seat.Index0 },
	}.check(before, p)
}

// groupCount includes the broadcast group.
func (p *Partition) groupCount() int {
	broadcast := mad.IPoIBBroadcastGID(p.Key, mad.ScopeLink)
	if !p.IPoIB || slices.ContainsFunc(p.Groups, func(g Group) bool { return g.resolve(p.Key).MGID == broadcast }) {
		return len(p.Groups)
	}
	return len(p.Groups) + 1
}

// String gives the quoted name and the key.
func (p *Partition) String() string {
	if p.Name == "" {
		return p.Key.Base().String()
	}
	return fmt.Sprintf("%s (%v)", textfile.Quote(p.Name), p.Key.Base())
}

func (p *Partition) isDefault() bool { return p.Key.Base() == mad.DefaultPKey }

func (p *Partition) drop(like Member) {
	p.Members = slices.DeleteFunc(p.Members, func(m Member) bool { return m.GUID == like.GUID && m.Ports == like.Ports })
}

// everyHost returns the entry that decides for a host that p does not name.
func (p *Partition) everyHost() (Member, bool) {
	for _, member := range slices.Backward(p.Members) {
		if member.Ports.covers(mad.NodeCA) {
			return member, true
		}
	}
	return Member{}, false
}

var errDefaultExclusive = errors.New("the default partition cannot be exclusive, since every port is in it")

func (p *Partition) validate() error {
	err := validateName(p.Name)
	if !p.Key.IsValid() {
		err = errors.New("the key must be from 0x0001 to 0x7fff")
	}
	if p.Exclusive && p.isDefault() {
		err = errDefaultExclusive
	}
	if err == nil {
		err = p.broadcast().validate(p.Key)
	}
	for i := 0; err == nil && i < len(p.Members); i++ {
		err = p.Members[i].validate()
	}
	for i := 0; err == nil && i < len(p.Groups); i++ {
		err = p.Groups[i].validate(p.Key)
	}
	if err != nil {
		return fmt.Errorf("partition %v: %w", p, err)
	}
	return nil
}

// validateName accepts the names that survive being written to a file.
func validateName(name string) error {
	const longest = 255
	reserved := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune("=,:;#", r) }
	switch {
	case len(name) > longest:
		return fmt.Errorf("the name is longer than %d bytes", longest)
	case strings.ContainsFunc(name, reserved) || !utf8.ValidString(name) || name != strings.TrimSpace(name):
		return errors.New("a name must be printable UTF-8, with no space at either end and none of = , : ; #")
	}
	return nil
}
