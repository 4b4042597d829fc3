package minhop_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/minhop"
	"github.com/ibkit/ibkit/topology"
)

func Example() {
	fabric, err := topology.Load("torus-144")
	if err != nil {
		log.Fatal(err)
	}
	for port := range fabric.EndPorts() {
		port.Info.LID = mad.LID(port.Node.Index() + 1)
	}
	result, err := minhop.Engine{}.Route(context.Background(), &routing.Request{Fabric: fabric})
	if err != nil {
		log.Fatal(err)
	}
	report, err := routing.Verify(context.Background(), result.Tables(), routing.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("most hops:", report.MaxHops, "can deadlock:", report.CreditLoop != nil)
	// Output: most hops: 6 can deadlock: true
}
