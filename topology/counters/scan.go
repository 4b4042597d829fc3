package counters

import (
	"context"
	"iter"

	"github.com/ibkit/ibkit/internal/gmp"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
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

// Err sums up the samples that have an error in one message, or is nil if every port was read.
// If it wraps [ErrLimitedMember], it also says what to do.
func (s *Scan) Err() error {
	var failures []error
	for sample := range s.Failed() {
		failures = append(failures, sample.Err)
	}
	return gmp.Summarize(failures, len(s.Samples))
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
	return scan, c.queries.Walk(ctx, fabric, jobs, c.options.ScanTimeout, c.options.Progress)
}

// plan returns an empty scan, and the jobs that fill it in.
func plan(fabric *topology.Fabric, nodes []*topology.Node) (scan *Scan, jobs []gmp.Job) {
	ends, count := gmp.Chosen(fabric, nodes), 0
	for _, end := range ends {
		count += len(portsOf(end))
	}
	scan = &Scan{Samples: make([]Sample, 0, count), byNode: make(map[mad.GUID][]Sample, len(ends))}
	for _, end := range ends {
		start, ports := len(scan.Samples), portsOf(end)
		for i := range ports {
			scan.Samples = append(scan.Samples, Sample{Port: &ports[i]})
		}
		guid, samples := end.Node.GUID(), scan.Samples[start:]
		scan.byNode[guid] = scan.Samples[start-len(scan.byNode[guid]):]
		if len(samples) > 0 {
			jobs = append(jobs, gmp.Job{
				End: end, Ports: len(samples), Fail: func(err error) { fail(samples, err) },
				Read: func(ctx context.Context, device *gmp.Agent) { readAll(ctx, device, samples) },
			})
		}
	}
	return scan, jobs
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

func readAll(ctx context.Context, device *gmp.Agent, samples []Sample) {
	a, err := newAgent(ctx, device)
	if err != nil {
		fail(samples, err)
		return
	}
	silences := 0
	for i := range samples {
		samples[i].Err = a.read(ctx, &samples[i])
		if !gmp.Unresponsive(samples[i].Err) {
			silences = 0
			continue
		}
		silences++
		if silences == gmp.MaxSilences {
			fail(samples[i:], samples[i].Err)
			return
		}
	}
}
