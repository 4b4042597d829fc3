package routing

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing/internal/plan"
)

// Paths names the kind of route that a [Rule] allows.
type Paths uint8

const (
	// UpDownPaths go toward a root and then away from it. They suit any fabric, and close no credit loop.
	UpDownPaths Paths = iota
	// TreePaths go up and then down the levels of a fat tree, and close no credit loop.
	// A fabric that is no tree is refused, unless the rule has Roots.
	TreePaths
	// ShortestPaths are all routes with the fewest hops. They can close a credit loop.
	ShortestPaths
)

// Rule tells [Builder.FinishByRule] among which routes it may choose. The zero value safely routes any fabric.
type Rule struct {
	// Paths is the kind of route that is allowed.
	Paths Paths
	// Roots, if not empty, are the node GUIDs of the switches at the top. At least one must be in the fabric.
	// Without them, the levels are inferred from the cables.
	Roots []mad.GUID
	// ComputeNodes, if not empty, are node or port GUIDs, of which at least one must be in the fabric.
	// Only these hosts make a switch a leaf, and they come first in [Result.HostOrder].
	ComputeNodes []mad.GUID
}

// planned returns the rule as package plan takes it. The tables keep it, so it shares no memory with the caller's.
func (r Rule) planned() (*plan.Rule, error) {
	rule := &plan.Rule{Roots: slices.Clone(r.Roots), ComputeNodes: slices.Clone(r.ComputeNodes)}
	switch r.Paths {
	case UpDownPaths:
		rule.Kind = plan.Rooted
		if len(r.Roots) > 0 {
			rule.Kind = plan.Ranked
		}
	case TreePaths:
		rule.Kind, rule.TreeOnly = plan.Ranked, true
	case ShortestPaths:
		rule.Kind = plan.Shortest
	default:
		return nil, fmt.Errorf("routing: the rule has unknown Paths %d", r.Paths)
	}
	return rule, nil
}
