package diags

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/mad"
)

// Selection is what saquery's flags ask of a record, whatever its kind turns out to be.
type Selection struct{ settings []setting }

// setting is a value for the components with these names, in the records that have them.
type setting struct {
	value      *big.Int
	components []string
}

// Match asks for a value as [Filter.Set] does.
func (x *Selection) Match(value *big.Int, components ...string) {
	x.settings = append(x.settings, setting{value, components})
}

// AddFlags adds the flags that match components of a path or a group.
func (x *Selection) AddFlags(flags *pflag.FlagSet) {
	for _, f := range [][2]string{{"sgid", "SGID"}, {"dgid", "DGID"}, {"gid", "PortGID"}, {"mgid", "MGID"}} {
		flags.Func(f[0], "match the "+f[1]+" with `GID`", func(s string) error { return x.MatchGID(s, f[1]) })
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
		flags.FuncP(f.name, f.short, "match the "+f.components+" of a path or a group with `N`", func(s string) error {
			if strings.HasSuffix(f.name, "key") {
				s = ReadIfAsked(s)
			}
			value, err := parseNumber(s)
			if err == nil && (f.zeroCounts || value.Sign() != 0) {
				x.Match(value, strings.Split(f.components, " and ")...)
			}
			return err
		})
	}
}

// Fill puts the selection and the arguments into a filter. Operands such as "LID/Port" name
// the components that each argument gives. A LID that is no number is passed to lookUp.
func (x *Selection) Fill(filter *Filter, operands, args []string, lookUp func(name string) (mad.LID, error)) error {
	if len(args) > len(operands) {
		return fmt.Errorf("unexpected argument %q", args[len(operands)])
	}
	for _, s := range x.settings {
		if err := filter.Set(s.value, s.components...); err != nil {
			return err
		}
	}
	for i, arg := range args {
		components := strings.Split(operands[i], "/")
		for j, part := range strings.SplitN(arg, "/", len(components)) {
			if part == "" {
				continue
			}
			value, err := parseOperand(components[j], part, lookUp)
			if err == nil {
				err = filter.Set(value, components[j])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func parseOperand(component, text string, lookUp func(string) (mad.LID, error)) (*big.Int, error) {
	if strings.HasSuffix(component, "GID") {
		gid, err := mad.ParseGID(text)
		return new(big.Int).SetBytes(gid[:]), err
	}
	value, err := parseNumber(text)
	switch {
	case !strings.HasSuffix(component, "LID"):
		return value, err
	case err == nil && value.Sign() == 0:
		return nil, errors.New("no port has LID 0")
	case err == nil:
		return value, nil
	}
	lid, err := lookUp(text)
	return big.NewInt(int64(lid)), err
}

// MatchGID is Match for a GID as text. The zero GID matches anything.
func (x *Selection) MatchGID(s, component string) error {
	gid, err := mad.ParseGID(s)
	if gid != (mad.GID{}) {
		x.Match(new(big.Int).SetBytes(gid[:]), component)
	}
	return err
}

func parseNumber(s string) (*big.Int, error) {
	n, err := parseUint(s, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not a number", s)
	}
	return new(big.Int).SetUint64(n), nil
}
