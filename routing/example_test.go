package routing_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/updn"
	"github.com/ibkit/ibkit/topology"
)

// numbered returns a built-in fabric with LIDs. A discovered fabric has them already.
func numbered(name string) *topology.Fabric {
	fabric, err := topology.Load(name)
	if err != nil {
		log.Fatal(err)
	}
	lid := mad.LID(0)
	for port := range fabric.EndPorts() {
		lid++
		port.Info.LID = lid
	}
	return fabric
}

// Route a fabric, lose a cable, and repair the tables.
func Example() {
	ctx, fabric := context.Background(), numbered("ft2-16")
	before, err := ftree.Engine{}.Route(ctx, &routing.Request{Fabric: fabric})
	if err != nil {
		log.Fatal(err)
	}

	damaged := fabric.Clone()
	damaged.Local.Peer.Node.Port(5).Disconnect()
	after, err := ftree.Engine{}.Route(ctx, &routing.Request{Fabric: damaged, Previous: before.Tables()})
	if err != nil {
		log.Fatal(err)
	}
	report, err := routing.Verify(ctx, after.Tables(), routing.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("faults:", report.Err(), "highest load:", report.MaxLoad)
	for i, wave := range routing.WriteOrder(before.Tables().RowByGUID, after.Tables()) {
		fmt.Println("wave", i, "writes", len(wave), "blocks")
	}
	// Output:
	// faults: <nil> highest load: 16
	// wave 0 writes 4 blocks
	// wave 1 writes 2 blocks
}

func ExampleChain() {
	chain := routing.Chain{ftree.Engine{}, updn.Engine{}}
	result, err := chain.Route(context.Background(), &routing.Request{Fabric: numbered("torus-144")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Fallbacks()[0])
	fmt.Println("routed by", result.Engine())
	// Output:
	// ftree: fabric does not suit the engine: it is no tree, for most cables join switches that are equally far from the hosts
	// routed by updn
}

func ExampleTables_Trace() {
	fabric := numbered("ft2-16")
	result, err := ftree.Engine{}.Route(context.Background(), &routing.Request{Fabric: fabric})
	if err != nil {
		log.Fatal(err)
	}
	path, err := result.Tables().Trace(nil, fabric.Local, 15)
	if err != nil {
		log.Fatal(err)
	}
	for _, port := range path {
		fmt.Println(port.Node.Description, "->", port.Peer.Node.Description)
	}
	// Output:
	// node00000 mlx5_0 -> leaf000
	// leaf000 -> spine002
	// spine002 -> leaf003
	// leaf003 -> node00014 mlx5_0
}

// Take the traffic off a spine before it is serviced, and bring it back.
func Example_drain() {
	ctx, fabric := context.Background(), numbered("ft2-16")
	uplink := fabric.Local.Peer.Node.Port(5)
	var tables *routing.Tables
	for _, drained := range [][]*topology.Node{nil, {uplink.Peer.Node}, nil} {
		request := &routing.Request{Fabric: fabric, Previous: tables, AvoidSwitches: drained}
		if hosts := routing.CutOff(request); len(hosts) > 0 {
			log.Fatal("the drain would cut off ", hosts)
		}
		result, err := ftree.Engine{}.Route(ctx, request)
		if err != nil {
			log.Fatal(err)
		}
		tables = result.Tables()
		report, err := routing.Verify(ctx, tables, routing.VerifyOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(drained), "drained:", report.Load(uplink), "routes to", uplink.Peer.Node.Description)
	}
	// Output:
	// 0 drained: 12 routes to spine000
	// 1 drained: 0 routes to spine000
	// 0 drained: 12 routes to spine000
}

func ExampleTables_PortGroups() {
	ctx, fabric := context.Background(), numbered("ft2-16")
	result, err := ftree.Engine{}.Route(ctx, &routing.Request{Fabric: fabric})
	if err != nil {
		log.Fatal(err)
	}
	groups, err := result.Tables().PortGroups(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	const lid = 15
	leaf := fabric.Local.Peer.Node
	if group, ok := groups.Group(leaf, lid); ok {
		fmt.Printf("the table has port %d, and all of %d are safe\n", result.Tables().Port(leaf, lid), groups.Ports(leaf, group))
	}
	// Output: the table has port 7, and all of [5 6 7 8] are safe
}
