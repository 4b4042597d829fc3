package gmp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// ErrSharedLID is the error of a port whose LID another has too, so that either might answer.
var ErrSharedLID = errors.New("another port has the same LID")

const (
	// workersPerSlot keeps the window full while most workers wait for silent nodes.
	workersPerSlot = 8
	// MaxSilences is how many ports in a row may stay silent before the rest of a switch is given up.
	MaxSilences = 2
)

// Job is the part of a scan that one device answers.
type Job struct {
	// End is the end port whose LID is asked.
	End *topology.Port
	// Ports is how many ports the job reads.
	Ports int
	// Read gets an agent that is turned to End. If the device cannot be asked, Fail is called instead.
	Read func(context.Context, *Agent)
	Fail func(error)
}

// Chosen returns the end ports of the given nodes, or all if none is given. The nodes may be of another discovery.
func Chosen(fabric *topology.Fabric, nodes []*topology.Node) []*topology.Port {
	chosen := make(map[mad.GUID]bool, len(nodes))
	for _, node := range nodes {
		chosen[node.GUID()] = true
	}
	return slices.DeleteFunc(slices.Collect(fabric.EndPorts()), func(end *topology.Port) bool {
		return len(nodes) > 0 && !chosen[end.Node.GUID()]
	})
}

// Walk runs jobs on many devices at once, one query at a time on each, within a time limit.
// It fails only if ctx ended or the local port failed. progress may be nil.
func (c *Client) Walk(ctx context.Context, fabric *topology.Fabric, jobs []Job, limit time.Duration, progress func(done, total int)) error {
	limited, cancel := context.WithTimeoutCause(ctx, limit,
		fmt.Errorf("not read within the scan's limit of %v: %w", limit, context.DeadlineExceeded))
	defer cancel()
	template, err := c.NewAgent()
	if err != nil {
		for _, job := range jobs {
			job.Fail(err)
		}
		return err
	}
	w := walk{owners: map[mad.LID]int{}, membership: checkMembership(limited, c, fabric), progress: progress}
	for end := range fabric.EndPorts() {
		w.owners[end.LID()]++
	}
	for _, job := range jobs {
		w.total += job.Ports
	}
	// The long jobs go first, so that none runs alone at the end.
	slices.SortStableFunc(jobs, func(a, b Job) int { return b.Ports - a.Ports })
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(len(jobs), c.options.Window*workersPerSlot) {
		workers.Go(func() {
			agent := *template
			for i := next.Add(1) - 1; i < int64(len(jobs)); i = next.Add(1) - 1 {
				w.run(limited, &agent, &jobs[i])
			}
		})
	}
	workers.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return c.conn.Err()
}

type walk struct {
	owners     map[mad.LID]int
	membership membership

	mu          sync.Mutex
	progress    func(done, total int)
	done, total int
}

func (w *walk) run(ctx context.Context, agent *Agent, job *Job) {
	err := agent.Turn(job.End.LID())
	switch {
	case err != nil:
		job.Fail(err)
	case w.owners[job.End.LID()] > 1:
		job.Fail(ErrSharedLID)
	case w.membership.bars(ctx, job.End):
		job.Fail(ErrLimitedMember)
	default:
		job.Read(ctx, agent)
	}
	if w.progress == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.done += job.Ports
	w.progress(w.done, w.total)
}

// Summarize returns one error for the errors of a scan's ports, or nil if all were read.
func Summarize(failures []error, total int) error {
	if len(failures) == 0 {
		return nil
	}
	barred := slices.ContainsFunc(failures, func(err error) bool { return errors.Is(err, ErrLimitedMember) })
	if barred {
		return fmt.Errorf("%d of %d ports could not be read: %w; %s", len(failures), total, ErrLimitedMember, LimitedMemberRemedy)
	}
	return fmt.Errorf("%d of %d ports could not be read; the first failure: %w", len(failures), total, failures[0])
}
