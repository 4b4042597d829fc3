package routing

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/routing/internal/memory"
	"github.com/ibkit/ibkit/routing/internal/plan"
	"github.com/ibkit/ibkit/topology"
)

// Scratch is working memory that one request after another can use, but
// not two at once. No result refers to it. The zero value is ready.
type Scratch struct{ arena memory.Arena }

// Builder holds tables while an engine fills them. Finishing it does
// the repair that a [Request] asks for, so the engine can always start afresh.
type Builder struct {
	request Request
	graph   *graph.Graph
	draft   *Tables
	exact   bool
}

// NewBuilder returns a Builder in which each switch knows only its own LIDs and those of the ports cabled to it.
func NewBuilder(request *Request) (*Builder, error) {
	if request == nil || request.Fabric == nil {
		return nil, errors.New("routing: the request has no fabric")
	}
	g := graph.New(request.Fabric, request.avoided())
	if g.Clash[0] != nil {
		return nil, fmt.Errorf("%w: %v and %v", ErrDuplicateLID, g.Clash[0], g.Clash[1])
	}
	return &Builder{request: *request, graph: g}, nil
}

// Switches returns the switches in the order of their GUIDs, which does not
// depend on how the fabric was discovered. Do not modify the slice.
func (b *Builder) Switches() []*topology.Node { return b.graph.Switches }

// Links yields the ports by which a switch may forward to another: not those to avoid, nor loopbacks.
func (b *Builder) Links(node *topology.Node) iter.Seq[*topology.Port] {
	return func(yield func(*topology.Port) bool) {
		if s := b.graph.Number(node.GUID()); s != graph.None {
			for _, link := range b.graph.Links(s) {
				if !yield(&b.graph.Switches[s].Ports[link.Port]) {
					return
				}
			}
		}
	}
}

// LIDs returns every LID of a switch and of the end ports that are cabled to it.
func (b *Builder) LIDs(node *topology.Node) (lids []mad.LID) {
	if s := b.graph.Number(node.GUID()); s != graph.None {
		for _, end := range b.graph.EndsOf(s) {
			lids = slices.Grow(lids, int(end.LIDs))
			for offset := range mad.LID(end.LIDs) {
				lids = append(lids, mad.LID(end.LID)+offset)
			}
		}
	}
	return lids
}

// Row returns a switch's table, for the engine to fill with a port number for each LID. It is nil for
// other nodes. After the first call, several goroutines may get and fill rows at once.
func (b *Builder) Row(node *topology.Node) []byte { return b.drafted().Row(node) }

func (b *Builder) drafted() *Tables {
	if b.draft == nil {
		b.draft = blankTables(b.graph)
		for _, end := range b.graph.Ends {
			memory.Fill(b.graph.Row(b.draft.entries, end.Switch)[end.LID:][:end.LIDs], end.Exit)
		}
	}
	return b.draft
}

// Exact has a repair take its new entries from the rows as they are. It is for an engine whose
// routes must keep to rules of its own, such as one that keeps tenants off each other's cables.
func (b *Builder) Exact() { b.exact = true }

// Finish returns the result under the engine's name. If the request has previous tables, it
// keeps those as [Request.Previous] describes, and takes from the rows only what it must. It then moves those
// entries to other shortest routes where that evens the load and closes no credit loop, unless [Builder.Exact] was called.
// Do not use the Builder or its rows afterwards.
func (b *Builder) Finish(ctx context.Context, engine string) (*Result, error) {
	return b.finish(ctx, engine, &job{draft: b.drafted(), exact: b.exact})
}

// FinishByRule is [Builder.Finish] for an engine that fills no rows. The Builder computes the routes that
// the rule allows, and balances them by the cables' rates. The engines ftree, updn and minhop are written this way.
// It fails with [ErrUnsuitable] if the rule cannot route the fabric.
func (b *Builder) FinishByRule(ctx context.Context, engine string, rule Rule) (*Result, error) {
	planned, err := rule.planned()
	if err != nil {
		return nil, err
	}
	return b.finish(ctx, engine, &job{rule: planned})
}

func (b *Builder) finish(ctx context.Context, engine string, j *job) (*Result, error) {
	vacant := b.vacantSeats()
	j.Request, j.graph, j.previous = &b.request, b.graph.Seated(vacant), b.request.Previous.planned()
	tables, drift, err := j.run(ctx)
	if err == nil {
		tables, err = b.withoutVacant(ctx, tables, vacant)
	}
	if why, ok := errors.AsType[plan.UnsuitableError](err); ok {
		return nil, fmt.Errorf("%w: %w", ErrUnsuitable, why)
	}
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	return &Result{engine: engine, tables: tables, drift: drift}, nil
}
