package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/sm/opensmconf"
)

// finding is an error or a warning, as --check --json shows it.
type finding struct {
	File    string `json:"file,omitzero"`
	Line    int    `json:"line,omitzero"`
	Column  int    `json:"column,omitzero"`
	Message string `json:"message"`
}

func findings(errs []error) []finding {
	list := make([]finding, len(errs))
	for i, err := range errs {
		list[i].Message = err.Error()
		if placed, ok := errors.AsType[*opensmconf.ParseError](err); ok {
			list[i] = finding{placed.File, placed.Line, placed.Column, placed.Err.Error()}
		}
	}
	return list
}

// check prints the warnings as its result, and fails only if there are errors.
func check(ctx context.Context, d *Daemon) error {
	if !d.asOpenSM && d.loader.File == "" && d.loader.CacheDir == "" && len(d.loader.Overrides) == 0 {
		fmt.Fprintln(d.stderr, "No file is named: give -F, -P or -Y.")
	}
	warnings, err := d.loader.Check()
	var errs []error
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	}
	var stored *storedPolicy
	if err == nil {
		found, remarks, failure := checkStored(ctx, d)
		if failure != nil {
			remarks = []error{fmt.Errorf("the stored partition policy was not checked: %w", failure)}
		}
		stored, warnings = found, append(warnings, remarks...)
	}
	if d.out.json {
		report := struct {
			Errors   []finding     `json:"errors"`
			Warnings []finding     `json:"warnings"`
			Policy   *storedPolicy `json:"stored_policy,omitzero"`
		}{findings(errs), findings(warnings), stored}
		return errors.Join(d.out.printJSON(report), err)
	}
	if stored != nil {
		fmt.Fprintf(d.out, "the stored partition policy is at revision %d, with edits in %s\n", stored.Revision, textfile.Count(len(stored.Edits), "partition"))
		d.out.list("edit", stored.Edits)
	}
	for _, warning := range warnings {
		fmt.Fprintf(d.out, "warning: %s\n", textfile.Printable(warning.Error()))
	}
	fmt.Fprintf(d.out, "%s, %s\n", textfile.Count(len(errs), "error"), textfile.Count(len(warnings), "warning"))
	return err
}

func createConfig(loader *opensmconf.Loader, f *flags) error {
	const private = 0o600 // The file holds keys.
	text, err := loader.Options()
	if err != nil {
		return err
	}
	return os.WriteFile(f.createConfig, text, private)
}

func printVersion(out *output, set *pflag.FlagSet) error {
	version := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(build.Main.Version, version)
	}
	name := set.Name()
	if out.json {
		return out.printJSON(map[string]string{"program": name, "version": version})
	}
	_, err := fmt.Fprintf(out, "%s (ibkit) %s\n", name, version)
	return err
}
