package saserver_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/lft"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

// Serve a fabric that has been brought up, and ask for a path as a host would.
func Example() {
	ctx := context.Background()
	design, err := topology.Load("ft2-16")
	check(err)
	sim, err := fabrictest.Options{Unmanaged: true}.Start(ctx, design)
	check(err)
	defer sim.Close()
	client := smp.NewClient(sim.Conn())
	fabric, err := topology.Discover(ctx, client)
	check(err)
	check(bringup.Address(ctx, client, fabric, lids.Assign(fabric, lids.Options{}), nil))
	routed, err := updn.Engine{}.Route(ctx, &routing.Request{Fabric: fabric})
	check(err)
	check(lft.Write(ctx, client, routed.Tables(), lft.Options{}))
	check(bringup.Activate(ctx, client, fabric, nil))
	partitions, err := partition.Default().Plan(fabric, partition.Options{})
	check(err)

	listener, err := saserver.Listen(sim.Conn())
	check(err)
	defer listener.Close()
	server := saserver.New(saserver.Config{})
	defer server.Close()
	server.Publish(&saserver.Subnet{Fabric: fabric, Routes: routed.Tables(), Partitions: partitions, PacketLifetime: 18})
	check(server.Serve(listener))

	host := umad.NewConn(sim.Attach(sim.Port("node00003", 1)))
	defer host.Close()
	path, err := sa.NewClient(host).Path(ctx, sa.PathQuery{SLID: 12, DLID: 20})
	check(err)
	fmt.Println(path.SLID, "to", path.DLID, path.Rate, path.PKey)
	// Output: 12 to 20 100 Gb/s 0xffff
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
