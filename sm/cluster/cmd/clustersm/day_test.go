//go:build interop

package main

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/cluster/client"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/topology"
)

const (
	red, blue mad.PKey = 0x10, 0x11
	dayToken           = "0123456789abcdef"
	rails              = 8
)

// day is a GPU cloud with a pair of managers on its first host. The operator knows only the standby's address.
type day struct {
	*client.ClientWithResponses
	t        *testing.T
	fabric   *testfabric.Fabric
	design   *topology.Fabric
	machines []topology.Host
	master   *server

	// tenants and disabled say what should be reachable.
	tenants  []mad.PKey
	disabled *topology.Port
}

func startDay(t *testing.T) *day {
	design, _ := smtest.Design(t, topology.RailOptimized{Radix: 64, Hosts: 96, Rails: rails})
	d := &day{t: t, design: design, machines: design.Hosts(), tenants: make([]mad.PKey, 96)}
	etcd := etcdtest.Start(t, 1, nil)
	var sim *interop.Sim
	sim, d.fabric = interop.Serve(t, design, simserver.Options{})
	args := []string{
		"--ibsim", "--subnet=gpu", "--set=master_sm_priority=15", "--failover-after=2s", "--etcd", etcd.Endpoints[0], "--health-interval=3s", "--health-rate=60000",
		"--token-file", interop.TempFile(t, "token", dayToken+" # scheduler\n"),
		"-P", interop.TempFile(t, "partitions.conf", "Default=0x7fff : ALL=limited, SELF=full;\n"),
		"--node-name-map", interop.TempFile(t, "names", fmt.Sprintf("%v \"rack 7\"\n", d.port(40, 3).Peer.Node.GUID())),
	}
	start := func(rail int, role string) *server {
		s := serve(t, nil, []string{"IBSIM_SOCKNAME=" + sim.Socket, "SIM_HOST=" + d.port(0, rail).Node.Description}, args...)
		s.until("GET /readyz", role)
		return s
	}
	d.master = start(0, "master")
	standby := start(1, "standby")
	var err error
	d.ClientWithResponses, err = client.New(standby.URL, dayToken, client.WithHTTPClient(&http.Client{Transport: standby.Client}))
	require.NoError(t, err)
	return d
}

func (d *day) port(host, rail int) *topology.Port { return d.machines[host].Adapters[rail].Port(1) }

func (d *day) names(from, to int) (names []string) {
	for _, host := range d.machines[from:to] {
		names = append(names, host.Name)
	}
	return names
}

// ok requires the status 200.
func ok[R interface {
	StatusCode() int
	GetBody() []byte
}](response R, err error) R {
	if must(response, err).StatusCode() != http.StatusOK {
		panic(string(response.GetBody()))
	}
	return response
}

// checkReach sends from every adapter to every other host, on some rail, in the fabric itself.
func (d *day) checkReach(step string) {
	for a := 1; a < len(d.machines); a++ {
		for b := 1; b < len(d.machines); b++ {
			from, to := d.port(a, b%rails), d.port(b, (a+b/rails)%rails)
			for _, key := range []mad.PKey{red, blue, mad.DefaultPKey} {
				want := d.tenants[a] == key && d.tenants[b] == key && from != d.disabled && to != d.disabled
				if a != b && d.fabric.Reaches(from, to, key) != want {
					d.t.Fatalf("after %s, %v to %v in %v: want %v, got %v", step, from, to, key, want, d.fabric.Deliver(from, to, key))
				}
			}
		}
	}
	d.t.Logf("%s: %s", time.Now().Format("04:05.0"), step)
}

// routesThrough counts the paths between some hosts that cross a switch.
func (d *day) routesThrough(node *topology.Node) (count int) {
	for host := range d.machines {
		for rail := range rails {
			hops, _ := d.fabric.Trace(d.port((host+32)%96, rail), d.fabric.LID(d.port(host, rail)))
			if slices.ContainsFunc(hops, func(hop *topology.Port) bool { return hop.Node.GUID() == node.GUID() }) {
				count++
			}
		}
	}
	return count
}

func (d *day) history(params client.ListHistoryParams) []client.Event {
	return ok(d.ListHistoryWithResponse(d.t.Context(), &params)).JSON200.Items
}

func (d *day) eventually(what string, holds func() bool) {
	require.Eventually(d.t, holds, 2*time.Minute, 100*time.Millisecond, what)
}

