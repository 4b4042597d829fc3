package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

var (
	// hostPattern allows nothing that Slurm's lists or settings would take for syntax.
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]*$`)
	// factoryPattern matches what adapters call themselves until their host names them.
	factoryPattern = regexp.MustCompile(`^(localhost\b|MT\d+ |QLogic |Intel )|Mellanox Technologies`)
	// managedPattern finds the host name of a managed switch in "MF0;leaf01:MQM8700/U1".
	managedPattern = regexp.MustCompile(`^MF\d+;([^:]+):[^/]+/U1$`)
	numberPattern  = regexp.MustCompile(`^(.*?)(\d{1,9})$`)
)

// HostName returns the name of the machine that an adapter is in: by convention the first
// word of its description, less any domain. It is "" for other nodes, for a description
// that the factory set, and for a word that cannot be a host's name.
func (n *Node) HostName() string {
	word, _, _ := strings.Cut(strings.TrimSpace(n.Description), " ")
	if n.Info.NodeType != mad.NodeCA || !hostPattern.MatchString(word) || factoryPattern.MatchString(n.Description) {
		return ""
	}
	word, _, _ = strings.Cut(word, ".")
	return word
}

func shortName(node *Node) string {
	return managedPattern.ReplaceAllString(strings.TrimSpace(node.Description), "$1")
}

// switchNames gives each switch a short name, or its GUID if that name is empty, is shared or is not valid.
func (f *Fabric) switchNames(valid func(string) bool) map[*Node]string {
	names, users := map[*Node]string{}, map[string]int{}
	for node := range f.Switches() {
		names[node] = shortName(node)
		users[names[node]]++
	}
	for node, name := range names {
		if name == "" || users[name] > 1 || !valid(name) || strings.HasPrefix(name, "0x") {
			names[node] = node.GUID().String()
		}
	}
	return names
}

// attachedHosts returns the adapters and routers on a switch, one for each cable, without aggregation nodes.
func attachedHosts(node *Node) (hosts []*Node) {
	for _, peer := range node.Links() {
		if !peer.Node.IsSwitch() && !peer.Node.IsAggregationNode() {
			hosts = append(hosts, peer.Node)
		}
	}
	return hosts
}

// numberedName is a name split before its last digits.
type numberedName struct {
	prefix, digits string
	number         int
}

// foldNames sorts names, drops repeats, and joins those that differ in a final number: "node[01-04,07]".
func foldNames(names []string) (folded []string) {
	split := make([]numberedName, len(names))
	for i, name := range names {
		split[i].prefix = name
		if parts := numberPattern.FindStringSubmatch(name); parts != nil {
			number, _ := strconv.Atoi(parts[2]) // Nine digits always fit.
			split[i] = numberedName{parts[1], parts[2], number}
		}
	}
	slices.SortFunc(split, func(a, b numberedName) int {
		return cmp.Or(cmp.Compare(a.prefix, b.prefix), cmp.Compare(len(a.digits), len(b.digits)), cmp.Compare(a.number, b.number))
	})
	for split = slices.Compact(split); len(split) > 0; {
		first, count := split[0], 1
		for first.digits != "" && count < len(split) && split[count].prefix == first.prefix {
			count++
		}
		if count == 1 {
			folded = append(folded, first.prefix+first.digits)
		} else {
			folded = append(folded, first.prefix+"["+numberRanges(split[:count])+"]")
		}
		split = split[count:]
	}
	return folded
}

// numberRanges relies on the rule that a range is padded to the width of its first number.
func numberRanges(names []numberedName) string {
	var ranges []string
	for len(names) > 0 {
		first, count := names[0], 1
		for count < len(names) && names[count].digits == fmt.Sprintf("%0*d", len(first.digits), first.number+count) {
			count++
		}
		text := first.digits
		if count > 1 {
			text += "-" + names[count-1].digits
		}
		ranges, names = append(ranges, text), names[count:]
	}
	return strings.Join(ranges, ",")
}
