package doctor_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/doctor"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/umad"
)

// patient is a healthy fabric with two pretend managers, on hosts 0 and 15.
type patient struct {
	*testfabric.Fabric
	t               *testing.T
	design          *topology.Fabric
	master, standby *umad.Conn
	// host is the port of host 5, and leaf the switch port that it is cabled to.
	host, leaf *topology.Port
}

func newPatient(t *testing.T, name string, options testfabric.Options) *patient {
	design, err := topology.Load(name)
	require.NoError(t, err)
	p := &patient{Fabric: testfabric.New(design, options), t: t, design: design}
	t.Cleanup(p.Close)
	p.host, p.leaf = p.hostPort(5), p.hostPort(5).Peer
	p.Configure(design.Local)
	p.master, p.standby = p.manager(0, mad.SMMaster), p.manager(15, mad.SMStandby)
	return p
}

func (p *patient) hostPort(i int) *topology.Port { return p.design.Nodes()[i].Port(1) }

// manager answers SMInfo on a host, and does nothing else.
func (p *patient) manager(host int, state mad.SMState) *umad.Conn {
	conn := p.Connect(p.t, p.hostPort(host))
	_, err := conn.ClaimSM()
	require.NoError(p.t, err)
	_, err = conn.Handle(umad.Service{Class: mad.ClassSMPDirected, Methods: []mad.Method{mad.MethodGet}}, func(request *umad.Packet) {
		var answer mad.DirectedSMP
		assert.NoError(p.t, answer.Decode(request.Data))
		answer.Header = answer.Reply(0)
		(&mad.SMInfo{GUID: p.hostPort(host).GUID, State: state}).Append(answer.Data[:0])
		assert.NoError(p.t, conn.Send(request.Addr, answer.Append(nil)))
	})
	require.NoError(p.t, err)
	return conn
}

func (p *patient) client() *smp.Client { return smp.NewClient(p.Connect(p.t, p.hostPort(1))) }

// partition puts the host in a partition, with every switch port set up as a manager would.
func (p *patient) partition() {
	for i := range 16 {
		p.EditPortInfo(p.hostPort(i).Peer, func(info *mad.PortInfo) {
			info.PartitionEnforcementInbound, info.PartitionEnforcementOutbound = true, true
		})
	}
	p.SetPKeys(p.host, 0xffff, 0x8010)
	p.SetPKeys(p.leaf, 0xffff, 0x8010)
}

func (p *patient) countSoon(counter counters.Counter) {
	time.AfterFunc(time.Second, func() { p.Count(p.leaf, counter, 3) })
}

func (p *patient) examine() *doctor.Report {
	client := p.client()
	p.ResetCounts()
	report, err := doctor.Examine(p.t.Context(), client)
	require.NoError(p.t, err)
	counts := p.Counts()
	assert.Zero(p.t, counts.Sets()+counts.Sum(mad.ClassPerformance, mad.MethodSet), "the doctor only reads")
	return report
}

func checks(report *doctor.Report) (found []doctor.Check) {
	for _, finding := range report.Findings {
		found = append(found, finding.Check)
	}
	return found
}

