package inventory

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
)

// A host's owner chooses the descriptions of its adapters. So a tenant could have one of them moved along with another's
// host, or left behind when its own is moved. Both show as a change of name that is not the same throughout a host.

// judgeHosts sets the doubts. It returns the adapters whose whole host has been renamed, and the absent ones that have been replaced.
func (x *index) judgeHosts(nodes map[mad.GUID]*Node) (renamed, replaced []mad.GUID) {
	for _, host := range x.hosts {
		host.Doubt = innerDoubt(host, nodes)
	}
	leftBehind := map[string]bool{}
	for _, guid := range x.GUIDs {
		node := nodes[guid]
		former := x.hosts[node.formerHost()]
		if former != nil && slices.ContainsFunc(former.Adapters, func(guid mad.GUID) bool { return nodes[guid].formerHost() == "" }) {
			leftBehind[node.FormerHost] = true
			former.Doubt = fmt.Sprintf("its adapter %v now calls itself %q", guid, node.Name)
		}
	}
	for _, host := range x.hosts {
		if host.Doubt != "" {
			continue
		}
		for _, guid := range host.Adapters {
			node := nodes[guid]
			if node.FormerHost != "" && !leftBehind[node.FormerHost] {
				renamed = append(renamed, guid)
			}
			if !node.Gone.IsZero() && !node.mapped && namesake(node, host, nodes) != nil {
				replaced = append(replaced, guid)
			}
		}
	}
	return renamed, replaced
}

// formerHost does not count where the operator has named the adapter.
func (n *Node) formerHost() string {
	if n.mapped {
		return ""
	}
	return n.FormerHost
}

func innerDoubt(host *Host, nodes map[mad.GUID]*Node) string {
	first := nodes[host.Adapters[0]]
	for _, guid := range host.Adapters {
		node := nodes[guid]
		if node.formerHost() != first.formerHost() {
			if node.formerHost() == "" {
				node = first
			}
			return fmt.Sprintf("its adapter %v was in the host %q before, and others were not", node.GUID, node.FormerHost)
		}
		if node.mapped != first.mapped {
			return fmt.Sprintf("the name map has only one of its adapters %v and %v", first.GUID, guid)
		}
		if !node.Gone.IsZero() || node.mapped {
			continue
		}
		if other := namesake(node, host, nodes); other != nil {
			return fmt.Sprintf("its adapters %v and %v both call themselves %q", guid, other.GUID, node.Name)
		}
	}
	return ""
}

// namesake returns another adapter of the host that is present and has the same name, or nil.
func namesake(node *Node, host *Host, nodes map[mad.GUID]*Node) *Node {
	for _, guid := range host.Adapters {
		if other := nodes[guid]; other != node && other.Gone.IsZero() && other.Name == node.Name {
			return other
		}
	}
	return nil
}
