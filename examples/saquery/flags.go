package main

import (
	"errors"
	"math/big"
	"strings"

	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/sa"
)

func (t *tool) flags() {
	for _, f := range []struct {
		short, name, usage string
		run                action
	}{
		{"p", "p", "get paths", find("PR")},
		{"N", "N", "get nodes", showNodes("NodeRecord", false)},
		{"D", "list", "list the adapters' LIDs and names", (*tool).listAdapters},
		{"L", "L", "print the LIDs of NAME", showNodes("LID", true)},
		{"l", "l", "print one LID of NAME", showNodes("LID", true)},
		{"G", "G", "print the port GUIDs of NAME", showNodes("GUID", true)},
		{"O", "O", "print the name of LID", (*tool).nameOfLID},
		{"U", "U", "print the name of the port with GUID", (*tool).nameOfGUID},
		{"s", "s", "get the ports that have a subnet manager", (*tool).showManagers},
		{"g", "g", "get multicast groups", (*tool).showGroups},
		{"m", "m", "get multicast members, or with an MLID those of one group", (*tool).showMembers},
		{"x", "x", "get links", find("LR")},
		{"c", "c", "get the SA's ClassPortInfo", find("CPI")},
		{"S", "S", "get services", find("SR")},
		{"I", "I", "get subscriptions", find("IIR")},
	} {
		t.Flags.BoolFuncP(f.name, f.short, f.usage, func(string) error { t.action = f.run; return nil })
	}
	t.Flags.Func("src-to-dst", "get the paths between `SRC:DST`, each a name or a LID", func(s string) error {
		t.ends = strings.SplitN(s, ":", 2)
		if len(t.ends) != 2 {
			return errors.New("want SRC:DST")
		}
		t.askForPaths()
		return nil
	})
	t.Flags.Func("sgid-to-dgid", "get the paths between `SGID-DGID`", func(s string) error {
		source, target, _ := strings.Cut(s, "-")
		t.askForPaths()
		return errors.Join(t.selection.MatchGID(source, "SGID"), t.selection.MatchGID(target, "DGID"))
	})
	t.selection.AddFlags(t.Flags)
	t.Flags.StringVar(&t.stateDir, "state-dir", "", diags.StateUsage)
	t.Flags.Func("smkey", "send the SA_Key `KEY`; x reads it, or a P_Key or Q_Key, from standard input", func(s string) error {
		key, err := diags.ParseKey(diags.ReadIfAsked(s))
		t.key = &key
		return err
	})
	t.Flags.StringVar(&t.nameMap, "node-name-map", "", "take the names of nodes from `FILE`")
	t.Flags.StringVarP(&t.config, "config", "z", "", "take defaults from `FILE` instead of the system's ibdiag.conf")
	t.Flags.Uint32VarP(&t.timeout, "timeout", "t", 0, "wait `MS` milliseconds for each attempt (default 1000)")
	t.Flags.BoolVarP(&t.style.ShowKeys, "show_keys", "K", false, "show keys in the text")
	t.Flags.BoolVarP(&t.verbose, "verbose", "v", false, "log the local port and the SA")
	t.Flags.BoolVarP(&t.verbose, "debug", "d", false, "the same as --verbose")
	t.Flags.BoolP("errors", "e", false, "no effect: errors are always shown")
	t.Flags.BoolP("version", "V", false, "print the version")
	t.PortFlags()
}

func (t *tool) askForPaths() {
	t.action = find("PR")
	t.selection.Match(big.NewInt(sa.MaxPaths), "NumPaths")
}
