package routing_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// treeEngine reaches each switch along the first shortest paths that a search from there finds.
type treeEngine struct{}

func (treeEngine) Name() string { return "tree" }

func (e treeEngine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	builder, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	for _, destination := range builder.Switches() {
		lids, reached := builder.LIDs(destination), map[*topology.Node]bool{destination: true}
		for queue := []*topology.Node{destination}; len(queue) > 0; queue = queue[1:] {
			for port := range builder.Links(queue[0]) {
				if back := port.Peer; !reached[back.Node] {
					reached[back.Node], queue = true, append(queue, back.Node)
					for _, lid := range lids {
						builder.Row(back.Node)[lid] = byte(back.Number)
					}
				}
			}
		}
	}
	return builder.Finish(ctx, e.Name())
}

// An engine of your own fills the rows of a Builder. It gets repair and the cables to avoid for free.
func ExampleBuilder() {
	ctx := context.Background()
	fabric, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	for port := range fabric.EndPorts() {
		port.Info.LID = mad.LID(port.Node.Index() + 1)
	}
	result, err := treeEngine{}.Route(ctx, &routing.Request{Fabric: fabric})
	if err != nil {
		log.Fatal(err)
	}
	report, err := routing.Verify(ctx, result.Tables(), routing.VerifyOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Engine(), "faults:", report.Err(), "highest load:", report.MaxLoad)
	// Output: tree faults: <nil> highest load: 48
}
