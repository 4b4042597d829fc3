package counters_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func ExampleScan_Since() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16")
	sim, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	conn := sim.Conn() // on a real fabric, umad.NewConn of what umad.Open returns

	fabric, err := topology.Discover(ctx, smp.NewClient(conn))
	if fabric == nil { // with both a fabric and an error, go on with what was found
		log.Fatal(err)
	}
	client := counters.NewClient(conn)
	before, err := client.Scan(ctx, fabric)
	if err != nil {
		log.Fatal(err)
	}
	sim.Count(sim.Port("leaf002", 3), counters.SymbolErrors, 7)
	after, err := client.Scan(ctx, fabric)
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range after.Since(before) {
		if n, quality := change.Increase(counters.SymbolErrors); n > 0 {
			fmt.Printf("%v: %d symbol errors (%v)\n", change.Port(), n, quality)
		}
	}
	// Output: "leaf002" (0x0002c9030000004c) port 3: 7 symbol errors (exact)
}
