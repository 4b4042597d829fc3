package main

import (
	"context"
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/topology/plaintext"
)

// grade is what routeplan prints.
type grade struct {
	Engine       string   `json:"engine,omitempty"`
	Fallbacks    []string `json:"fallbacks,omitempty"`
	RouteSeconds float64  `json:"route_seconds,omitempty"`
	Changed      *int     `json:"changed,omitempty"`

	Hosts           int      `json:"hosts"`
	Switches        int      `json:"switches"`
	Unreachable     int      `json:"unreachable"`
	Unmanaged       int      `json:"unmanaged"`
	Stranded        int      `json:"stranded"`
	ForwardingLoops int      `json:"forwarding_loops"`
	Faults          []string `json:"faults,omitempty"`
	CreditLoop      []string `json:"credit_loop,omitempty"`
	MaxLoad         int64    `json:"max_load"`
	MaxRatedLoad    int64    `json:"max_rated_load"`
	Busiest         string   `json:"busiest,omitempty"`
	MaxHops         int      `json:"max_hops"`
	// The models are shares of the line rate.
	StaticModel   *float64 `json:"static_bandwidth_model,omitempty"`
	AdaptiveModel *float64 `json:"adaptive_bandwidth_model,omitempty"`

	unfit error
}

func (p *planner) judge(ctx context.Context, g *grade, tables *routing.Tables) error {
	if err := g.verify(ctx, tables, p.verify); err != nil || !p.bandwidth {
		return err
	}
	static, err := tables.ModelBandwidth(ctx, nil)
	if err != nil {
		return err
	}
	g.StaticModel = &static
	groups, err := tables.PortGroups(ctx, nil)
	if errors.Is(err, routing.ErrNoHierarchy) {
		return nil
	} else if err != nil {
		return err
	}
	adaptive, err := tables.ModelBandwidth(ctx, groups)
	g.AdaptiveModel = &adaptive
	return err
}

func (g *grade) verify(ctx context.Context, tables *routing.Tables, options routing.VerifyOptions) error {
	report, err := routing.Verify(ctx, tables, options)
	if err != nil {
		return err
	}
	for port := range tables.Fabric().EndPorts() {
		if port.Node.IsSwitch() {
			g.Switches++
		} else if !port.Node.IsAggregationNode() {
			g.Hosts++
		}
	}
	g.Unreachable, g.Unmanaged, g.Stranded, g.ForwardingLoops = report.Unreachable, report.Unmanaged, report.Stranded, report.ForwardingLoops
	g.MaxLoad, g.MaxHops, g.unfit = report.MaxLoad, report.MaxHops, report.Err()
	g.MaxRatedLoad = report.MaxRatedLoad
	if report.Busiest != nil {
		g.Busiest = report.Busiest.String()
	}
	for _, fault := range report.Faults {
		g.Faults = append(g.Faults, fault.String())
	}
	for _, port := range report.CreditLoop {
		g.CreditLoop = append(g.CreditLoop, port.String())
	}
	return nil
}

// countChanges counts the entries of after that differ from before.
func countChanges(before, after *routing.Tables) (changed int) {
	for node := range after.Fabric().Switches() {
		old := before.Row(node)
		for lid, port := range after.Row(node) {
			if lid < len(old) && port != old[lid] || lid >= len(old) && port != byte(mad.NoPort) {
				changed++
			}
		}
	}
	return changed
}

func (p *planner) print(g *grade) error {
	if p.JSON {
		return p.PrintJSON(g)
	}
	w := tabwriter.NewWriter(p.Stdout, 0, 0, 2, ' ', 0)
	list := func(heading string, lines []string) {
		for _, line := range lines {
			fmt.Fprintf(w, "%s\t%s\n", heading, plaintext.Printable(line))
			heading = ""
		}
	}
	fmt.Fprintf(w, "Fabric\t%d hosts, %d switches\n", g.Hosts, g.Switches)
	list("Passed over", g.Fallbacks)
	if g.Engine != "" {
		fmt.Fprintf(w, "Engine\t%s, in %.1f ms\n", g.Engine, 1000*g.RouteSeconds)
	}
	if g.Changed != nil {
		fmt.Fprintf(w, "Changed\t%d entries\n", *g.Changed)
	}
	fmt.Fprintf(w, "No route\t%d to hosts, %d to switches and aggregation nodes, %d from switches without hosts\n", g.Unreachable, g.Unmanaged, g.Stranded)
	list("Such as", g.Faults)
	fmt.Fprintf(w, "Forwarding loops\t%d\n", g.ForwardingLoops)
	list("Credit loop", g.CreditLoop)
	if g.CreditLoop == nil {
		fmt.Fprintln(w, "Credit loop\tnone")
	}
	if g.Busiest != "" {
		fmt.Fprintf(w, "Highest load\t%d routes, from %s\n", g.MaxLoad, plaintext.Printable(g.Busiest))
	}
	if g.MaxRatedLoad != g.MaxLoad {
		fmt.Fprintf(w, "Weighed by rate\t%d routes on a cable of the usual rate\n", g.MaxRatedLoad)
	}
	fmt.Fprintf(w, "Most hops\t%d between switches\n", g.MaxHops)
	if g.StaticModel != nil {
		adaptive := "these routes allow no port groups"
		if g.AdaptiveModel != nil {
			adaptive = fmt.Sprintf("%.0f%% with port groups", 100**g.AdaptiveModel)
		}
		fmt.Fprintf(w, "Random pairs\t%.0f%% of the line rate; %s (a model, not a measurement)\n", 100**g.StaticModel, adaptive)
	}
	return w.Flush()
}
