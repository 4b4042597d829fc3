package fabrictest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// In a test, fabrictest.New(t, "ft2-16") does all that comes before the cut.
func Example() {
	ctx := context.Background()
	design, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()

	fabric.Cut(fabric.Port("leaf001", 5))
	found, err := topology.Discover(ctx, smp.NewClient(fabric.Conn()))
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, change := range topology.Diff(design, found) {
		fmt.Println(change.Kind)
	}
	// Output: link missing
}