func TestEachPlantedFaultIsFound(t *testing.T) {
	type found = []doctor.Check
	const leaf, host = `"leaf001" (0x0002c90300000048) port 2`, `"node00005 mlx5_0" (0x0002c90300000018) port 1`
	for name, c := range map[string]struct {
		plant   func(*patient)
		want    found
		detail  string // in the first finding
		healthy bool
	}{
		"nothing":             {plant: func(*patient) {}, healthy: true},
		"enforced partitions": {plant: (*patient).partition, healthy: true},
		"old errors":          {plant: func(p *patient) { p.Count(p.leaf, counters.SymbolErrors, 9) }, healthy: true},
		"no standby":          {func(p *patient) { _ = p.standby.Close() }, found{doctor.NoStandby}, "node00000", true},
		"no master":           {func(p *patient) { _ = p.master.Close() }, found{doctor.NoMaster}, ": 1", false},
		"two masters":         {func(p *patient) { p.manager(5, mad.SMMaster) }, found{doctor.TwoMasters}, host, false},
		"hung manager": {func(p *patient) {
			_, err := p.Connect(p.t, p.host).ClaimSM()
			require.NoError(p.t, err)
		}, found{doctor.SilentManager}, host, true},
		"stale SM LID": {func(p *patient) { p.EditPortInfo(p.host, func(i *mad.PortInfo) { i.MasterSMLID = 99 }) },
			found{doctor.WrongMaster}, host + ": its SM LID is 99", false},
		"port in Init": {func(p *patient) { p.Cut(p.leaf); p.Restore(p.leaf) }, found{doctor.PortNotActive, doctor.NoCounters}, leaf + ": Init", false},
		"disabled port": {func(p *patient) {
			require.NoError(p.t, p.client().DisablePort(p.t.Context(), smp.ToLID(p.LID(p.leaf)), p.leaf.Number))
		}, found{doctor.PortDisabled}, leaf, true},
		"narrow link": {func(p *patient) { p.Degrade(p.leaf, mad.Width1x, 0); p.Configure(p.design.Local) },
			found{doctor.LinkDegraded}, "1x EDR to " + host + ", and both ends can do 4x EDR", false},
		"slow link": {func(p *patient) { p.Degrade(p.leaf, 0, mad.QDR); p.Configure(p.design.Local) }, found{doctor.LinkDegraded}, "4x QDR", false},
		"limited link": {func(p *patient) {
			p.Degrade(p.leaf, mad.Width1x, 0)
			p.Configure(p.design.Local)
			p.EditPortInfo(p.leaf, func(i *mad.PortInfo) { i.LinkWidthEnabled = mad.Width1x })
		}, found{doctor.LinkLimited}, "1x EDR", true},
		"duplicate LID": {func(p *patient) {
			lid := p.LID(p.hostPort(4))
			p.EditPortInfo(p.host, func(i *mad.PortInfo) { i.LID = lid })
		}, found{doctor.DuplicateLID, doctor.NoCounters}, host, false},
		"duplicate GUID": {func(p *patient) { p.Impersonate(p.hostPort(9).Node, p.host.Node) }, found{doctor.DuplicateGUID}, "0x0002c90300000018", false},
		"silent host":    {func(p *patient) { p.Silence(p.host.Node) }, found{doctor.SilentNode}, leaf, false},
		"missing route": {func(p *patient) { p.SetRoute(p.hostPort(8).Peer.Node, p.LID(p.host), mad.NoPort) },
			found{doctor.Unreachable}, `no route at "leaf002"`, false},
		"enforcement off": {func(p *patient) {
			p.partition()
			p.EditPortInfo(p.leaf, func(i *mad.PortInfo) { i.PartitionEnforcementInbound = false })
		}, found{doctor.UnenforcedPartition}, leaf + ": does not check what " + host, false},
		"stale key on the switch": {func(p *patient) { p.partition(); p.SetPKeys(p.leaf, 0xffff, 0x8010, 0x8020) },
			found{doctor.UnenforcedPartition}, "P_Key 0x8020", false},
		"rising errors": {func(p *patient) { p.countSoon(counters.SymbolErrors) }, found{doctor.RisingErrors}, leaf + ": symbol_errors rose by 3", false},
		"bit errors":    {func(p *patient) { p.Decay(p.leaf, 4e-5, 0) }, found{doctor.BitErrors}, "raw error rate up to 4.0e-05", false},
		"low margin":    {func(p *patient) { p.Decay(p.leaf, 1e-5, 0) }, found{doctor.LowMargin}, "leads to " + host + ` (serial "SIM`, true},
		"hot module": {func(p *patient) {
			p.SetCable(p.leaf, health.Cable{Serial: "S1", Temperature: new(health.Celsius(90)), MaxTemperature: new(health.Celsius(80))})
		}, found{doctor.ModuleAlarm}, "90.0 °C", false},
		"old firmware": {func(p *patient) {
			p.EditVendor(p.host.Node, func(v *testfabric.Vendor) { v.Firmware.Version.Minor = 1 })
		},
			found{doctor.MixedFirmware}, "runs 28.1.1002", true},
		"rising drops": {func(p *patient) { p.countSoon(counters.XmitDiscards) }, found{doctor.RisingDrops}, "xmit_discards", true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPatient(t, "ft2-16", testfabric.Options{})
				c.plant(p)
				report := p.examine()
				require.Equal(t, c.want, checks(report), report.Findings)
				assert.Equal(t, c.healthy, report.Healthy())
				if len(c.want) > 0 {
					assert.Contains(t, fmt.Sprint(report.Finding(c.want[0]).Details), c.detail)
				}
			})
		})
	}
}

func TestShortestPathsOnATorusHoldACreditLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		report := newPatient(t, "torus-144", testfabric.Options{}).examine()
		require.Equal(t, []doctor.Check{doctor.CreditLoop}, checks(report))
		loop := report.Findings[0].Details
		for i, hop := range loop {
			assert.Same(t, hop.Port.Peer.Node, loop[(i+1)%len(loop)].Port.Node)
		}
	})
}

func TestMulticastTreesCanCloseACreditLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t, "ft2-16", testfabric.Options{})
		require.True(t, p.examine().Healthy())
		// One tree goes from the first spine down to leaf000 and up to the second, and the other returns by leaf001.
		const host, firstSpine, secondSpine = 1 << 1, 1 << 5, 1 << 6
		for name, masks := range map[string][32]uint16{
			"leaf000":  {host | firstSpine | secondSpine, host | firstSpine},
			"leaf001":  {host | secondSpine, host | firstSpine | secondSpine},
			"leaf002":  {host | firstSpine, host | secondSpine},
			"spine000": {1<<1 | 1<<3, 1<<1 | 1<<2},
			"spine001": {1<<1 | 1<<2, 1<<2 | 1<<3},
		} {
			port, err := p.design.Find(name)
			require.NoError(t, err)
			require.NoError(t, p.client().Set(t.Context(), smp.ToLID(p.LID(port)), 0, &mad.MulticastForwardingTable{Masks: masks}))
		}
		assert.Equal(t, []doctor.Check{doctor.CreditLoop}, checks(p.examine()))
	})
}

func TestALoopThatOnlySwitchesCloseIsAdvice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t, "ft2-16", testfabric.Options{})
		leaves, spines := p.design.Nodes()[16:18], p.design.Nodes()[20:22]
		for i := range 2 { // each spine reaches the other by a leaf of its own, and each leaf the other by a spine of its own
			p.SetRoute(spines[i], p.LID(spines[1-i].Port(0)), mad.PortNumber(1+i))
			p.SetRoute(leaves[i], p.LID(leaves[1-i].Port(0)), mad.PortNumber(6-i))
		}
		report := p.examine()
		assert.True(t, report.Healthy())
		require.NotNil(t, report.Finding(doctor.SwitchLoop))
		assert.Len(t, report.Finding(doctor.SwitchLoop).Details, 4)
	})
}

func TestASwitchThatCannotEnforceIsAdvice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t, "ft2-16", testfabric.Options{Device: func(_ *topology.Node, d *testfabric.Device) { d.EnforcementCap = 0 }})
		p.SetPKeys(p.host, 0x7fff)
		report := p.examine()
		require.Equal(t, []doctor.Check{doctor.CannotEnforce}, checks(report))
		assert.Len(t, report.Findings[0].Details, 4)
	})
}

func TestAClosedDefaultPartitionIsToldOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t, "ft2-16", testfabric.Options{})
		for end := range p.design.EndPorts() {
			p.SetPKeys(end, mad.DefaultPKey.Base())
		}
		details := p.examine().Finding(doctor.NoCounters).Details
		require.Len(t, details, 1)
		assert.Contains(t, details[0].Text, "make this host's port a full member")
	})
}

func TestExamineEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := doctor.Options{Interval: time.Hour}.Examine(ctx, newPatient(t, "ft2-16", testfabric.Options{}).client())
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestFetchTables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPatient(t, "ft3-128", testfabric.Options{})
		client := p.client()
		fabric, err := topology.Discover(t.Context(), client)
		require.NoError(t, err)
		tables, err := doctor.FetchTables(t.Context(), client, fabric)
		require.NoError(t, err)
		for node := range fabric.Switches() {
			held := p.LFT(node)
			assert.Equal(t, held, tables.Row(node)[:len(held)])
		}

		far := p.hostPort(127)
		p.Silence(far.Peer.Node)
		p.ResetCounts()
		tables, err = doctor.FetchTables(t.Context(), client, fabric, p.LID(far))
		var problem topology.Problem
		require.ErrorAs(t, err, &problem)
		assert.Equal(t, far.Peer.Node.GUID(), problem.Port.Node.GUID())
		assert.Equal(t, 79+umad.DefaultAttempts, p.Counts().Gets())
		path, err := tables.Trace(nil, fabric.Local, p.LID(far))
		assert.ErrorIs(t, err, routing.ErrUnreachable)
		assert.Len(t, path, 5)

		_, err = doctor.FetchTables(t.Context(), client, p.design)
		assert.ErrorContains(t, err, "discovered")
	})
}

func TestUnusualShapesRaiseNoFalseAlarm(t *testing.T) {
	for name, file := range map[string]string{
		"two hosts back to back": "Hca 1 \"a\"\n[1] \"b\"[1]\nHca 1 \"b\"\n[1] \"a\"[1]\n",
		"from a switch, with a loopback and a dual-port host": "Switch 4 \"s\"\n[1] \"a\"[1]\n[2] \"a\"[2]\n[3] \"s\"[4]\n[4] \"s\"[3]\n" +
			"Hca 2 \"a\"\n[1] \"s\"[1]\n[2] \"s\"[2]\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			design, err := topology.Read(strings.NewReader(file))
			require.NoError(t, err)
			sim := testfabric.New(design, testfabric.Options{})
			defer sim.Close()
			sim.Configure(design.Local)
			report, err := doctor.Examine(t.Context(), smp.NewClient(sim.Connect(t, design.Local)))
			require.NoError(t, err)
			assert.Equal(t, []doctor.Check{doctor.NoMaster}, checks(report), "%s: %v", name, report.Findings)
		})
	}
}
