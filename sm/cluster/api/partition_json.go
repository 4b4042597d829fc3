package api

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

// mtu is an MTU in bytes, and rate a rate in Gb/s.
type (
	mtu  mad.MTU
	rate mad.Rate
)

// codes holds the protocol's codes for an MTU and a rate, as partitions.conf and the diagnostic tools show them.
// In a request they count for nothing, so that a client can write back what it has read with another MTU.
type codes struct {
	MTUCode  uint8 `json:"mtu_code,omitzero"`
	RateCode uint8 `json:"rate_code,omitzero"`
}

func codesOf(size mad.MTU, speed mad.Rate) codes { return codes{uint8(size), uint8(speed)} }

// check refuses a code that stands alone, since the client must have meant it to count.
func (c codes) check(size mtu, speed rate) error {
	if c.MTUCode != 0 && size == 0 || c.RateCode != 0 && speed == 0 {
		return invalid.errorf(`codes are only shown: give the MTU as "mtu" in bytes, and the rate as "rate_gbps"`)
	}
	return nil
}

func (m mtu) MarshalJSON() ([]byte, error)  { return json.Marshal(mad.MTU(m).Bytes()) }
func (r rate) MarshalJSON() ([]byte, error) { return json.Marshal(mad.Rate(r).Gbps()) }

func (m *mtu) UnmarshalJSON(text []byte) error {
	parsed, err := mad.ParseMTU(string(text))
	*m = mtu(parsed)
	if err != nil || strconv.Itoa(parsed.Bytes()) != string(text) {
		return fmt.Errorf("the mtu %.20s is not one of the numbers 256, 512, 1024, 2048 and 4096", text)
	}
	return nil
}

func (r *rate) UnmarshalJSON(text []byte) error {
	parsed, err := mad.ParseRate(string(text) + "G")
	*r = rate(parsed)
	if err != nil {
		return fmt.Errorf("the rate_gbps %.20s is not the rate of a link, such as the number 10, 100 or 400", text)
	}
	return nil
}

// portName is a port GUID or a keyword of partitions.conf.
type portName struct {
	guid    mad.GUID
	keyword partition.Keyword
}

func nameOf(m partition.Member) portName { return portName{m.GUID, m.Ports} }

func parsePortName(text string) (portName, error) {
	for keyword := partition.All; keyword <= partition.Self; keyword++ {
		if strings.EqualFold(text, keyword.String()) {
			return portName{keyword: keyword}, nil
		}
	}
	guid, err := mad.ParseGUID(text)
	return portName{guid: guid}, err
}

func (n portName) String() string {
	if n.keyword != 0 {
		return n.keyword.String()
	}
	return n.guid.String()
}

func (n portName) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

func (n *portName) UnmarshalText(text []byte) (err error) {
	*n, err = parsePortName(string(text))
	return err
}

type memberView struct {
	Port       portName             `json:"port"`
	Membership partition.Membership `json:"membership"`
	Index0     bool                 `json:"index0,omitzero"`
}

func viewMember(m partition.Member) memberView { return memberView{nameOf(m), m.Membership, m.Index0} }

func (v memberView) member() partition.Member {
	return partition.Member{GUID: v.Port.guid, Ports: v.Port.keyword, Membership: v.Membership, Index0: v.Index0}
}

type fixedGroupView struct {
	MGID      mad.GID  `json:"mgid"`
	SL        mad.SL   `json:"sl"`
	MTU       mtu      `json:"mtu,omitzero"`
	Rate      rate     `json:"rate_gbps,omitzero"`
	QKey      mad.QKey `json:"qkey,omitzero"`
	TClass    uint8    `json:"traffic_class,omitzero"`
	FlowLabel uint32   `json:"flow_label,omitzero"`
}

func viewFixedGroup(g partition.Group) fixedGroupView {
	return fixedGroupView{g.MGID, g.SL, mtu(g.MTU), rate(g.Rate), g.QKey, g.TClass, g.FlowLabel}
}

func (v fixedGroupView) group() partition.Group {
	return partition.Group{
		MGID: v.MGID, SL: v.SL, MTU: mad.MTU(v.MTU), Rate: mad.Rate(v.Rate), QKey: v.QKey,
		TClass: v.TClass, FlowLabel: v.FlowLabel,
	}
}

type partitionSettings struct {
	Key   mad.PKey `json:"key"`
	Name  string   `json:"name"`
	SL    mad.SL   `json:"sl"`
	IPoIB bool     `json:"ipoib"`
	MTU   mtu      `json:"mtu,omitzero"`
	Rate  rate     `json:"rate_gbps,omitzero"`
	codes
	Exclusive bool `json:"exclusive,omitzero"`
}

func settingsOf(p *partition.Partition) partitionSettings {
	return partitionSettings{p.Key.Base(), p.Name, p.SL, p.IPoIB, mtu(p.MTU), rate(p.Rate), codesOf(p.MTU, p.Rate), p.Exclusive}
}

type partitionSummary struct {
	partitionSettings
	MemberCount int `json:"member_count"`
}

// partitionView is all of a partition, so a client that writes back what it read loses nothing.
type partitionView struct {
	partitionSettings
	Members []memberView     `json:"members"`
	Groups  []fixedGroupView `json:"groups"`
}

func viewPartition(p *partition.Partition) partitionView {
	return partitionView{settingsOf(p), viewAll(p.Members, viewMember), viewAll(p.Groups, viewFixedGroup)}
}

func (v *partitionView) partition() partition.Partition {
	return partition.Partition{
		Key: v.Key.Base(), Name: v.Name, SL: v.SL, IPoIB: v.IPoIB, Exclusive: v.Exclusive, MTU: mad.MTU(v.MTU), Rate: mad.Rate(v.Rate),
		Members: viewAll(v.Members, memberView.member), Groups: viewAll(v.Groups, fixedGroupView.group),
	}
}

// entityTag depends on the content alone, so it holds across a failover. It is "" for no partition.
func entityTag(p *partition.Partition) string {
	if p == nil {
		return ""
	}
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(viewPartition(p)) // which always encodes
	return fmt.Sprintf(`"%x"`, sum.Sum(nil)[:16])
}
