// Package minhop routes along shortest paths.
package minhop

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// Engine routes along shortest paths.
type Engine struct{}

// Name returns "minhop".
func (Engine) Name() string { return "minhop" }

// Route computes the tables.
func (e Engine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	b, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	g := graph.New(request.Fabric, request.Avoid)
	load := make([]int, len(g.Peer))
	for d := range int32(g.Len()) {
		hops := slices.Repeat([]int{-1}, g.Len())
		hops[d] = 0
		for queue := []int32{d}; len(queue) > 0; queue = queue[1:] {
			s := queue[0]
			var ways []byte
			for _, link := range g.Links(s) {
				if hops[link.Peer] < 0 {
					hops[link.Peer] = hops[s] + 1
					queue = append(queue, link.Peer)
				} else if hops[link.Peer] < hops[s] {
					ways = append(ways, link.Port)
				}
			}
			row := b.Row(g.Switches[s])
			for _, end := range g.EndsOf(d) {
				for i := range uint16(end.LIDs) {
					port := end.Exit
					if s != d {
						port = slices.MinFunc(ways, func(a, b byte) int { return load[g.Channel(s, a)] - load[g.Channel(s, b)] })
					}
					row[end.LID+i] = port
					load[g.Channel(s, port)]++
				}
			}
		}
	}
	return b.Finish(ctx, e.Name())
}
