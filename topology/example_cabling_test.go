package topology_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

// checkCabling prints how the fabric departs from its design.
func checkCabling(ctx context.Context, conn *umad.Conn, design *topology.Fabric) error {
	found, err := topology.Discover(ctx, smp.NewClient(conn))
	if found == nil {
		return err
	}
	for _, change := range topology.Diff(design, found) {
		fmt.Println(change)
	}
	return err // it names the nodes that were silent, which count as missing
}

// A cabling check.
func Example() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16") // or the path of a topology file or a snapshot
	sim, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	sim.Cut(sim.Port("leaf001", 5))
	sim.Degrade(sim.Port("leaf002", 5), mad.Width1x, 0)

	// On a real fabric, pass umad.NewConn of what umad.Open returns.
	if err := checkCabling(ctx, sim.Conn(), design); err != nil {
		fmt.Println(err)
	}
	// Output:
	// link missing: "leaf001" (0x0002c90300000048) port 5 to "spine000" (0x0002c90300000054) port 2
	// link narrower: "leaf002" (0x0002c9030000004c) port 5 to "spine000" (0x0002c90300000054) port 3 was 4x EDR, and is now 1x EDR
}
