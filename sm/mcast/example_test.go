package mcast_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/sm/mcast"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// Join two hosts on different leaves by a tree, write it, and read it back.
func Example() {
	ctx := context.Background()
	design, err := topology.Load("ft2-16")
	check(err)
	sim, err := fabrictest.Options{}.Start(ctx, design)
	check(err)
	defer sim.Close()
	client := smp.NewClient(sim.Conn())
	fabric, err := topology.Discover(ctx, client)
	check(err)
	var members []mcast.Member
	for _, name := range []string{"node00001", "node00006"} {
		host, err := fabric.Find(name)
		check(err)
		members = append(members, mcast.Member{Port: host.GUID, Receives: true})
	}

	var forest mcast.Forest
	forest.SetFabric(fabric)
	forest.SetMembers(0xc001, members)
	check(mcast.Write(ctx, client, fabric, forest.Changes()))

	for node := range fabric.Switches() {
		blocks, err := mcast.Read(ctx, client, node, forest.Top())
		check(err)
		for _, block := range blocks {
			for mlid, ports := range block.MLIDs {
				fmt.Printf("%s forwards %#x to the ports %09b\n", node.Description, uint16(mlid), ports)
			}
		}
	}
	// Unordered output:
	// leaf000 forwards 0xc001 to the ports 001000100
	// spine001 forwards 0xc001 to the ports 000000110
	// leaf001 forwards 0xc001 to the ports 001001000
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
