package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/big"
	"os"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
)

// setting is a value for the components with these names, in the records that have them.
type setting struct {
	value      *big.Int
	components []string
}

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
		if t.ends = strings.SplitN(s, ":", 2); len(t.ends) != 2 {
			return errors.New("want SRC:DST")
		}
		t.askForPaths()
		return nil
	})
	t.Flags.Func("sgid-to-dgid", "get the paths between `SGID-DGID`", func(s string) error {
		source, target, _ := strings.Cut(s, "-")
		t.askForPaths()
		return errors.Join(t.setGID(source, "SGID"), t.setGID(target, "DGID"))
	})
	t.componentFlags()
	t.Flags.Func("smkey", "send the SA_Key `KEY`; x reads it, or a P_Key or Q_Key, from standard input", func(s string) error {
		key, err := mad.ParseKey(readIfAsked(s))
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

func (t *tool) componentFlags() {
	for _, f := range [][2]string{{"sgid", "SGID"}, {"dgid", "DGID"}, {"gid", "PortGID"}, {"mgid", "MGID"}} {
		t.Flags.Func(f[0], "match the "+f[1]+" with `GID`", func(s string) error { return t.setGID(s, f[1]) })
	}
	for _, f := range []struct {
		short, name, components string
		zeroCounts              bool // in the C tool; otherwise 0 matches anything
	}{
		{"", "slid", "SLID", false}, {"", "dlid", "DLID", false}, {"", "mlid", "MLID", false},
		{"r", "reversible", "Reversible", true}, {"n", "numb_path", "NumPaths", true},
		{"", "pkey", "PKey", false}, {"Q", "qos_class", "QoSClass", true}, {"", "sl", "SL", true},
		{"M", "mtu", "MTUSelector and MTU", false}, {"R", "rate", "RateSelector and Rate", false},
		{"", "pkt_lifetime", "LifetimeSelector and Lifetime", false},
		{"q", "qkey", "QKey", false}, {"T", "tclass", "TClass", false},
		{"F", "flow_label", "FlowLabel", false}, {"H", "hop_limit", "HopLimit", true},
		{"", "scope", "Scope", false}, {"J", "join_state", "JoinState", false},
		{"X", "proxy_join", "ProxyJoin", true}, {"", "service_id", "ServiceID", false},
	} {
		t.Flags.FuncP(f.name, f.short, "match the "+f.components+" of a path or a group with `N`", func(s string) error {
			if strings.HasSuffix(f.name, "key") {
				s = readIfAsked(s)
			}
			value, err := parseNumber(s)
			if err == nil && (f.zeroCounts || value.Sign() != 0) {
				t.settings = append(t.settings, setting{value, strings.Split(f.components, " and ")})
			}
			return err
		})
	}
}

func (t *tool) askForPaths() {
	t.action = find("PR")
	t.settings = append(t.settings, setting{big.NewInt(sa.MaxPaths), []string{"NumPaths"}})
}

func (t *tool) setGID(s, component string) error {
	gid, err := mad.ParseGID(s)
	if gid != (mad.GID{}) {
		t.settings = append(t.settings, setting{new(big.Int).SetBytes(gid[:]), []string{component}})
	}
	return err
}

func parseNumber(s string) (*big.Int, error) {
	if value, ok := new(big.Int).SetString(s, 0); ok {
		return value, nil
	}
	return nil, fmt.Errorf("%q is not a number", s)
}

// readIfAsked keeps a key out of the process list.
func readIfAsked(s string) string {
	if s == "x" {
		fmt.Fprint(os.Stderr, "Key: ")
		s, _ = bufio.NewReader(os.Stdin).ReadString('\n') // what is missing fails to parse
	}
	return strings.TrimSpace(s)
}
