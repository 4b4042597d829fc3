// Package ftree routes fat trees as they are really built, with no hint files.
//
// It infers the levels from the cables, and gives each host a path of its own down from a top switch.
// On a regular tree the routes are those of D-mod-K, so shift patterns in [routing.Result.HostOrder]
// meet no congestion. Where cables are missing or leaves are uneven, the flows that cannot take
// their paths are placed by load. Every switch and aggregation node is reachable, and no
// route closes a credit loop, not even those from and to switches.
//
// A fabric that is nothing like a tree, such as a torus, is refused with [routing.ErrUnsuitable].
// Put updn after ftree in a [routing.Chain] to route anything.
package ftree

import (
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
)

// Engine routes fat trees. The zero value needs no hints.
type Engine struct {
	// Roots, if not empty, are the node GUIDs of the switches at the top. At least one must be in the fabric.
	Roots []mad.GUID
	// ComputeNodes, if not empty, are node or port GUIDs, of which at least one must be in the fabric.
	// Only these hosts make a switch a leaf, and they come first in the host order.
	ComputeNodes []mad.GUID
}

// Name returns "ftree".
func (Engine) Name() string { return "ftree" }

// Route computes the tables.
func (e Engine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	builder, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	return builder.FinishByRule(ctx, e.Name(), routing.Rule{Paths: routing.TreePaths, Roots: e.Roots, ComputeNodes: e.ComputeNodes})
}
