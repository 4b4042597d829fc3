package opensmconf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/sm"
)

var (
	ownEngines = []string{"ftree", "updn", "minhop"}
	// otherEngines are those of OpenSM and of NVIDIA's manager that have no counterpart.
	otherEngines = strings.Fields(`dnup file lash dor torus-2QoS sssp dfsssp nue
		ar_dor ar_torus chain pqft dfp dfp2 kdor-hc auto`)
)

// setEngines keeps the engines that exist here. An override is typed for this
// manager, so it has to name only those.
func setEngines(r *reader, s setting) error {
	r.engines = nil
	for word := range s.value.Split(", \t") {
		name, adaptive := strings.CutPrefix(word.Text, "ar_")
		own := slices.Contains(ownEngines, name)
		switch {
		case word.Text == null:
		case own && adaptive:
			r.warn(word, "only NVIDIA's subnet manager has the engine %s: %s is used, with no adaptive routing", word.Text, name)
		case own:
		case word.Text == "no_fallback":
			r.warn(word, "no_fallback has no effect: updn routes a fabric that suits no listed engine")
		case !inFile(word) && slices.Contains(otherEngines, word.Text):
			return word.Errorf("there is no engine %s here: use ftree for a fat tree, or updn, which is free of deadlock on any fabric", word.Text)
		case !inFile(word):
			return word.Errorf("unknown routing engine %s: want %s%s", word.Quoted(), strings.Join(ownEngines, ", "), textfile.Suggest(word.Text, ownEngines...))
		case slices.Contains(otherEngines, word.Text):
			r.warn(word, "the engine %s is passed over: the engines here are %s", word.Text, strings.Join(ownEngines, ", "))
		case len(r.Warnings) <= maxMessages:
			r.warn(word, "unknown routing engine %s is passed over%s", word.Quoted(), textfile.Suggest(word.Text, slices.Concat(ownEngines, otherEngines)...))
		}
		if own && !slices.Contains(r.engines, name) {
			r.engines = append(r.engines, name)
		}
	}
	return nil
}

func readRouting(r *reader) {
	options := sm.EngineOptions{
		Names: r.engines, Roots: readHints(r, r.roots, "ftree", "updn"), ComputeNodes: readHints(r, r.computeNodes, "ftree"),
	}
	if len(options.Names)+len(options.Roots)+len(options.ComputeNodes) == 0 {
		return
	}
	engines, err := sm.Engines(options)
	if err != nil {
		r.ok(fmt.Errorf("routing_engine: %w", err))
		return
	}
	r.Config.Routing = engines
}
