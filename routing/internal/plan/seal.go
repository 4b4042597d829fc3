package plan

import "slices"

// Seal carries a Rule from a built-in engine to the public Builder, which embeds it.
// Its one method is unexported, so it adds nothing to the Builder's API.
type Seal struct{ rule *Rule }

func (s *Seal) slot() **Rule { return &s.rule }

// Sealed is a type that embeds a Seal.
type Sealed interface{ slot() **Rule }

// Choose has a Builder compute its routes by rule.
func Choose(builder Sealed, rule Rule) {
	rule.Roots, rule.ComputeNodes = slices.Clone(rule.Roots), slices.Clone(rule.ComputeNodes)
	*builder.slot() = &rule
}

// Chosen returns what Choose was given, or nil.
func Chosen(builder Sealed) *Rule { return *builder.slot() }
