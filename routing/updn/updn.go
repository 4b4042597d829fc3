// Package updn routes up, then down, which is free of deadlock on any fabric.
package updn

import (
	"context"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// Engine routes up, then down. The zero value picks its own roots.
type Engine struct {
	// Roots, if not empty, are the node GUIDs of the switches at the top.
	Roots []mad.GUID
}

// Name returns "updn".
func (Engine) Name() string { return "updn" }

// Route computes the tables.
func (e Engine) Route(ctx context.Context, request *routing.Request) (*routing.Result, error) {
	b, err := routing.NewBuilder(request)
	if err != nil {
		return nil, err
	}
	g := graph.New(request.Fabric, request.Avoid)
	var order []int32
	place := slices.Repeat([]int{-1}, g.Len())
	for root := range int32(g.Len()) {
		if place[root] >= 0 {
			continue
		}
		place[root], order = len(order), append(order, root)
		for i := place[root]; i < len(order); i++ {
			for _, link := range g.Links(order[i]) {
				if place[link.Peer] < 0 {
					place[link.Peer], order = len(order), append(order, link.Peer)
				}
			}
		}
	}
	load := make([]int, len(g.Peer))
	for _, d := range order {
		hops, ways := make([]int, g.Len()), make([][]byte, g.Len())
		hops[d] = 1
		reach := func(s int32, down bool) {
			if hops[s] != 0 {
				return
			}
			for _, link := range g.Links(s) {
				if h := hops[link.Peer]; h != 0 && place[link.Peer] > place[s] == down {
					if hops[s] == 0 || h+1 < hops[s] {
						hops[s], ways[s] = h+1, nil
					}
					if h+1 == hops[s] {
						ways[s] = append(ways[s], link.Port)
					}
				}
			}
		}
		for _, s := range slices.Backward(order) {
			reach(s, true)
		}
		for _, s := range order {
			reach(s, false)
			if hops[s] == 0 {
				continue
			}
			for _, end := range g.EndsOf(d) {
				for i := range uint16(end.LIDs) {
					port := end.Exit
					if s != d {
						port = slices.MinFunc(ways[s], func(a, b byte) int { return load[g.Channel(s, a)] - load[g.Channel(s, b)] })
					}
					b.Row(g.Switches[s])[end.LID+i] = port
					load[g.Channel(s, port)]++
				}
			}
		}
	}
	return b.Finish(ctx, e.Name())
}
