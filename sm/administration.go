package sm

import (
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/saserver"
	"github.com/ibkit/ibkit/topology"
)

func (t *term) newServer() *saserver.Server {
	config := t.config.Load()
	return saserver.New(saserver.Config{
		SAKey: orDefault(config.Keys.SA, election.DefaultKey), ServiceKeys: config.SA.ServiceKeys,
		ShareSolicitedNodeMLIDs: config.SA.ShareSolicitedNodeMLIDs, Limits: saserver.Limits(config.SA.Limits),
		Identity: t.identityRecord, HoldReplies: true, Entitled: t.lease.held, Counters: &t.meters.sa, Logger: t.log,
	})
}

// serve has subnet administration answer from the mirror's fabric, which must not change from now on.
func (t *term) serve(tables *routing.Tables, policy *policyState, plan *partition.Plan) error {
	config, fabric := t.config.Load(), t.known.fabric
	known := &mirror{fabric: fabric, devices: t.known.devices}
	subnet := &saserver.Subnet{
		Fabric: fabric, LFT: tables.Row, Prefix: config.prefix(), Partitions: plan, QoS: config.QoSPolicy.Classifier(fabric, plan),
		PacketLifetime: orDefault(config.Links.SubnetTimeout, defaultLifetime), CheckLanes: config.QoS != nil && t.lanes.drops,
		PKeyTable: func(port *topology.Port) []mad.PKey { return known.port(port).keys() },
		SLToVL:    known.heldLanes, VLArbitration: known.heldArbitration,
		Managers: func() []mad.SMInfoRecord { return t.managerRecords(fabric.Local.LID()) },
	}
	if !policy.confirmed {
		subnet.Keys = func(end *topology.Port) []mad.PKey { return validKeys(known.port(end).keys()) }
	}
	t.moved = append(t.moved, t.sa.Publish(subnet)...)
	if t.serving || t.dry != nil {
		return nil
	}
	err := t.sa.Serve(t.saListener)
	t.serving = err == nil
	return err
}

func validKeys(table []mad.PKey) []mad.PKey {
	var keys []mad.PKey
	for _, key := range table {
		if key.IsValid() {
			keys = append(keys, key)
		}
	}
	return keys
}

func (k *mirror) heldLanes(out *topology.Port, _ mad.PortNumber) (held mad.SLToVLTable) {
	if tables := k.port(out).lanes.Load(); tables != nil {
		held = tables.SLToVL
	}
	return held
}

func (k *mirror) heldArbitration(port *topology.Port, wanted mad.VLArbitrationBlock) (held mad.VLArbitrationTable) {
	if tables := k.port(port).lanes.Load(); tables != nil {
		for block, table := range tables.Arbitration() {
			if block == wanted {
				return table
			}
		}
	}
	return held
}

func (t *term) managerRecords(own mad.LID) []mad.SMInfoRecord {
	records := []mad.SMInfoRecord{{LID: own}}
	t.elect(func(machine *election.Machine, _ time.Time) { records[0].Info = machine.Info() })
	for _, info := range t.Snapshot().managers {
		records = append(records, mad.SMInfoRecord{LID: t.peers.find(info.GUID).lid, Info: info})
	}
	return records
}

// publishSubnet ends the changes to the Fabric, and does what needs subnet administration to know it.
func (p *pass) publishSubnet() error {
	t := p.term
	if err := p.ended(); err != nil {
		return err
	}
	if err := t.serve(t.routes.tables, p.policy, p.plan); err != nil {
		return err
	}
	t.meters.begin("writing multicast routes")
	t.writeRegistrations(p.round)
	asked := slices.Concat(t.moved, p.work.reregister)
	slices.Sort(asked)
	t.moved = nil
	var due []*topology.Port
	for end := range p.fabric.EndPorts() {
		state := p.port(end)
		_, named := slices.BinarySearch(asked, end.GUID)
		if state.reregister = (state.reregister || named) && end.Info.CapabilityMask.Has(mad.CapClientReregistration); state.reregister {
			due = append(due, end)
		}
	}
	each(p.round, due, func(end *topology.Port) {
		err := p.amend(end, end.Route(), p.config.Keys.M, func(info *mad.PortInfo) { info.ClientReregister = true })
		if p.port(end).reregister = err != nil; err != nil {
			p.fail(end, err)
		}
	})
	t.saveCoverage()
	return p.ended()
}

// Group is a multicast group.
type Group struct {
	// Record holds the group's MGID, MLID and parameters. It names no port.
	Record mad.MCMemberRecord
	// Permanent is set if the partition policy defines the group.
	Permanent bool
	Members   []GroupMember
}

// GroupMember is one membership of a [Group].
type GroupMember struct {
	// GUID is Port, or one of its aliases.
	GUID, Port mad.GUID
	State      mad.JoinState
	// Proxy is set if another port asked for the membership.
	Proxy bool
}

// Groups returns the multicast groups in order of MGID. Only the master has them.
func (m *Manager) Groups() ([]Group, error) {
	t := m.term.Load()
	if t == nil {
		return nil, m.notMaster()
	}
	var groups []Group
	for _, group := range t.sa.Groups() {
		members := make([]GroupMember, len(group.Members))
		for i, member := range group.Members {
			members[i] = GroupMember(member)
		}
		groups = append(groups, Group{Record: group.Record, Permanent: group.Permanent, Members: members})
	}
	return groups, nil
}

// Paths returns what subnet administration answers for two port GUIDs, the preferred
// path first. There is none if the ports share no partition. Only the master has them.
func (m *Manager) Paths(source, destination mad.GUID) ([]mad.PathRecord, error) {
	t := m.term.Load()
	if t == nil {
		return nil, m.notMaster()
	}
	return t.sa.Paths(source, destination), nil
}
