// Minism is a small subnet manager, assembled from the public parts below sm/. Read it to learn how an InfiniBand
// fabric comes up, or copy it to start a manager of your own. To run a real fabric, use refsm.
//
//	go run ./examples/simfabric &
//	go run ./examples/minism --ibsim
//
// InfiniBand's switches learn nothing by themselves. After power-on no port has an address, no switch has a route,
// and each link waits in the state Init. There it carries only subnet management packets (SMPs), which can name the
// exit port of each hop and so need no routes. One program, the master subnet manager, uses them to set up the rest.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/lft"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/sm/pkeys"
	"github.com/ibkit/ibkit/sm/role"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/umad"
	"github.com/ibkit/ibkit/umad/ibsim"
)

// engines are tried in turn: ftree suits fat trees, and updn any fabric. An engine of your own goes in front.
var engines = routing.Chain{ftree.Engine{}, updn.Engine{}}

func main() {
	simulated := flag.Bool("ibsim", false, "use the simulator that IBSIM_SOCKNAME names, at the node that SIM_HOST names")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("minism takes no arguments, and was given %q", flag.Args())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	port, err := open(ctx, *simulated)
	if err == nil {
		// The default policy lets every host talk to every other.
		err = run(ctx, port, partition.Default(), slog.Default())
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func open(ctx context.Context, simulated bool) (umad.Port, error) {
	if simulated {
		return ibsim.Dial(ctx, ibsim.Options{Socket: os.Getenv("IBSIM_SOCKNAME"), Node: os.Getenv("SIM_HOST")})
	}
	return umad.Open(umad.Options{})
}

// run takes part in the election. A subnet may have several managers, and all but the master only stand by.
func run(ctx context.Context, port umad.Port, policy *partition.Policy, logger *slog.Logger) error {
	conn := umad.NewConn(port)
	defer conn.Close()
	listener, err := saserver.Listen(conn)
	if err != nil {
		return err
	}
	defer listener.Close()
	return role.Run(ctx, conn, role.Config{Logger: logger}, func(ctx context.Context, term *role.Term) error {
		// Subnet administration (SA) is what hosts talk to. They ask it for paths, and join multicast groups at it.
		admin := saserver.New(saserver.Config{Entitled: term.MayWrite, Logger: logger})
		defer admin.Close()
		if err := admin.Serve(listener); err != nil {
			return err
		}
		m := &master{term: term, admin: admin, policy: policy, log: logger}
		m.lead(ctx)
		return nil
	})
}

// master is what this manager knows while it is master.
type master struct {
	term   *role.Term
	admin  *saserver.Server
	policy *partition.Policy
	log    *slog.Logger

	lids   lids.Memory
	tables *routing.Tables // these are the routes in place, with the fabric that they are for
	// registered is set once the hosts have been told to register with this master.
	registered, up bool
}

// lead sweeps the fabric at the start, whenever a switch reports a change, and every ten seconds in case a report was lost.
func (m *master) lead(ctx context.Context) {
	sweep := time.NewTimer(0)
	defer sweep.Stop()
	for {
		var err error
		select {
		case <-sweep.C:
			err = m.sweep(ctx)
			sweep.Reset(10 * time.Second)
		case <-m.term.Changed():
			m.up = false
			sweep.Reset(0)
		case trap := <-m.term.Traps():
			m.admin.Forward(trap)
		case <-m.admin.Changed():
			err = m.follow(ctx, m.admin.Changes())
		case <-ctx.Done():
			return
		}
		if err != nil && ctx.Err() == nil {
			m.log.Error("the subnet is not up", "error", err)
			m.up = false
			sweep.Reset(time.Second)
		}
	}
}

// sweep takes the fabric from whatever state it is in to up. Each step writes only what differs.
func (m *master) sweep(ctx context.Context) error {
	client, rules := m.term.Client(), bringup.DefaultRules()

	// 1. Find the nodes and the cables, by asking outward from our own port, one hop at a time.
	fabric, err := m.term.Discover(ctx)
	if fabric == nil {
		return err
	}
	if err != nil {
		m.log.Warn("going on without a part of the fabric", "error", err)
	}

	// 2. Give each host's port and each switch an address, its LID, and tell them where the master is.
	addresses := lids.Assign(fabric, lids.Options{Memory: m.lids})
	m.lids = addresses.Memory()
	if err := bringup.Address(ctx, client, fabric, addresses, rules); err != nil {
		return err
	}

	// 3. Say who may talk to whom, before anybody can. Two ports need a P_Key of the same partition.
	partitions, err := m.policy.Plan(fabric, partition.Options{})
	if err != nil {
		return err
	}
	if err := pkeys.Write(ctx, client, fabric, partitions); err != nil {
		return err
	}

	// 4. Choose each switch's exit port for each LID. Earlier routes are kept where they still arrive. The fabric
	// never drops a packet to make room, so routes that wait for each other in a circle would stop it: check for that.
	routed, err := engines.Route(ctx, &routing.Request{Fabric: fabric, Previous: m.tables})
	if err != nil {
		return err
	}
	tables := routed.Tables()
	report, err := routing.Verify(ctx, tables, routing.VerifyOptions{})
	if err != nil {
		return err
	}
	if err := report.Err(); err != nil {
		m.tables = nil // the next sweep routes from scratch
		return err
	}

	// 5. Write the routes. New switches and new cables have to work before traffic is sent their way.
	if err := lft.Fill(ctx, client, tables, lft.Options{}); err != nil {
		return err
	}
	if err := bringup.ActivateTrunks(ctx, client, fabric, rules); err != nil {
		return err
	}
	if err := lft.Write(ctx, client, tables, lft.Options{}); err != nil {
		return err
	}

	// 6. Take the hosts' links from Init through Armed to Active. From now on they can send.
	if err := bringup.Activate(ctx, client, fabric, rules); err != nil {
		return err
	}

	// 7. Let the SA answer from the new fabric. It knows nothing of the groups that hosts joined under an earlier master.
	m.tables = tables
	m.admin.Publish(&saserver.Subnet{
		Fabric: fabric, Routes: tables, Prefix: fabric.Local.Info.GIDPrefix, PacketLifetime: rules.Subnet.SubnetTimeout,
		Partitions: partitions, Separated: m.policy.Separates(),
	})
	if !m.registered {
		if err := bringup.Reregister(ctx, client, slices.Collect(fabric.EndPorts())); err != nil {
			return err
		}
		m.registered = true
	}

	// 8. Give each multicast group its tree. IP over InfiniBand needs one for its broadcasts.
	var all saserver.Changes
	for end := range fabric.EndPorts() {
		all.GUIDs = append(all.GUIDs, m.admin.PortGUIDs(end.GUID)...)
		all.MFT = append(all.MFT, m.admin.SwitchMFT(end.Node.GUID())...)
	}
	if err := m.follow(ctx, all); err != nil {
		return err
	}
	if !m.up {
		m.log.Info("SUBNET UP", "nodes", len(fabric.Nodes()), "engine", routed.Engine())
		m.up = true
	}
	return nil
}

// follow writes what hosts have asked the SA for: the trees of their groups, and further GUIDs for their virtual machines.
func (m *master) follow(ctx context.Context, changes saserver.Changes) error {
	if m.tables == nil {
		return nil
	}
	client, fabric := m.term.Client(), m.tables.Fabric()
	for _, block := range changes.GUIDs {
		if err := client.Set(ctx, fabric.Index().ByGUID(block.Port).Route(), uint32(block.Block), &block.Info); err != nil {
			return err
		}
	}
	return mcast.Write(ctx, client, fabric, changes.MFT)
}
