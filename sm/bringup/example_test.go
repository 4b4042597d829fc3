package bringup_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// Bring up the links of a fabric that has just been switched on.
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
	host, err := fabric.Find("node00003")
	check(err)
	fmt.Println("LID", host.LID(), host.Info.State)

	check(bringup.Address(ctx, client, fabric, lids.Assign(fabric, lids.Options{}), nil))
	fmt.Println("LID", host.LID(), host.Info.State)

	// A manager writes the P_Keys and the routes here, with the packages pkeys and lft.

	check(bringup.Activate(ctx, client, fabric, nil))
	fmt.Println("LID", host.LID(), host.Info.State)
	// Output:
	// LID 0 Init
	// LID 12 Init
	// LID 12 Active
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
