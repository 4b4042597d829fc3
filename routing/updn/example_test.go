package updn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/updn"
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
	result, err := updn.Engine{}.Route(context.Background(), &routing.Request{Fabric: fabric})
	if err != nil {
		log.Fatal(err)
	}
	report, err := routing.Verify(context.Background(), result.Tables(), routing.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("faults:", report.Err())
	// Output: faults: <nil>
}
