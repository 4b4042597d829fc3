package saserver_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	saKey   mad.Key  = 0x5ec2e7
	red     mad.PKey = 0x8010
	blue    mad.PKey = 0x8020
	openAll          = "Default=0x7fff,ipoib: ALL=full;"
	// In tenants, hosts 1, 2 and 5 are red, 3 and 6 blue, and 5 is a limited member. Host 0 is the manager's.
	tenants = "red=0x10,ipoib,sl=2,defmember=full: #1,#2,#5=limited; blue=0x20,ipoib,defmember=full: #3,#6;"
)

// small has hosts 0 to 3 on one leaf and 4 to 7 on the other.
var small = topology.TwoLevel{Leaves: 2, Spines: 2, Hosts: 4}

var broadcast = mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)

// rig is a server that answers on a simulated fabric, with no manager around it.
type rig struct {
	*saserver.Server
	listener *saserver.Listener
	t        testing.TB
	config   saserver.Config
	fabric   *testfabric.Fabric
	subnet   saserver.Subnet
	hosts    []*topology.Port
}

func newRig(t testing.TB, config saserver.Config, policy string) *rig {
	design, err := topology.Generate(small, topology.GenerateOptions{})
	require.NoError(t, err)
	config.SAKey = saKey
	r := &rig{t: t, config: config, fabric: testfabric.New(design, testfabric.Options{})}
	r.fabric.Configure(design.Local)
	t.Cleanup(r.fabric.Close)
	r.subnet.PacketLifetime = 18
	r.see(r.fabric.Topology())
	r.subnet.Partitions = r.plan(policy)
	r.succeed(nil)
	return r
}

// offline returns a rig of any size that is asked only through Answer.
func offline(t testing.TB, config saserver.Config, shape topology.Shape, options topology.GenerateOptions) *rig {
	fabric, err := topology.Generate(shape, options)
	require.NoError(t, err)
	// LIDs on a real fabric are in no order, and this prime scatters them.
	ends := slices.Collect(fabric.EndPorts())
	for i, port := range ends {
		port.Info.LID = mad.LID(1 + i*7919%len(ends))
	}
	for _, node := range fabric.Nodes() {
		node.Switch.MulticastFDBCap = 0x3fff
		for i := range node.Ports {
			info := &node.Ports[i].Info
			info.State, info.MTUCap, info.GUIDCap = mad.PortActive, mad.MTU4096, 32
		}
	}
	config.SAKey = saKey
	r := &rig{t: t, config: config, Server: saserver.New(config)}
	t.Cleanup(func() { r.Close() })
	r.see(fabric)
	r.subnet.Partitions = r.plan(openAll)
	r.publish()
	return r
}

// see routes a fabric, to be published next.
func (r *rig) see(fabric *topology.Fabric) {
	routes, err := updn.Engine{}.Route(context.Background(), &routing.Request{Fabric: fabric})
	require.NoError(r.t, err)
	r.subnet.Fabric, r.subnet.LFT, r.hosts = fabric, routes.Tables().Row, nil
	for port := range fabric.EndPorts() {
		if !port.Node.IsSwitch() {
			r.hosts = append(r.hosts, port)
		}
	}
}

// edit publishes a changed copy of the fabric.
func (r *rig) edit(change func(*topology.Fabric)) {
	fabric := r.subnet.Fabric.Clone()
	change(fabric)
	r.see(fabric)
	r.publish()
}

// plan reads a policy in which #3 stands for host 3.
func (r *rig) plan(text string) *partition.Plan {
	for i := range min(len(r.hosts), 10) {
		text = strings.ReplaceAll(text, fmt.Sprintf("#%d", i), r.hosts[i].GUID.String())
	}
	policy, err := partition.Read(strings.NewReader(text))
	require.NoError(r.t, err)
	plan, err := policy.Plan(r.subnet.Fabric, partition.Options{})
	require.NoError(r.t, err)
	return plan
}

func (r *rig) publish() []mad.GUID { return r.Publish(new(r.subnet)) }

func (r *rig) reload(policy string) []mad.GUID {
	r.subnet.Partitions = r.plan(policy)
	return r.publish()
}

