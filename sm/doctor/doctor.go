package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// DefaultInterval is for how long error counters are watched.
const DefaultInterval = 2 * time.Second

// Options tunes an examination. The zero value is what [Examine] uses.
type Options struct {
	// Interval is the pause between two readings of the counters; 0 means [DefaultInterval].
	Interval time.Duration
	// Names replaces the descriptions of nodes.
	Names topology.NameMap
	// Progress is told what is being done, from one goroutine at a time.
	Progress func(step string)
}

// Examine discovers the fabric and runs every check. A sick fabric gives findings, not
// an error: there is one only if ctx ends or the local port cannot be used.
func Examine(ctx context.Context, client *smp.Client) (*Report, error) {
	return Options{}.Examine(ctx, client)
}

// Examine is like the function [Examine], with options.
func (o Options) Examine(ctx context.Context, client *smp.Client) (*Report, error) {
	o.Interval = cmp.Or(o.Interval, DefaultInterval)
	e := &examination{options: o, client: client, details: map[Check][]Detail{}}
	for _, step := range []struct {
		name string
		run  func(context.Context, *examination) error
	}{
		{"discovering", discover},
		{"asking the managers", checkManagers},
		{"reading forwarding tables", checkRoutes},
		{"reading P_Key tables", checkPartitions},
		{"watching error counters", checkCounters},
	} {
		e.progress("%s", step.name)
		if err := step.run(ctx, e); err != nil {
			return nil, fmt.Errorf("%s: %w", step.name, err)
		}
	}
	checkAddresses(e)
	checkLinks(e)

	report := &Report{Fabric: e.fabric, Findings: []Finding{}}
	for _, finding := range catalogue {
		finding.Details = e.details[finding.Check]
		if finding.Details != nil {
			report.Findings = append(report.Findings, finding)
		}
	}
	return report, nil
}

// examination is what the checks share. Each check is a function that reads the fabric and notes its findings here.
type examination struct {
	options Options
	client  *smp.Client
	fabric  *topology.Fabric
	details map[Check][]Detail
}

func (e *examination) note(check Check, port *topology.Port, format string, args ...any) {
	e.details[check] = append(e.details[check], Detail{port, textfile.Printable(fmt.Sprintf(format, args...))})
}

func (e *examination) progress(format string, args ...any) {
	if e.options.Progress != nil {
		e.options.Progress(fmt.Sprintf(format, args...))
	}
}

func discover(ctx context.Context, e *examination) (err error) {
	options := topology.DiscoverOptions{Progress: func(nodes int) { e.progress("discovering: %d nodes", nodes) }}
	e.fabric, err = options.Discover(ctx, e.client)
	if e.fabric == nil {
		return err
	}
	e.options.Names.Apply(e.fabric)
	if incomplete, ok := errors.AsType[*topology.DiscoveryError](err); ok {
		for _, problem := range incomplete.Problems {
			check := SilentNode
			if errors.Is(problem, topology.ErrDuplicateGUID) {
				check = DuplicateGUID
			}
			e.note(check, problem.Port, "%v", problem.Err)
		}
	}
	return nil
}
