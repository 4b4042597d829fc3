package sm

import (
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/minhop"
	"github.com/ibkit/ibkit/routing/updn"
)

// EngineOptions chooses among the built-in routing engines.
type EngineOptions struct {
	// Names lists the engines to try in turn: "ftree", "updn" or "minhop". With none it is ftree and then updn.
	Names []string
	// Roots and ComputeNodes override what ftree and updn infer from the fabric.
	Roots, ComputeNodes []mad.GUID
}

// Engines returns a chain of built-in engines, for [Config.Routing].
func Engines(options EngineOptions) (routing.Chain, error) {
	names := options.Names
	if len(names) == 0 {
		names = []string{"ftree", "updn"}
	}
	chain := make(routing.Chain, len(names))
	for i, name := range names {
		switch name {
		case "ftree":
			chain[i] = ftree.Engine{Roots: options.Roots, ComputeNodes: options.ComputeNodes}
		case "updn":
			chain[i] = updn.Engine{Roots: options.Roots}
		case "minhop":
			chain[i] = minhop.Engine{}
		default:
			return nil, fmt.Errorf("unknown routing engine %q: there are ftree, updn and minhop", name)
		}
	}
	return chain, nil
}

// safeChain ends in an engine that is free of deadlock on any fabric.
func safeChain(engine routing.Engine) routing.Chain {
	switch chosen := engine.(type) {
	case nil:
		return routing.Chain{ftree.Engine{}, updn.Engine{}}
	case routing.Chain:
		return append(chosen[:len(chosen):len(chosen)], updn.Engine{})
	}
	return routing.Chain{engine, updn.Engine{}}
}
