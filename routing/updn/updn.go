// Package updn routes up, then down, which is free of deadlock on any fabric.
//
// It puts the switches in an order with one root at the top, and allows no route to go toward the
// root after it has gone away from it. So every switch reaches every other, and not even traffic
// between switches can close a credit loop. The root is the centre of the fabric. On a fat
// tree it is a leaf, since that allows all the usual routes and also those between spines.
package updn

import (
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
)

// Engine routes up, then down. The zero value picks its own root.
type Engine struct {
	// Roots, if not empty, are the node GUIDs of the switches at the top. At least one must be in the fabric.
	Roots []mad.GUID
}

// Name returns "updn".
func (Engine) Name() string { return "updn" }

// Route computes the tables.
func (e Engine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	builder, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	return builder.FinishByRule(ctx, e.Name(), routing.Rule{Paths: routing.UpDownPaths, Roots: e.Roots})
}
