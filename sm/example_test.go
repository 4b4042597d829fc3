package sm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// Bring a fabric up, and give two hosts a partition of their own.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	design, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := fabrictest.Options{Unmanaged: true}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()
	conn := fabric.Conn() // on hardware: umad.NewConn of what umad.Open returns

	// In the zero policy no two hosts can talk.
	manager, err := sm.New(conn, sm.Config{Priority: 14, Partitions: &partition.Policy{}})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = manager.Run(ctx) }()
	if _, err := manager.Await(ctx, (*sm.Snapshot).Up); err != nil {
		log.Fatal(err)
	}

	a, b := fabric.Port("node00003 mlx5_0", 1).GUID, fabric.Port("node00009 mlx5_0", 1).GUID
	paths, _ := manager.Paths(a, b)
	fmt.Println("paths before:", len(paths))
	err = manager.UpdatePartitions(ctx, func(policy *partition.Policy) error {
		return policy.Add(partition.Partition{Name: "tenant", Key: 0x10, Members: []partition.Member{
			{GUID: a, Membership: partition.Full}, {GUID: b, Membership: partition.Full},
		}})
	})
	if err != nil {
		log.Fatal(err)
	}
	paths, _ = manager.Paths(a, b)
	fmt.Println("P_Key after:", paths[0].PKey)
	// Output:
	// paths before: 0
	// P_Key after: 0x8010
}
