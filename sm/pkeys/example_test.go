package pkeys_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/pkeys"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// Put a host into a partition, and read its keys back.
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
	policy := &partition.Policy{Partitions: []partition.Partition{
		{Name: "red", Key: 0x10, Members: []partition.Member{{GUID: host.GUID, Membership: partition.Full}}},
	}}
	plan, err := policy.Plan(fabric, partition.Options{})
	check(err)

	check(pkeys.Write(ctx, client, fabric, plan))

	for _, port := range []*topology.Port{host, host.Peer} {
		table, err := pkeys.Read(ctx, client, port)
		check(err)
		fmt.Println(port.Node.Description, table[:3])
	}
	// Output:
	// node00003 mlx5_0 [0x7fff 0x8010 0x0000]
	// leaf000 [0x7fff 0x8010 0x0000]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
