package sm

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// maxTimeouts is how often a node may stay silent in one round before it is skipped, so that it cannot hold up the rest.
const maxTimeouts = 4

var errSkipped = errors.New("skipped, since the node has stopped answering")

// round is one go over the fabric: the SMPs that it sends, and what goes wrong.
// Its methods may be called from the functions that each runs.
type round struct {
	ctx    context.Context
	client *smp.Client
	*mirror
	// dry, if set, takes the place of every Set.
	dry  func(Write)
	sets *atomic.Uint64 // nil in a round that only reads

	mu                 sync.Mutex
	problems, warnings []Problem
	failed             map[*topology.Port]bool
	timeouts           map[*topology.Node]int
}

func newRound(ctx context.Context, client *smp.Client, known *mirror) *round {
	return &round{ctx: ctx, client: client, mirror: known, failed: map[*topology.Port]bool{}, timeouts: map[*topology.Node]int{}}
}

// ended returns why the round cannot go on: its context has ended, or the local port has failed.
// Work may then have been skipped, so the lack of a problem proves nothing.
func (r *round) ended() error { return cmp.Or(r.ctx.Err(), r.client.Conn().Err()) }

// each runs do on all items, as many at once as the window allows. It gives up when the round has ended.
func each[T any](r *round, items []T, do func(T)) {
	_ = r.client.Each(r.ctx, len(items), func(i int) { do(items[i]) }) // the round's owner checks whether it has ended
}

func (r *round) get(port *topology.Port, modifier uint32, attr mad.Attribute) error {
	return r.send(port, func() error { return r.client.Get(r.ctx, port.Route(), modifier, attr) })
}

func (r *round) set(port *topology.Port, modifier uint32, attr mad.Attribute) error {
	return r.setAlong(port, port.Route(), modifier, attr)
}

func (r *round) setAlong(port *topology.Port, route smp.Route, modifier uint32, attr mad.Attribute) error {
	if r.dry != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.dry(Write{Port: port, Attribute: attr.AttributeID(), Modifier: modifier})
		return nil
	}
	r.sets.Add(1)
	return r.send(port, func() error { return r.client.Set(r.ctx, route, modifier, attr) })
}

func (r *round) send(port *topology.Port, request func() error) error {
	r.mu.Lock()
	silent := r.timeouts[port.Node] >= maxTimeouts
	r.mu.Unlock()
	if silent {
		return errSkipped
	}
	err := request()
	if errors.Is(err, umad.ErrTimeout) {
		r.mu.Lock()
		r.timeouts[port.Node]++
		r.mu.Unlock()
	}
	return err
}

// fail records the first problem of a port, which a later pass will try again.
func (r *round) fail(port *topology.Port, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.failed[port] && (!errors.Is(err, errSkipped) || port.EndPort() == port) {
		r.problems = append(r.problems, Problem{port, err})
	}
	r.failed[port] = true
}

func (r *round) failedPorts() []*topology.Port { return slices.Collect(maps.Keys(r.failed)) }

// report records a problem that trying again will not cure. The port may be nil.
func (r *round) report(port *topology.Port, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.problems = append(r.problems, Problem{port, err})
}

func (r *round) warn(port *topology.Port, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.warnings = append(r.warnings, Problem{port, err})
}
