package routing

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Fallback says why a [Chain] passed over an engine.
type Fallback struct {
	Engine string
	Reason error
}

// String gives the engine and the reason.
func (f Fallback) String() string { return fmt.Sprintf("%s: %v", f.Engine, f.Reason) }

// Chain is an Engine that tries its engines in turn. It passes over one that returns an
// error, or whose tables fail [Verify] by more than an inherited credit loop.
// The last engine's tables are returned unchecked.
type Chain []Engine

// Name gives the names of the engines, separated by commas.
func (c Chain) Name() string {
	names := make([]string, len(c))
	for i, engine := range c {
		names[i] = engine.Name()
	}
	return strings.Join(names, ",")
}

// Route returns the first acceptable result, or else the errors of all engines.
func (c Chain) Route(ctx context.Context, request *Request) (*Result, error) {
	if len(c) == 0 {
		return nil, errors.New("routing: the chain has no engine")
	}
	var fallbacks []Fallback
	var failures []error
	for i, engine := range c {
		result, err := engine.Route(ctx, request)
		if err == nil && (result == nil || result.tables == nil) {
			err = errors.New("the engine returned no tables")
		}
		if err == nil && i < len(c)-1 {
			err = accept(ctx, result)
		}
		if err == nil {
			chosen := *result
			chosen.fallbacks = append(fallbacks, result.fallbacks...)
			return &chosen, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		fallbacks = append(fallbacks, Fallback{Engine: engine.Name(), Reason: err})
		failures = append(failures, fmt.Errorf("%s: %w", engine.Name(), err))
	}
	return nil, errors.Join(failures...)
}

func accept(ctx context.Context, result *Result) error {
	report, err := Verify(ctx, result.tables, VerifyOptions{})
	if err != nil {
		return err
	}
	if result.tables.keptLoop {
		report.CreditLoop = nil
	}
	return report.Err()
}
