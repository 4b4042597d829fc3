package nvidia_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/topology/nvidia"
)

// These simulated switches have no adaptive routing, so there is nothing to judge.
func ExampleScanAdaptive() {
	ctx := context.Background()
	design, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	sim, err := fabrictest.Options{Unmanaged: true}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	client := smp.NewClient(sim.Conn())
	fabric, err := topology.Discover(ctx, client)
	if err != nil {
		log.Fatal(err)
	}
	scan, err := nvidia.ScanAdaptive(ctx, client, fabric)
	if err != nil {
		log.Fatal(err)
	}
	sim.Close()
	fmt.Println(len(scan.Switches), "switches:", scan.Verdict)
	// Output: 8 switches: untested
}
