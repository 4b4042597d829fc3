package ftree_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/topology"
)

func Example() {
	fabric, err := topology.Load("ft3-128")
	if err != nil {
		log.Fatal(err)
	}
	for port := range fabric.EndPorts() {
		port.Info.LID = mad.LID(port.Node.Index() + 1)
	}
	result, err := ftree.Engine{}.Route(context.Background(), &routing.Request{Fabric: fabric})
	if err != nil {
		log.Fatal(err)
	}
	report, err := routing.Verify(context.Background(), result.Tables(), routing.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("highest load:", report.MaxLoad, "first in MPI order:", result.HostOrder()[0].Node.Description)
	// Output: highest load: 124 first in MPI order: node00000 mlx5_0
}
