package routing

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/flow"
	"github.com/ibkit/ibkit/routing/internal/graph"
	"github.com/ibkit/ibkit/topology"
)

// ErrCreditLoop is the error for routes that can deadlock.
var ErrCreditLoop = errors.New("credit loop")

// VerifyOptions adjusts [Verify].
type VerifyOptions struct {
	// AllTraffic makes a [Report.SwitchLoop] the report's CreditLoop too, and so an error.
	AllTraffic bool
	// Multicast, if not nil, is the trees that share the routes' virtual lane. They are searched for credit loops with the routes.
	Multicast *Multicast
}

// Report grades a set of tables. Its counts are of pairs of a switch and a LID that cables
// join and the tables do not. A host is any end port but a switch or an aggregation node.
type Report struct {
	// Unreachable counts pairs of a switch that has hosts and a host's LID.
	Unreachable int
	// Unmanaged counts pairs of a switch that has hosts and any other LID.
	Unmanaged int
	// Stranded counts pairs whose switch has no hosts. Only that switch's own packets are
	// lost. OpenSM's ftree leaves such pairs between spines.
	Stranded int
	// ForwardingLoops counts those of all these pairs whose packets circle.
	ForwardingLoops int
	// Faults holds a few of the pairs, those that are not stranded first.
	Faults []Fault

	// CreditLoop is nil, or switch ports whose traffic on one virtual lane
	// each waits for the next one's, and the last for the first.
	// It counts the routes between hosts and the multicast trees.
	CreditLoop []*topology.Port
	// SwitchLoop is nil, or such a loop that only the routes from and to switches and aggregation nodes close.
	// Those carry little as a rule, but a deadlock there stops the hosts' traffic too.
	SwitchLoop []*topology.Port

	// MaxLoad is the highest [Report.Load], and Busiest a port that has it, or nil.
	MaxLoad int64
	Busiest *topology.Port
	// MaxRatedLoad is the highest load after each is multiplied by the most common
	// rate between switches and divided by that of its own cable.
	MaxRatedLoad int64
	// MaxHops is the most cables between switches on a route between hosts.
	MaxHops int

	graph *graph.Graph
	load  []int64
}

// Fault is a route that does not arrive. [Tables.Trace] shows how far it gets.
type Fault struct {
	From *topology.Node
	LID  mad.LID
	To   *topology.Port
}

// String names both ends. It is safe to print.
func (f Fault) String() string { return fmt.Sprintf("from %v to LID %v, %v", f.From, f.LID, f.To) }

// Verify follows the route from every switch to every LID. It fails only if ctx ends:
// what is wrong with the tables is in the report. Verifying an engine's tables again is free.
func Verify(ctx context.Context, tables *Tables, options VerifyOptions) (*Report, error) {
	g := tables.graph
	survey, err := tables.surveyed(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{
		Unreachable: survey.Unreachable, Unmanaged: survey.Unmanaged, Stranded: survey.Stranded,
		ForwardingLoops: survey.Looping, MaxHops: survey.MaxHops, MaxRatedLoad: maxRatedLoad(g, survey), graph: g, load: survey.Load,
	}
	for _, fault := range survey.Faults {
		to := g.Ends[g.Owner[fault.LID]].Port
		report.Faults = append(report.Faults, Fault{From: g.Switches[fault.Switch], LID: mad.LID(fault.LID), To: to})
	}
	if err := report.findLoops(ctx, tables, survey, options); err != nil {
		return nil, err
	}
	for channel, load := range survey.Load {
		if load > report.MaxLoad {
			report.MaxLoad, report.Busiest = load, g.Port(channel)
		}
	}
	return report, nil
}

func (r *Report) findLoops(ctx context.Context, tables *Tables, survey *flow.Survey, options VerifyOptions) (err error) {
	hostLoop, anyLoop := survey.HostLoop, survey.AnyLoop
	if options.Multicast != nil && hostLoop == nil {
		trees := options.Multicast.turns(r.graph)
		anyLoop, err = tables.cycleWith(ctx, survey, true, trees)
		if anyLoop != nil {
			hostLoop, err = tables.cycleWith(ctx, survey, false, trees)
		}
	}
	ports := func(channels []int) (ports []*topology.Port) {
		for _, channel := range channels {
			ports = append(ports, r.graph.Port(channel))
		}
		return ports
	}
	r.CreditLoop = ports(hostLoop)
	if hostLoop == nil {
		r.SwitchLoop = ports(anyLoop)
	}
	if hostLoop == nil && options.AllTraffic {
		r.CreditLoop = r.SwitchLoop
	}
	return err
}

func maxRatedLoad(g *graph.Graph, survey *flow.Survey) (most int64) {
	for channel, load := range survey.Load {
		if g.Mixed() {
			load = g.Rated(channel, load)
		}
		most = max(most, load)
	}
	return most
}

// Load returns the number of routes from a host to a host's LID that leave by port for another switch.
func (r *Report) Load(port *topology.Port) int64 {
	if s := r.graph.Number(port.Node.GUID()); s != graph.None {
		return r.load[r.graph.Channel(s, byte(port.Number))]
	}
	return 0
}

// Err returns nil if the tables are fit for use, which stranded pairs alone do not prevent. Otherwise
// it describes what is wrong, wrapping [ErrUnreachable], [ErrForwardingLoop] or [ErrCreditLoop].
func (r *Report) Err() error {
	var problems []error
	example := ""
	if len(r.Faults) > 0 {
		example = ", such as " + r.Faults[0].String()
	}
	if lost := r.Unreachable + r.Unmanaged; lost > 0 {
		problems = append(problems, fmt.Errorf("%w for %d pairs of a switch and a LID%s", ErrUnreachable, lost, example))
	}
	if r.ForwardingLoops > 0 {
		problems = append(problems, fmt.Errorf("%w for %d pairs of a switch and a LID", ErrForwardingLoop, r.ForwardingLoops))
	}
	if r.CreditLoop != nil {
		hops := make([]string, len(r.CreditLoop))
		for i, port := range r.CreditLoop {
			hops[i] = port.String()
		}
		problems = append(problems, fmt.Errorf("%w: %s", ErrCreditLoop, strings.Join(hops, " -> ")))
	}
	return errors.Join(problems...)
}
