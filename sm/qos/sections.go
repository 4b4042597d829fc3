package qos

import (
	"math"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

const maxClass = 1<<12 - 1

// read passes each field to use, after checking that b has those that it needs,
// and has those that take one value only once.
func (b *block) read(use func(name string, value textfile.Span) error, required ...string) error {
	single := []string{"name", "sl", "mtu-limit", "rate-limit", "packet-life", "qos-level-name"}
	var seen []string
	for _, f := range b.fields {
		if slices.Contains(seen, f.name.Text) {
			return f.name.Errorf("this %s has a second %s", b.start.Text, f.name.Text)
		}
		if slices.Contains(single, f.name.Text) {
			seen = append(seen, f.name.Text)
		}
		if strings.Trim(f.value.Text, ", \t") == "" && f.name.Text != "use" {
			return f.value.Errorf("%s has no value", f.name.Text)
		}
		if err := use(f.name.Text, f.value); err != nil {
			return err
		}
	}
	for _, name := range required {
		if !slices.Contains(seen, name) {
			return b.start.Errorf("this %s has no %s", b.start.Text, name)
		}
	}
	return nil
}

func unquote(s textfile.Span) string { return strings.Trim(s.Text, `"`) }

// appendRanges reads a list such as "1, 3-5".
func appendRanges[T ~uint16 | ~uint64](ranges *[]Range[T], list textfile.Span, what string, most uint64) error {
	for item := range list.Split(",") {
		from, to, isRange := item.Cut("-")
		first, err := from.Number(what, most)
		last := first
		if err == nil && isRange {
			last, err = to.Number(what, most)
		}
		if err != nil {
			return err
		}
		*ranges = append(*ranges, Range[T]{T(min(first, last)), T(max(first, last))})
	}
	return nil
}

func appendKeys(keys *[]Range[mad.PKey], list textfile.Span) error {
	before := len(*keys)
	err := appendRanges(keys, list, "P_Key", math.MaxUint16)
	for i := before; i < len(*keys); i++ {
		first, last := (*keys)[i].First.Base(), (*keys)[i].Last.Base()
		(*keys)[i] = Range[mad.PKey]{min(first, last), max(first, last)}
	}
	return err
}

func (r *reader) portGroup(b *block) error {
	if len(r.groups) == maxPortGroups {
		return b.start.Errorf("too many port groups: the limit is %d", maxPortGroups)
	}
	group := &PortGroup{}
	err := b.read(func(name string, value textfile.Span) error {
		switch name {
		case "name":
			group.Name = unquote(value)
		case "port-guid":
			return appendRanges(&group.GUIDs, value, "port GUID", math.MaxUint64)
		case "pkey":
			return appendKeys(&group.PKeys, value)
		case "partition":
			for item := range value.Split(",") {
				group.Partitions = append(group.Partitions, unquote(item))
			}
		case "port-name":
			return group.addPortNames(value)
		case "node-type":
			return group.addNodeTypes(value)
		}
		return nil
	}, "name")
	if id := strings.ToLower(group.Name); r.groups[id] == nil {
		r.groups[id] = group
	} else {
		r.remark(b.start, "this port-group has no effect: an earlier one is named %s", textfile.Quote(group.Name))
	}
	return err
}

func (g *PortGroup) addPortNames(list textfile.Span) error {
	for item := range list.Split(",") {
		if strings.HasSuffix(item.Text, `"`) {
			item = item.Slice(0, len(item.Text)-1)
		}
		at := strings.LastIndexByte(item.Text, '/')
		if at < 0 || !strings.HasPrefix(strings.ToUpper(item.Text[at:]), "/P") {
			return item.Errorf("invalid port name %s: want a node's description and a port, such as \"node1 HCA-1/P1\"", item.Quoted())
		}
		number, err := item.Slice(at+2, len(item.Text)).Number("port number", 254)
		if err != nil {
			return err
		}
		g.Ports = append(g.Ports, PortName{Node: unquote(item.Slice(0, at)), Port: mad.PortNumber(number)})
	}
	return nil
}

func (g *PortGroup) addNodeTypes(list textfile.Span) error {
	for item := range list.Split(",") {
		switch strings.ToUpper(item.Text) {
		case "CA":
			g.NodeTypes = append(g.NodeTypes, mad.NodeCA)
		case "SWITCH":
			g.NodeTypes = append(g.NodeTypes, mad.NodeSwitch)
		case "ROUTER":
			g.NodeTypes = append(g.NodeTypes, mad.NodeRouter)
		case "ALL":
			g.NodeTypes = append(g.NodeTypes, mad.NodeCA, mad.NodeSwitch, mad.NodeRouter)
		case "SELF":
			g.Self = true
		default:
			return item.Errorf("invalid node type %s: want CA, SWITCH, ROUTER, ALL or SELF", item.Quoted())
		}
	}
	return nil
}

func (r *reader) level(b *block) error {
	var level Level
	err := b.read(func(name string, value textfile.Span) (err error) {
		var n uint64
		switch name {
		case "name":
			level.Name = unquote(value)
		case "sl":
			n, err = value.Number("SL", 15)
			level.SL = mad.SL(n)
		case "mtu-limit":
			level.MTU, err = value.MTU()
		case "rate-limit":
			level.Rate, err = value.Rate()
		case "packet-life":
			n, err = value.Number(name, maxLifetime)
			level.PacketLifetime = new(mad.Lifetime(n))
		case "pkey":
			err = appendKeys(&level.PKeys, value)
		case "path-bits":
			r.remark(value, "path-bits has no effect, as in OpenSM")
		}
		return err
	}, "name", "sl")
	id := strings.ToLower(level.Name)
	if _, taken := r.levels[id]; taken {
		r.remark(b.start, "this qos-level has no effect: an earlier one is named %s", textfile.Quote(level.Name))
	} else {
		r.levels[id] = level
	}
	return err
}

func (r *reader) rule(b *block) error {
	var rule Rule
	err := b.read(func(name string, value textfile.Span) error {
		switch name {
		case "qos-level-name":
			var known bool
			rule.Level, known = r.levels[strings.ToLower(unquote(value))]
			if !known {
				return value.Errorf("no qos-level is named %s", value.Quoted())
			}
		case "source":
			return r.appendGroups(&rule.Source, value)
		case "destination":
			return r.appendGroups(&rule.Destination, value)
		case "qos-class":
			return appendRanges(&rule.Classes, value, "QoS class", maxClass)
		case "service-id":
			return appendRanges(&rule.ServiceIDs, value, "service ID", math.MaxUint64)
		case "pkey":
			return appendKeys(&rule.PKeys, value)
		}
		return nil
	}, "qos-level-name")
	if err != nil {
		return err
	}
	return r.addRule(b.start, rule)
}

func (r *reader) appendGroups(groups *[]*PortGroup, list textfile.Span) error {
	for item := range list.Split(",") {
		group := r.groups[strings.ToLower(unquote(item))]
		if group == nil {
			return item.Errorf("no port-group is named %s", item.Quoted())
		}
		*groups = append(*groups, group)
	}
	return nil
}
