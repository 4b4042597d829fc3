// Package minhop routes along shortest paths, and balances the load among them.
//
// It suits any fabric, but does nothing to avoid credit loops: check with [routing.Verify].
package minhop

import (
	"context"

	"github.com/ibkit/ibkit/routing"
)

// Engine routes along shortest paths.
type Engine struct{}

// Name returns "minhop".
func (Engine) Name() string { return "minhop" }

// Route computes the tables.
func (e Engine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	builder, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	return builder.FinishByRule(ctx, e.Name(), routing.Rule{Paths: routing.ShortestPaths})
}
