package routing_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology"
)

// namedRoots routes a fat tree through the switches whose descriptions start with a prefix.
type namedRoots struct{ prefix string }

func (namedRoots) Name() string { return "named roots" }

func (e namedRoots) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	builder, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	rule := routing.Rule{Paths: routing.TreePaths}
	for _, node := range builder.Switches() {
		if strings.HasPrefix(node.Description, e.prefix) {
			rule.Roots = append(rule.Roots, node.GUID())
		}
	}
	return builder.FinishByRule(ctx, e.Name(), rule)
}

// An engine that only knows something about the site can leave the routes to the Builder.
func ExampleBuilder_FinishByRule() {
	ctx := context.Background()
	fabric, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	for port := range fabric.EndPorts() {
		port.Info.LID = mad.LID(port.Node.Index() + 1)
	}
	for _, prefix := range []string{"spine", "spine003"} {
		result, err := namedRoots{prefix}.Route(ctx, &routing.Request{Fabric: fabric})
		if err != nil {
			log.Fatal(err)
		}
		report, err := routing.Verify(ctx, result.Tables(), routing.VerifyOptions{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("through", prefix, "the highest load is", report.MaxLoad)
	}
	// Output:
	// through spine the highest load is 12
	// through spine003 the highest load is 48
}