// succeed replaces the server by one that starts from stored values.
func (r *rig) succeed(stored map[string][]byte) {
	if r.Server != nil {
		r.Close()
	}
	server := saserver.New(r.config)
	r.t.Cleanup(server.Close)
	_, err := server.Restore(stored)
	require.NoError(r.t, err)
	r.Server = server
	r.publish()
	if r.listener == nil {
		r.listener, err = saserver.Listen(r.fabric.Connect(r.t, r.hosts[0]))
		require.NoError(r.t, err)
	}
	require.NoError(r.t, r.Serve(r.listener))
}

func (r *rig) client(host int) *sa.Client {
	return sa.NewClient(r.fabric.Connect(r.t, r.hosts[host]))
}

func (r *rig) trusted(host int) *sa.Client {
	return sa.Options{Key: saKey}.NewClient(r.fabric.Connect(r.t, r.hosts[host]))
}

func (r *rig) lid(host int) mad.LID { return r.hosts[host].LID() }

func (r *rig) gid(host int) mad.GID { return mad.NewGID(mad.DefaultSubnetPrefix, r.hosts[host].GUID) }

func (r *rig) guids(hosts ...int) (guids []mad.GUID) {
	for _, host := range hosts {
		guids = append(guids, r.hosts[host].GUID)
	}
	return guids
}

func (r *rig) group(mgid mad.GID) saserver.Group {
	groups := r.Groups()
	if i := slices.IndexFunc(groups, func(g saserver.Group) bool { return g.Record.MGID == mgid }); i >= 0 {
		return groups[i]
	}
	return saserver.Group{}
}

func (r *rig) members(mgid mad.GID) (guids []mad.GUID) {
	for _, member := range r.group(mgid).Members {
		guids = append(guids, member.GUID)
	}
	return guids
}

func encode(method mad.Method, record mad.Attribute, mask mad.ComponentMask) []byte {
	header := mad.SAHeader{Header: mad.NewHeader(mad.ClassSA, method, record.AttributeID(), 0), ComponentMask: mask}
	return mad.Pad(record.Append(header.Append(make([]byte, 0, mad.Size))))
}

// ask hands the server a request from a host, and returns the status.
func (r *rig) ask(host int, request []byte) mad.Status {
	var header mad.Header
	if err := header.Decode(r.Answer(request, umad.Address{LID: r.lid(host), QP: mad.QP1}, nil)); err != nil {
		r.t.Fatal("no reply: ", err)
	}
	return header.Status
}

// member sends a join, with all that it takes to create the group, or a leave.
func (r *rig) member(method mad.Method, host int, mgid mad.GID, state mad.JoinState) mad.Status {
	const mask = mad.MCMemberMaskMGID | mad.MCMemberMaskPortGID | mad.MCMemberMaskJoinState | mad.MCMemberMaskQKey |
		mad.MCMemberMaskTClass | mad.MCMemberMaskPKey | mad.MCMemberMaskFlowLabel | mad.MCMemberMaskSL
	record := mad.MCMemberRecord{MGID: mgid, PortGID: r.gid(host), JoinState: state, PKey: mad.DefaultPKey.Full(), QKey: 0xb1b}
	return r.ask(host, encode(method, &record, mask))
}

func (r *rig) join(mgid mad.GID, hosts ...int) {
	for _, host := range hosts {
		require.Equal(r.t, mad.StatusOK, r.member(mad.MethodSet, host, mgid, mad.JoinFull))
	}
}

func mgid(n int) mad.GID { return mad.GID{0xff, 0x12, 0x77, 14: byte(n >> 8), 15: byte(n)} }

// solicited returns the IPv6 solicited-node group that IPoIB joins for a port.
func solicited(guid mad.GUID) mad.GID {
	return mad.GID{0xff, 0x12, 0x60, 0x1b, 0xff, 0xff, 11: 1, 0xff, byte(guid >> 16), byte(guid >> 8), byte(guid)}
}

// must returns a function that takes the test, and returns value if err is nil.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func failure[T any](_ T, err error) error { return err }
