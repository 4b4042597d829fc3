package role_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/sm/role"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// Do something once, and only as master.
func Example() {
	ctx := context.Background()
	design, err := topology.Load("ft2-16")
	check(err)
	sim, err := fabrictest.Options{Unmanaged: true}.Start(ctx, design)
	check(err)
	defer sim.Close()

	config := role.Config{Election: election.Config{Priority: 5}}
	check(role.Run(ctx, sim.Conn(), config, func(ctx context.Context, term *role.Term) error {
		fabric, err := term.Discover(ctx)
		if err != nil {
			return err
		}
		fmt.Println("master of", len(fabric.Nodes()), "nodes")
		// A manager would go on to write with term.Client(), and return only when ctx has ended.
		return nil
	}))
	// Output: master of 24 nodes
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
