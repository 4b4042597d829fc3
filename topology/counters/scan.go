package counters

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// workersPerSlot keeps the window full while most workers wait for silent nodes.
	workersPerSlot = 8
	// maxSilences is how many ports in a row may stay silent before the rest of a switch is given up.
	maxSilences = 2
)

// Scan holds a sample of every port of a fabric.
type Scan struct {
	// Samples follows the order of the fabric's nodes and ports. It covers each cabled
	// port of a host or router, each outer port of a switch, and an enhanced port 0.
	Samples []Sample

	byNode map[mad.GUID][]Sample
}

// Sample returns the sample of a port, or nil. The port may belong to another discovery of the fabric.
func (s *Scan) Sample(port *topology.Port) *Sample {
	samples := s.byNode[port.Node.GUID()]
	for i := range samples {
		if samples[i].Port.Number == port.Number {
			return &samples[i]
		}
	}
	return nil
}

// Failed yields the samples that have an error.
func (s *Scan) Failed() iter.Seq[*Sample] {
	return func(yield func(*Sample) bool) {
		for i := range s.Samples {
			if s.Samples[i].Err != nil && !yield(&s.Samples[i]) {
				return
			}
		}
	}
}

// Scan reads every port of fabric, or of the given nodes only. The fabric must have the LIDs
// that are now in use. A port that does not answer, or is not reached within
// [Options.ScanTimeout], has the cause in its sample.
//
// A silent node is absent from a new discovery. To keep it in view, scan the earlier fabric.
//
// There is an error only if ctx ended or the local port failed. The Scan is never nil: it
// then holds what was read until then.
func (c *Client) Scan(ctx context.Context, fabric *topology.Fabric, nodes ...*topology.Node) (*Scan, error) {
	scan, jobs := plan(fabric, nodes)
	limited, cancel := context.WithTimeoutCause(ctx, c.options.ScanTimeout,
		fmt.Errorf("not read within the scan's limit of %v: %w", c.options.ScanTimeout, context.DeadlineExceeded))
	defer cancel()
	template, err := c.newAgent()
	if err != nil {
		fail(scan.Samples, err)
		return scan, err
	}
	var (
		next     atomic.Int64
		workers  sync.WaitGroup
		progress sync.Mutex
		done     int
	)
	for range min(len(jobs), c.options.Window*workersPerSlot) {
		workers.Go(func() {
			a := *template
			for i := next.Add(1) - 1; i < int64(len(jobs)); i = next.Add(1) - 1 {
				a.readAll(limited, jobs[i])
				if c.options.Progress != nil {
					progress.Lock()
					done += len(jobs[i])
					c.options.Progress(done, len(scan.Samples))
					progress.Unlock()
				}
			}
		})
	}
	workers.Wait()
	if ctx.Err() != nil {
		return scan, context.Cause(ctx)
	}
	return scan, c.conn.Err()
}

// plan returns an empty scan, and its samples divided by the agent that answers for them.
func plan(fabric *topology.Fabric, nodes []*topology.Node) (scan *Scan, jobs [][]Sample) {
	chosen := make(map[mad.GUID]bool, len(nodes))
	for _, node := range nodes {
		chosen[node.GUID()] = true
	}
	var ends []*topology.Port
	count, owners := 0, map[mad.LID]int{}
	for end := range fabric.EndPorts() {
		if owners[end.LID()]++; len(nodes) == 0 || chosen[end.Node.GUID()] {
			ends, count = append(ends, end), count+len(portsOf(end))
		}
	}
	scan = &Scan{Samples: make([]Sample, 0, count), byNode: make(map[mad.GUID][]Sample, len(fabric.Nodes()))}
	var switches, hosts [][]Sample
	for _, end := range ends {
		start, ports := len(scan.Samples), portsOf(end)
		for i := range ports {
			scan.Samples = append(scan.Samples, Sample{Port: &ports[i]})
		}
		guid := end.Node.GUID()
		scan.byNode[guid] = scan.Samples[start-len(scan.byNode[guid]):]
		switch job := scan.Samples[start:]; {
		case end.LID() != 0 && owners[end.LID()] > 1:
			fail(job, ErrSharedLID)
		case len(job) > 1:
			switches = append(switches, job)
		case len(job) == 1:
			hosts = append(hosts, job)
		}
	}
	return scan, append(switches, hosts...) // the long jobs first, so that none runs alone at the end
}

// portsOf returns the ports whose counters are read at an end port's LID.
func portsOf(end *topology.Port) []topology.Port {
	switch node := end.Node; {
	case !node.IsSwitch():
		return node.Ports[end.Number:][:1]
	case node.Switch.EnhancedPort0:
		return node.Ports
	default:
		return node.Ports[1:]
	}
}

func fail(samples []Sample, err error) {
	for i := range samples {
		samples[i].Err = err
	}
}

func (a *agent) readAll(ctx context.Context, samples []Sample) {
	if err := a.open(ctx, samples[0].Port.LID()); err != nil {
		fail(samples, err)
		return
	}
	silences := 0
	for i := range samples {
		err := a.read(ctx, &samples[i])
		if samples[i].Err = err; !errors.Is(err, umad.ErrTimeout) {
			silences = 0
		} else if silences++; silences == maxSilences {
			fail(samples[i:], err)
			return
		}
	}
}
