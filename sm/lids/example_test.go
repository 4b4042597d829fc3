package lids_test

import (
	"fmt"
	"log"

	"github.com/ibkit/ibkit/sm/lids"
	"github.com/ibkit/ibkit/topology"
)

// Plan the addresses of a fabric that has not been built yet, with four LIDs for each host.
func Example() {
	fabric, err := topology.Generate(topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 2}, topology.GenerateOptions{})
	if err != nil {
		log.Fatal(err)
	}
	lids.Assign(fabric, lids.Options{LMC: 2}).Apply(fabric)
	for end := range fabric.EndPorts() {
		fmt.Printf("%s: %d from LID %d\n", end.Node.Description, end.LMC().Count(), end.LID())
	}
	// Output:
	// node00000 mlx5_0: 4 from LID 4
	// node00001 mlx5_0: 4 from LID 8
	// node00002 mlx5_0: 4 from LID 12
	// node00003 mlx5_0: 4 from LID 16
	// leaf000: 1 from LID 1
	// leaf001: 1 from LID 2
	// spine000: 1 from LID 3
}

// The LID of a host that is away is kept for it.
func ExamplePlan_Memory() {
	fabric, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	host, err := fabric.Find("node00003")
	if err != nil {
		log.Fatal(err)
	}
	first := lids.Assign(fabric, lids.Options{})
	without := lids.Assign(fabric, lids.Options{Memory: first.Memory(), Present: func(end *topology.Port) bool { return end != host }})
	back := lids.Assign(fabric, lids.Options{Memory: without.Memory()})
	fmt.Println(first.LID(host))
	fmt.Println(without.LID(host))
	fmt.Println(back.LID(host))
	// Output:
	// 12 true
	// 0 false
	// 12 true
}
