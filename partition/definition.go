package partition

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// definition is one "header : members ;" of a file. Several may make up a
// partition, and the flags of each apply to its own members and groups only.
type definition struct {
	groupFlags
	part       *Partition
	ipoib      bool
	index0     bool
	exclusive  bool
	membership Membership
	last       textfile.Span // where the semicolon is due
}

type groupFlags struct {
	Group
	scopes uint16 // a bit for each scope in which to create the group
}

// These are in the order in which OpenSM tries abbreviations.
var (
	groupFlagNames     = []string{"mtu", "rate", "scope", "Q_Key", "TClass", "sl", "FlowLabel"}
	partitionFlagNames = slices.Concat(groupFlagNames, []string{"ipoib", "defmember", "indx0", "exclusive"})
)

func (p *parser) define(header textfile.Span) error {
	identity, flags, _ := header.Cut(",")
	def := &definition{}
	for flag := range flags.Split(",") {
		if err := p.setFlag(def, flag); err != nil {
			return err
		}
	}
	part, err := p.identify(identity)
	if err != nil {
		return err
	}
	if part.SL != 0 && part.SL != def.SL {
		p.remark(header, "partition %v goes from SL %d to SL %d: its last definition decides, even with no sl flag", part, part.SL, def.SL)
		if len(part.Groups) > 0 {
			p.fallback.differs(header, "while QoS is off, OpenSM puts this partition's earlier groups on SL 0, and this manager does not: give all its definitions one sl")
		}
	}
	if def.exclusive && part.isDefault() {
		return header.Errorf("%w", errDefaultExclusive)
	}
	part.Exclusive = part.Exclusive || def.exclusive
	p.open, def.part, part.SL = def, part, def.SL
	if !def.ipoib {
		return nil
	}
	broadcast := def.Group
	broadcast.MGID = part.broadcast().MGID
	if def.scopes&^(1<<linkLocal) != 0 {
		p.remark(header, "the broadcast group of partition %v is link-local: scope applies to mgid lines only", part)
	}
	if !part.IPoIB {
		part.IPoIB, part.MTU, part.Rate = true, def.MTU, def.Rate
	} else if !broadcast.fitsWith(part.broadcast()) {
		p.remark(header, "partition %v keeps the MTU and rate of its first ipoib definition", part)
	}
	return p.addGroup(header, broadcast)
}

// identify finds or adds the partition that "name=key", "name" or "key" stands for.
func (p *parser) identify(identity textfile.Span) (*Partition, error) {
	name, number, hasKey := identity.Cut("=")
	if !hasKey && name.Text != "" && name.Text[0] >= '0' && name.Text[0] <= '9' {
		name, number, hasKey = number, name, true
	}
	if err := validateName(name.Text); err != nil {
		return nil, name.Errorf("invalid name %s: %w", name.Quoted(), err)
	}
	var key mad.PKey
	if hasKey {
		n, err := number.Number("P_Key", 0xffff)
		if err != nil {
			return nil, err
		}
		key = mad.PKey(n).Base()
	}
	if p.madeUp[key] && p.policy.Partitions[p.byKey[key]].Name != name.Text {
		return nil, number.Errorf("key %v already went to partition %v, which names no key: give that one a key, or the two would merge",
			key, &p.policy.Partitions[p.byKey[key]])
	}
	if key == 0 && p.byName[name.Text] != 0 {
		key = p.byName[name.Text]
		p.fallback.byName(name, key)
	}
	if key == 0 {
		key = p.makeUpKey()
		if key == 0 {
			return nil, identity.Errorf("no P_Key is left for partition %s", name.Quoted())
		}
		p.remark(identity, "partition %s names no key and gets %v, which changes when partitions before it do", name.Quoted(), key)
	}
	at, known := p.byKey[key]
	if !known {
		at = len(p.policy.Partitions)
		p.byKey[key] = at
		p.policy.Partitions = append(p.policy.Partitions, Partition{Name: name.Text, Key: key})
		switch {
		case name.Text == "" || key == mad.DefaultPKey:
		case p.byName[name.Text] == 0:
			p.byName[name.Text] = key
		default:
			p.fallback.doubled[name.Text] = true
		}
	}
	part := &p.policy.Partitions[at]
	if name.Text != "" && name.Text != part.Name && !part.isDefault() {
		p.remark(identity, "%s has the key of partition %v, so the two are one partition", name.Quoted(), part)
	}
	return part, nil
}

func (p *parser) makeUpKey() mad.PKey {
	for p.generated < mad.DefaultPKey-1 {
		p.generated++
		if _, taken := p.byKey[p.generated]; !taken {
			p.madeUp[p.generated] = true
			return p.generated
		}
	}
	return 0
}

