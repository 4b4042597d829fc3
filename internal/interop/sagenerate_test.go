//go:build interop

package interop_test

import (
	"math/rand/v2"
	"reflect"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// saPort is an end port of saFabric.
type saPort struct {
	lid  mad.LID
	guid mad.GUID
}

func (p saPort) gid() mad.GID { return mad.NewGID(mad.DefaultSubnetPrefix, p.guid) }

var (
	saPorts    = []saPort{{4, 0x101}, {8, 0x201}, {12, 0x301}, {16, 0x302}, {20, 0x401}, {24, 0x501}, {1, 0x1000}, {2, 0x2000}, {40, 0x999}}
	requesters = map[string]saPort{"alpha": saPorts[1], "beta": saPorts[2], "gamma": saPorts[4], "delta": saPorts[5]}
)

// question is a request and who sends it.
type question struct {
	sa.Request
	from    string
	trusted bool
	// partitioned is set if the fabric has a partition policy.
	partitioned bool
}

// generator makes requests about saFabric. Most are narrow, as ibsim passes on only short answers.
type generator struct {
	*rand.Rand
	from saPort
	// known holds real inventory records, by attribute.
	known map[mad.AttributeID][]mad.Record
}

func pick[T any](g *generator, values ...T) T { return values[g.IntN(len(values))] }

// some returns each of the masks with a chance of one in n.
func (g *generator) some(n int, masks ...mad.ComponentMask) (mask mad.ComponentMask) {
	for _, m := range masks {
		if g.IntN(n) == 0 {
			mask |= m
		}
	}
	return mask
}

func (g *generator) next() question {
	from := pick(g, "alpha", "beta", "gamma", "delta")
	g.from = requesters[from]
	request := pick(g, g.inventory, g.inventory, g.inventory, g.path, g.path, g.multiPath, g.membership, g.membership, g.service, g.subscription, g.alias)()
	return question{Request: request, from: from, trusted: g.IntN(2) == 0}
}

func (g *generator) read() mad.Method { return pick(g, mad.MethodGet, mad.MethodGetTable) }

// inventoryKinds gives for each record the components that name one, and others that OpenSM matches.
var inventoryKinds = []struct {
	blank       mad.Record
	key, others mad.ComponentMask
}{
	{&mad.NodeRecord{}, mad.NodeMaskLID, 0x7ffc},
	{&mad.PortInfoRecord{}, mad.PortInfoMaskEndPortLID | mad.PortInfoMaskPort, 0x1ff_ffff_fff0 &^ (mad.PortInfoMaskLocalPort | mad.PortInfoMaskInitTypeReply)},
	{&mad.SwitchInfoRecord{}, mad.SwitchInfoMaskLID, 0},
	{&mad.LinkRecord{}, mad.LinkMaskFromLID | mad.LinkMaskFromPort, mad.LinkMaskToLID | mad.LinkMaskToPort},
	{&mad.SMInfoRecord{}, mad.SMInfoMaskLID, mad.SMInfoMaskGUID | mad.SMInfoMaskPriority | mad.SMInfoMaskState},
	{&mad.LFTRecord{}, mad.LFTMaskLID | mad.LFTMaskBlock, 0},
	{&mad.PKeyTableRecord{}, mad.PKeyTableMaskLID | mad.PKeyTableMaskPort | mad.PKeyTableMaskBlock, 0},
	{&mad.SLToVLRecord{}, mad.SLToVLMaskLID | mad.SLToVLMaskInPort | mad.SLToVLMaskOutPort, 0},
	{&mad.VLArbitrationRecord{}, mad.VLArbitrationMaskLID | mad.VLArbitrationMaskPort | mad.VLArbitrationMaskBlock, 0},
	{&mad.GUIDInfoRecord{}, mad.GUIDInfoMaskLID | mad.GUIDInfoMaskBlock, 0},
}

func blankLike(record mad.Attribute) mad.Record {
	return reflect.New(reflect.TypeOf(record).Elem()).Interface().(mad.Record)
}

// inventory asks by some fields of a real record, of which one may be changed.
func (g *generator) inventory() sa.Request {
	kind := pick(g, inventoryKinds...)
	data, mask := pick(g, g.known[kind.blank.AttributeID()]...).Append(nil), mad.ComponentMask(0)
	var chosen []mad.Field
	for i, field := range kind.blank.Components() {
		if bit := mad.ComponentMask(1) << i; field.Name != "" && (kind.key&bit != 0 && g.IntN(6) > 0 || kind.others&bit != 0 && g.IntN(4) == 0) {
			mask, chosen = mask|bit, append(chosen, field)
			if kind.key&bit != 0 && strings.HasSuffix(field.Name, "Port") && g.IntN(3) == 0 {
				data[field.Offset/8] = byte(g.IntN(8))
			}
		}
	}
	if len(chosen) > 0 && g.IntN(3) == 0 {
		field := pick(g, chosen...)
		bit := field.Offset + field.Bits - 1 - g.IntN(min(field.Bits, 3))
		data[bit/8] ^= 0x80 >> (bit % 8)
	}
	record := blankLike(kind.blank)
	_ = record.Decode(data)
	if lanes, ok := record.(*mad.SLToVLRecord); ok {
		// OpenSM does not check these against the switch's six ports, and what it reads beyond them is chance.
		lanes.InPort, lanes.OutPort = lanes.InPort%7, lanes.OutPort%7
	}
	return sa.Request{Method: g.read(), Attribute: record, Mask: mask}
}

func (g *generator) selector() mad.Selector { return mad.Selector(g.IntN(4)) }
func (g *generator) mtu() mad.MTU           { return mad.MTU(1 + g.IntN(5)) }
func (g *generator) key() mad.PKey {
	return pick[mad.PKey](g, 0xffff, 0xffff, 0x7fff, 0x8010, 0x8120, 0x8033)
}
func (g *generator) rate() mad.Rate {
	return pick(g, mad.Rate2_5, mad.Rate10, mad.Rate20, mad.Rate40, mad.Rate56, mad.Rate100, mad.Rate200)
}

func (g *generator) path() sa.Request {
	from, to := pick(g, saPorts...), pick(g, saPorts...)
	record := &mad.PathRecord{
		SLID: from.lid + pick[mad.LID](g, 0, 0, 0, 1), SGID: from.gid(), DLID: to.lid, DGID: to.gid(), ServiceID: pick[mad.ServiceID](g, 5, 0x1234),
		Reversible: g.IntN(2) == 0, NumPaths: uint8(1 + g.IntN(2)), PKey: g.key(), SL: mad.SL(g.IntN(4)), QoSClass: uint16(g.IntN(3)),
		MTUSelector: g.selector(), MTU: g.mtu(), RateSelector: g.selector(), Rate: g.rate(),
		LifetimeSelector: g.selector(), Lifetime: mad.Lifetime(17 + g.IntN(3)), TClass: 3, FlowLabel: 4, HopLimit: 5,
	}
	mask := pick(g, mad.PathMaskSLID, mad.PathMaskSGID) | pick(g, mad.PathMaskDLID, mad.PathMaskDGID) | mad.PathMaskNumPaths | g.some(6,
		mad.PathMaskServiceID, mad.PathMaskReversible, mad.PathMaskPKey, mad.PathMaskSL, mad.PathMaskQoSClass,
		mad.PathMaskMTUSelector|mad.PathMaskMTU, mad.PathMaskRateSelector|mad.PathMaskRate, mad.PathMaskLifetimeSelector|mad.PathMaskLifetime,
		mad.PathMaskMTUSelector, mad.PathMaskTClass|mad.PathMaskFlowLabel|mad.PathMaskHopLimit)
	return sa.Request{Method: g.read(), Attribute: record, Mask: mask}
}

func (g *generator) multiPath() sa.Request {
	record := &mad.MultiPathRecord{SGIDCount: 1, DGIDCount: 1, NumPaths: 1, PKey: g.key(), MTUSelector: g.selector(), MTU: g.mtu(), Reversible: true}
	for i := range 2 {
		record.GIDs[i].GID = pick(g, saPorts...).gid()
	}
	mask := mad.MultiPathMaskSGIDCount | mad.MultiPathMaskDGIDCount | mad.MultiPathMaskNumPaths |
		g.some(4, mad.MultiPathMaskPKey, mad.MultiPathMaskMTUSelector|mad.MultiPathMaskMTU, mad.MultiPathMaskReversible)
	return sa.Request{Method: mad.MethodGetMulti, Attribute: record, Mask: mask}
}

// anchors gives each broadcast group a full member that stays. When the last one leaves
// OpenSM drops the other members, and we do not, after which all answers would differ.
func anchors() (joins []question) {
	for _, mgid := range []mad.GID{broadcast, mad.IPoIBBroadcastGID(0x10, mad.ScopeLink)} {
		record := &mad.MCMemberRecord{MGID: mgid, PortGID: saPorts[0].gid(), JoinState: mad.JoinFull}
		joins = append(joins, question{Request: sa.Request{Method: mad.MethodSet, Attribute: record, Mask: joinMask}, from: "sm"})
	}
	return joins
}

const joinMask = mad.MCMemberMaskMGID | mad.MCMemberMaskPortGID | mad.MCMemberMaskJoinState

func (g *generator) membership() sa.Request {
	const create = mad.MCMemberMaskQKey | mad.MCMemberMaskTClass | mad.MCMemberMaskPKey | mad.MCMemberMaskFlowLabel | mad.MCMemberMaskSL
	record := &mad.MCMemberRecord{
		MGID:    pick(g, broadcast, mad.IPoIBBroadcastGID(0x10, mad.ScopeLink), mad.GID{0xff, 0x12, 15: 1}, mad.GID{0xff, 0x15, 15: 2}),
		PortGID: g.from.gid(), JoinState: pick[mad.JoinState](g, 1, 1, 1, 2, 4, 3, 5), QKey: pick[mad.QKey](g, 0xb1b, 0xb1b, 0xb1b, 7),
		PKey: pick[mad.PKey](g, 0xffff, 0xffff, 0x8010), MTUSelector: mad.Exactly, MTU: pick(g, mad.MTU2048, mad.MTU2048, mad.MTU1024),
		RateSelector: mad.Exactly, Rate: pick(g, mad.Rate10, mad.Rate10, mad.Rate40),
	}
	// OpenSM lets an IP group take the name of another partition's. We do not, and all later answers would differ.
	if key, isIPoIB := record.MGID.IPoIBPartition(); isIPoIB {
		record.PKey = key
	}
	// OpenSM counts a port that has both kinds of full membership once, and then ends the group too early.
	if sendOnly := g.from.lid%8 == 0 && record.MGID[1] == 0x15; record.JoinState.IsFull() && sendOnly {
		record.JoinState = record.JoinState&^mad.JoinFull | mad.JoinSendOnlyFull
	}
	const units = mad.MCMemberMaskMTUSelector | mad.MCMemberMaskMTU | mad.MCMemberMaskRateSelector | mad.MCMemberMaskRate
	switch method := pick(g, mad.MethodSet, mad.MethodSet, mad.MethodDelete, mad.MethodDelete, mad.MethodGetTable); method {
	case mad.MethodSet:
		return sa.Request{Method: method, Attribute: record, Mask: joinMask | g.some(2, create|units)}
	case mad.MethodDelete:
		return sa.Request{Method: method, Attribute: record, Mask: joinMask}
	default:
		return sa.Request{Method: method, Attribute: record, Mask: mad.MCMemberMaskMGID | g.some(3, mad.MCMemberMaskPortGID, mad.MCMemberMaskQKey, mad.MCMemberMaskPKey, units)}
	}
}

func (g *generator) service() sa.Request {
	const identity = mad.ServiceMaskID | mad.ServiceMaskGID | mad.ServiceMaskPKey
	record := &mad.ServiceRecord{
		ID: mad.ServiceID(g.IntN(2)), GID: g.from.gid(), PKey: pick[mad.PKey](g, 0xffff, 0x8010), Lease: mad.IndefiniteLease,
		Name: mad.NewServiceName(pick(g, "one", "two")), Data8: [16]byte{byte(g.IntN(2))},
	}
	method := pick(g, mad.MethodSet, mad.MethodDelete, mad.MethodGet)
	mask := identity | mad.ServiceMaskLease | mad.ServiceMaskName | mad.ServiceMaskData8
	if method == mad.MethodGet {
		mask = mad.ServiceMaskID | mad.ServiceMaskGID | g.some(2, mad.ServiceMaskPKey, mad.ServiceMaskName, mad.ServiceMaskData8)
	}
	return sa.Request{Method: method, Attribute: record, Mask: mask}
}

// subscription asks for traps that do not occur, so that no report is sent.
func (g *generator) subscription() sa.Request {
	if g.IntN(3) == 0 {
		return sa.Request{Method: mad.MethodGetTable, Attribute: &mad.InformInfoRecord{SubscriberGID: g.from.gid()}, Mask: mad.InformInfoMaskSubscriberGID}
	}
	return sa.Request{Method: mad.MethodSet, Attribute: &mad.InformInfo{
		LIDRangeBegin: mad.PermissiveLID, IsGeneric: 1, Subscribe: pick[uint8](g, 0, 0, 1, 2), Type: mad.AnyNoticeType,
		Trap: pick[mad.TrapNumber](g, 129, 130), QPN: mad.QP1, Producer: mad.AnyProducer,
	}}
}

func (g *generator) alias() sa.Request {
	slot := 1 + g.IntN(2)
	record := &mad.GUIDInfoRecord{LID: g.from.lid, Block: 1}
	record.GUIDs[slot] = pick(g, 0xa0000+mad.GUID(g.from.lid)<<4+mad.GUID(slot), 0x401)
	mask := mad.GUIDInfoMaskLID | mad.GUIDInfoMaskBlock | mad.GUIDInfoMaskGUIDs.Element(slot)
	return sa.Request{Method: pick(g, mad.MethodSet, mad.MethodDelete), Attribute: record, Mask: mask}
}

// learn collects the inventory records of each port, as far as they fit in an answer.
func (g *generator) learn(ask func(question) reply) {
	g.known = map[mad.AttributeID][]mad.Record{}
	for _, kind := range inventoryKinds {
		for i := range 7 * len(saPorts) {
			data, mask := mad.Pad([]byte{0, byte(saPorts[i/7].lid)}), mad.ComponentMask(1)
			for bit, field := range kind.blank.Components() {
				if kind.key&(1<<bit) != 0 && strings.HasSuffix(field.Name, "Port") {
					data[field.Offset/8], mask = byte(i%7), mask|1<<bit
				}
			}
			record := blankLike(kind.blank)
			_ = record.Decode(data)
			for _, found := range ask(question{Request: sa.Request{Method: mad.MethodGetTable, Attribute: record, Mask: mask}, from: "sm", trusted: true}).records {
				g.known[record.AttributeID()] = append(g.known[record.AttributeID()], found.(mad.Record))
			}
		}
	}
}
