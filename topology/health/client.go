package health

import (
	"cmp"
	"context"
	"time"

	"github.com/ibkit/ibkit/internal/gmp"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// DefaultScanTimeout is the default of [Options.ScanTimeout].
const DefaultScanTimeout = time.Minute

// Options tunes a [Client]. The zero value suits a real fabric.
type Options struct {
	// Window, PerDevice, Timeout, Attempts and SL are as in package counters, and have the same defaults:
	// 32 queries on the wire, 2 at one device, and 4 attempts of 200 ms. SMPs keep to their own client's.
	Window, PerDevice int
	Timeout           time.Duration
	Attempts          int
	SL                mad.SL
	// ScanTimeout bounds a whole scan; 0 means [DefaultScanTimeout].
	ScanTimeout time.Duration
	// VendorKey is the key of NVIDIA's management class, if the subnet manager has set one.
	VendorKey mad.Key
	// BeforeSend, if set, is called before every query. It may wait, and an error from
	// it fails the query. The Wait method of a rate limiter bounds the rate.
	BeforeSend func(context.Context) error
	// Progress is called now and then during a scan, from one goroutine at a time.
	Progress func(done, total int)
}

// Client reads the health of links. It is safe for concurrent use.
type Client struct {
	smps    *smp.Client
	queries *gmp.Client
	options Options
}

// NewClient returns a client with the default [Options]. It uses the connection of smps,
// and sends one SMP for each port, to learn its [FECMode].
func NewClient(smps *smp.Client) *Client { return Options{}.NewClient(smps) }

// NewClient returns a client with these options.
func (o Options) NewClient(smps *smp.Client) *Client {
	o.ScanTimeout = cmp.Or(max(o.ScanTimeout, 0), DefaultScanTimeout)
	limits := gmp.Options{Window: o.Window, PerDevice: o.PerDevice, Timeout: o.Timeout, Attempts: o.Attempts, SL: o.SL, BeforeSend: o.BeforeSend}
	return &Client{smps: smps, queries: gmp.NewClient(smps.Conn(), limits), options: o}
}

// Scan holds what the devices of a fabric said.
type Scan struct {
	// Fabric is the one that was scanned.
	Fabric *topology.Fabric `json:"-"`
	// Samples has one for each cabled port, and Devices one for each node with a cable, in the fabric's order.
	Samples []Sample `json:"samples"`
	Devices []Device `json:"devices"`
}

// Err sums up the samples that have an error in one message, or is nil if every port was read.
// If the default partition is closed to this host, it wraps counters.ErrLimitedMember and says what to do.
func (s *Scan) Err() error {
	var failures []error
	for i := range s.Samples {
		if s.Samples[i].Err != nil {
			failures = append(failures, s.Samples[i].Err)
		}
	}
	return gmp.Summarize(failures, len(s.Samples))
}

// Scan reads every cabled port of fabric, or of the given nodes only. The fabric should come from
// [topology.Discover], since it must have the LIDs that are now in use. A port that does not
// answer, or is not reached within [Options.ScanTimeout], has the cause in its sample.
//
// There is an error only if ctx ended or the local port failed. The Scan is never nil: it
// then holds what was read until then.
func (c *Client) Scan(ctx context.Context, fabric *topology.Fabric, nodes ...*topology.Node) (*Scan, error) {
	scan, ends := &Scan{Fabric: fabric}, gmp.Chosen(fabric, nodes)
	bounds := make([]int, len(ends)+1)
	for i, end := range ends {
		for port := range end.Node.Links() {
			if port.EndPort() == end {
				scan.Samples = append(scan.Samples, Sample{Port: port})
			}
		}
		bounds[i+1] = len(scan.Samples)
	}
	// The jobs point into Devices, so it must not move as it grows.
	scan.Devices = make([]Device, 0, len(ends))
	var jobs []gmp.Job
	for i, end := range ends {
		samples, device := scan.Samples[bounds[i]:bounds[i+1]], (*Device)(nil)
		if len(samples) == 0 {
			continue
		}
		if n := len(scan.Devices); n == 0 || scan.Devices[n-1].Node != end.Node {
			scan.Devices = append(scan.Devices, Device{Node: end.Node})
			device = &scan.Devices[n]
		}
		r := &reader{client: c, end: end, samples: samples, device: device}
		jobs = append(jobs, gmp.Job{End: end, Ports: len(samples), Read: r.read, Fail: r.fail})
	}
	return scan, c.queries.Walk(ctx, fabric, jobs, c.options.ScanTimeout, c.options.Progress)
}

// Read reads the given ports, one query at a time, for a program that spreads its reading over time.
// That takes up to five queries for each port, and two more each time the next port is of another device.
// Each sample has its own error.
func (c *Client) Read(ctx context.Context, ports ...*topology.Port) []Sample {
	samples := make([]Sample, len(ports))
	for i, port := range ports {
		samples[i].Port = port
	}
	agent, portErr := c.queries.NewAgent()
	for rest := samples; len(rest) > 0; {
		end, n := rest[0].Port.EndPort(), 1
		for n < len(rest) && rest[n].Port.EndPort() == end {
			n++
		}
		r, err := reader{client: c, end: end, samples: rest[:n]}, portErr
		if err == nil {
			err = agent.Turn(end.LID())
		}
		if err == nil {
			r.read(ctx, agent)
		} else {
			r.fail(err)
		}
		rest = rest[n:]
	}
	return samples
}