func flagName(flag textfile.Span, names []string) (string, textfile.Span, error) {
	name, value, _ := flag.Cut("=")
	if i := abbreviation(name.Text, names); i >= 0 {
		return names[i], value, nil
	}
	advice := cmp.Or(textfile.Suggest(name.Text, names...), ": want one of "+strings.Join(names, ", "))
	return "", value, name.Errorf("unknown flag %s%s", name.Quoted(), advice)
}

func (p *parser) setFlag(d *definition, flag textfile.Span) error {
	name, value, err := flagName(flag, partitionFlagNames)
	switch {
	case err != nil:
	case name == "defmember":
		d.membership, err = membership(value)
	case name != "ipoib" && name != "indx0" && name != "exclusive":
		err = p.setGroupFlag(&d.groupFlags, name, value)
	case value.Text != "":
		err = value.Errorf("the flag %s takes no value", name)
	case name == "ipoib":
		d.ipoib = true
	case name == "exclusive":
		d.exclusive = true
	default:
		d.index0 = true
		if !strings.HasPrefix(flag.Text, name) {
			p.fallback.differs(flag, "OpenSM passes over %s: write indx0 in full", flag.Quoted())
		}
	}
	return err
}

func (p *parser) setGroupFlag(g *groupFlags, name string, value textfile.Span) (err error) {
	number := func(most uint64) (n uint64) {
		n, err = value.Number(name, most)
		return n
	}
	switch name {
	case "mtu":
		g.MTU, err = value.MTU()
		p.fallback.code(name, value, uint8(g.MTU))
	case "rate":
		g.Rate, err = value.Rate()
		p.fallback.code(name, value, uint8(g.Rate))
	case "scope":
		g.scopes |= 1 << number(15) &^ 1
	case "Q_Key":
		g.QKey = mad.QKey(number(1<<32 - 1))
	case "TClass":
		g.TClass = uint8(number(255))
	case "sl":
		g.SL = mad.SL(number(15))
	case "FlowLabel":
		g.FlowLabel = uint32(number(maxFlowLabel))
	}
	return err
}

// group reads an mgid line, whose flags run to its end.
func (p *parser) group(mgid, flags textfile.Span) error {
	def := p.open
	group := def.groupFlags
	group.TClass = 0 // This is the one flag that a group does not inherit in OpenSM.
	var err error
	group.MGID, err = mad.ParseGID(mgid.Text)
	if err != nil || !group.MGID.IsMulticast() {
		return mgid.Errorf("invalid mgid %s: want a multicast GID such as ff12:401b::1", mgid.Quoted())
	}
	for flag := range flags.Split(",") {
		name, value, err := flagName(flag, groupFlagNames)
		if err == nil {
			err = p.setGroupFlag(&group, name, value)
		}
		if err != nil {
			return err
		}
	}
	if group.MGID == (&Partition{Key: mad.DefaultPKey}).broadcast().MGID {
		group.MGID = def.part.broadcast().MGID
	}
	if err := group.validate(def.part.Key); err != nil {
		p.remark(mgid, "the group is left out: %w", err)
		return nil
	}
	if group.isIP() && !group.fitsWith(def.Group) {
		p.remark(mgid, "IP group %v is left out: its MTU and rate must be those of its partition's definition", group.MGID)
		return nil
	}
	scopes := cmp.Or(group.scopes, 1<<linkLocal)
	p.fallback.scopes(mgid, group.resolve(def.part.Key).MGID, scopes)
	for scope := range byte(16) {
		if scopes&(1<<scope) != 0 && err == nil {
			group.MGID[1] = group.MGID[1]&0xf0 | scope
			err = p.addGroup(mgid, group.Group)
		}
	}
	return err
}

func (g Group) fitsWith(other Group) bool {
	g, other = g.resolve(0), other.resolve(0)
	return g.MTU == other.MTU && g.Rate == other.Rate
}

// addGroup adds a group to the open partition, unless that has it already.
func (p *parser) addGroup(at textfile.Span, group Group) error {
	part := p.open.part
	id := groupID{part.Key, group.resolve(part.Key).MGID}
	if p.groups[id] {
		return nil
	}
	if len(p.groups) >= maxPolicyGroups {
		return at.Errorf("too many multicast groups: a subnet has room for %d", maxGroups)
	}
	p.groups[id] = true
	p.fallback.group(at, group.resolve(part.Key), part.Key)
	part.Groups = append(part.Groups, group)
	return nil
}
