// Package ftree routes fat trees.
package ftree

import (
	"context"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/updn"
)

// Engine routes fat trees. The zero value needs no hints.
type Engine struct {
	// Roots, if not empty, are the node GUIDs of the switches at the top.
	Roots []mad.GUID
	// ComputeNodes, if not empty, are the node or port GUIDs of the hosts to balance first.
	ComputeNodes []mad.GUID
}

// Name returns "ftree".
func (Engine) Name() string { return "ftree" }

// Route computes the tables.
func (e Engine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	return updn.Engine{Roots: e.Roots}.Route(ctx, request)
}
