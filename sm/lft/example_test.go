package lft_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/lft"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// Load routes into a fabric, and read one switch's table back.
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

	host, err := fabric.Find("node00003")
	check(err)
	table, err := lft.Read(ctx, client, host.Peer.Node)
	check(err)
	fmt.Printf("%s sends LID %d out of port %d\n", host.Peer.Node.Description, host.LID(), table[host.LID()])
	// Output: leaf000 sends LID 12 out of port 4
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
