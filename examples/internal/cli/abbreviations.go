package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// ownFlags are those that our programs add to the flags of a C tool.
var ownFlags = []string{"json", "ibsim", "capture", "sm_key", "state-dir"}

// parseFlags parses args, and takes the start of a long flag for the whole if the program allows that.
func parseFlags(p *Program, args []string) error {
	if !p.Abbreviations {
		return p.Flags.Parse(args)
	}
	names := []string{"help"}
	p.Flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	var meant []string // by the latest name that was looked up
	p.Flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		meant = completions(name, names)
		if len(meant) == 1 {
			name = meant[0]
		}
		return pflag.NormalizedName(name)
	})
	err := p.Flags.Parse(args)
	switch {
	case err == nil:
		return nil
	case slices.Equal(meant, []string{"help"}):
		return pflag.ErrHelp
	case len(meant) > 1:
		return fmt.Errorf("%w: it could be --%s", err, strings.Join(meant, " or --"))
	}
	return err
}

// completions returns the names that start stands for. Our own flags give way,
// so that an abbreviation which works with a C tool means the same here.
func completions(start string, names []string) []string {
	if slices.Contains(names, start) {
		return []string{start}
	}
	var own, others []string
	for _, name := range names {
		switch {
		case !strings.HasPrefix(name, start):
		case slices.Contains(ownFlags, name):
			own = append(own, name)
		default:
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		return others
	}
	return own
}
