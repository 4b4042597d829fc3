package smp_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// simulate stands in for a real fabric, on which the connection is umad.NewConn(port).
func simulate(ctx context.Context) *fabrictest.Fabric {
	design, _ := topology.Generate(topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 2}, topology.GenerateOptions{})
	fabric, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	return fabric
}

func Example() {
	ctx := context.Background()
	fabric := simulate(ctx)
	defer fabric.Close()
	client := smp.NewClient(fabric.Conn())

	leaf := smp.Directed(1) // whatever is cabled to the local port 1
	node, err := client.NodeInfo(ctx, leaf)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(node.NodeType, "with", node.NumPorts, "ports")

	_, err = client.PortInfo(ctx, leaf, 40)
	fmt.Println(errors.Is(err, mad.StatusInvalidValue), err)
	// Output:
	// Switch with 3 ports
	// true Get PortInfo (modifier 0x28) at path 0,1: status 0x001c (invalid value in attribute or modifier)
}

func ExampleClient_Each() {
	ctx := context.Background()
	fabric := simulate(ctx)
	defer fabric.Close()
	client := smp.NewClient(fabric.Conn())

	names, errs := make([]string, 3), make([]error, 3)
	err := client.Each(ctx, len(names), func(i int) {
		names[i], errs[i] = client.NodeDescription(ctx, smp.Directed(1, mad.PortNumber(i+1)))
	})
	if err := errors.Join(append(errs, err)...); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q\n", names)
	// Output: ["node00000 mlx5_0" "node00001 mlx5_0" "spine000"]
}