func TestAnOperatorsDay(t *testing.T) {
	d, ctx := startDay(t), t.Context()
	tenant := func(key mad.PKey, from, to int) client.PartitionEdit {
		for host := from; host < to; host++ {
			d.tenants[host] = key
		}
		return client.PartitionEdit{
			Key: key.String(), Settings: &client.PartitionSettings{Exclusive: true},
			Add: client.Addition{Hosts: d.names(from, to), Membership: client.MembershipFull},
		}
	}
	ok(d.ApplyBatchWithResponse(ctx, client.Batch{Edits: []client.PartitionEdit{tenant(red, 1, 64), tenant(blue, 64, 96)}}))
	d.checkReach("creating the tenants")

	bad := d.port(40, 3)
	d.fabric.Decay(bad, 1e-3, time.Minute)
	cable := ok(d.GetHostWithResponse(ctx, d.machines[40].Name)).JSON200.Adapters[3].Ports[0]
	require.Equal(t, client.End{Node: bad.Peer.Node.GUID().String(), Number: int(bad.Peer.Number), Type: "Switch", Name: "rack 7"}, cable.Peer)
	require.EqualValues(t, 400, cable.RateGbps)
	require.Equal(t, red.String(), cable.Partitions[0].Key)
	var worst []client.Verdict
	d.eventually("the decaying cable is found", func() bool {
		worst = ok(d.ListLinkHealthWithResponse(ctx, &client.ListLinkHealthParams{Limit: new(2)})).JSON200.Items
		return len(worst) > 0 && (worst[0].State == client.HealthStateDegraded || worst[0].State == client.HealthStateFailing)
	})
	require.Contains(t, []client.End{worst[0].Ends[0].Port, worst[0].Ends[1].Port}, cable.Peer)
	require.Equal(t, client.HealthStateHealthy, worst[1].State)
	d.checkReach("finding the cables")

	spine := ok(d.ListNodesWithResponse(ctx, &client.ListNodesParams{Name: new("spine"), Limit: new(1)})).JSON200.Items[0]
	node := d.design.Node(must(mad.ParseGUID(spine.GUID)))
	require.NotZero(t, d.routesThrough(node))
	ok(d.DrainSwitchWithResponse(ctx, spine.GUID, client.DrainRequest{Reason: "firmware"}))
	require.Zero(t, d.routesThrough(node))
	d.checkReach("draining a spine")

	ok(d.DisablePortWithResponse(ctx, cable.Peer.Node, cable.Peer.Number, client.DisableRequest{Reason: "ticket 17"}))
	d.disabled = bad
	d.fabric.Reboot(bad.Peer.Node)
	d.eventually("the leaf is back", func() bool {
		return len(d.history(client.ListHistoryParams{Kind: &client.Kind{"switch-restart", "switch-back"}})) > 0
	})
	ok(d.SweepWithResponse(ctx))
	require.Equal(t, mad.PhysDisabled, d.fabric.PortInfo(bad.Peer).PhysState)
	d.checkReach("disabling a port and rebooting its leaf")

	// The master dies when a few of the 256 adapters have lost their old key.
	hosts := d.names(32, 64)
	move := client.Batch{Edits: []client.PartitionEdit{
		{Key: red.String(), Remove: client.Removal{Hosts: hosts}},
		{Key: blue.String(), Add: client.Addition{Hosts: hosts, Membership: client.MembershipFull}},
	}}
	trial := ok(d.TryBatchWithResponse(ctx, move)).JSON200
	require.Len(t, trial.Admitted, 32*rails)
	require.Len(t, trial.CutOff, 32*rails)
	var sets atomic.Int32
	kill := sync.OnceFunc(d.master.Kill)
	d.fabric.OnSet(func(p testfabric.Packet) {
		if p.AttributeID != mad.AttrPKeyTable {
			return
		}
		d.checkOneTenant(p.To.Node.HostName())
		if sets.Add(1) == 100 {
			kill()
		}
	})
	ok(d.ApplyBatchWithResponse(ctx, move))
	d.fabric.OnSet(nil)
	tenant(blue, 32, 64)
	require.Equal(t, client.RoleMaster, ok(d.GetStatusWithResponse(ctx, nil)).JSON200.Role)
	d.checkReach("moving 32 hosts, with the master killed")

	drains := ok(d.ListDrainsWithResponse(ctx, nil)).JSON200.Items
	require.Len(t, drains, 1)
	require.Equal(t, "firmware", drains[0].Reason)
	require.Zero(t, d.routesThrough(node))
	ok(d.UndrainSwitchWithResponse(ctx, spine.GUID))
	require.NotZero(t, d.routesThrough(node))
	cable = ok(d.GetNodeWithResponse(ctx, bad.GUID.String())).JSON200.Ports[0]
	require.Equal(t, []string{"disabled", "rack 7", blue.String()}, []string{string(cable.Link), cable.LastSeen.Peer.Name, cable.Partitions[0].Key})
	d.checkReach("restoring the spine")
	d.checkHistory()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// checkOneTenant looks at the adapters that can send.
func (d *day) checkOneTenant(name string) {
	var keys []mad.PKey
	host, _ := d.design.Host(name)
	for _, adapter := range host.Adapters {
		if port := adapter.Port(1); port != d.disabled {
			keys = append(keys, d.fabric.PKeys(port)...)
		}
	}
	assert.False(d.t, slices.Contains(keys, red.Full()) && slices.Contains(keys, blue.Full()), "%s is in both tenants", name)
}

func (d *day) checkHistory() {
	t, all := d.t, d.history(client.ListHistoryParams{After: new("0")})
	var asked []string
	for _, event := range all {
		t.Log(event.Kind, event.Actors, len(event.Links), len(event.Hosts), fmt.Sprintf("%.120s", event.Message))
		if event.Actors != nil {
			assert.Equal(t, []string{"token scheduler"}, event.Actors)
			asked = append(asked, event.Kind)
		}
	}
	assert.Equal(t, []string{"partitions", "drained", "port-disabled", "command", "partitions", "undrained"}, asked)
	assert.Less(t, len(all), 25)

	reboot := d.history(client.ListHistoryParams{Kind: &client.Kind{"switch-restart", "switch-back"}, Host: &d.machines[41].Name})
	require.Len(t, reboot, 1)
	assert.GreaterOrEqual(t, len(reboot[0].Links), 63)
	assert.NotEmpty(t, d.history(client.ListHistoryParams{Kind: &client.Kind{"link-health"}, Host: &d.machines[40].Name}))
	moves := d.history(client.ListHistoryParams{Kind: &client.Kind{"partitions"}, Partition: new(blue.String()), Since: new(reboot[0].Time.Format(time.RFC3339Nano))})
	require.Len(t, moves, 1)
	assert.Equal(t, d.names(32, 64), moves[0].Hosts)
}
