// Package inventory remembers the nodes and cables of a subnet, also when they have gone, and which host each adapter is in. It does no I/O.
package inventory

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// Node is what is remembered of a node. It never changes.
type Node struct {
	GUID mad.GUID
	Type mad.NodeType
	// Description is the node's own. Named is the latest one that had a host's name, since an adapter loses that when its host restarts.
	Description, Named string
	// FormerHost is the host that the adapter said it was in before, until the change is known to be its whole host's.
	FormerHost string
	// Gone is when the node was found missing, or zero.
	Gone time.Time
	// Ports holds those that have or had a cable, and port 0 of a switch.
	Ports []Port

	// These follow from the above and the name map. Host is in lower case.
	Name, Host string
	mapped     bool
}

// Port is what is remembered of a port and its latest cable.
type Port struct {
	Number mad.PortNumber
	GUID   mad.GUID
	Peer   status.Place
	topology.Ability
	// Lost is when the cable was found missing, or zero.
	Lost time.Time
}

// Port returns what is remembered of the port with a number, or false.
func (n *Node) Port(number mad.PortNumber) (Port, bool) {
	i, found := slices.BinarySearchFunc(n.Ports, number, func(p Port, number mad.PortNumber) int { return cmp.Compare(p.Number, number) })
	if !found {
		return Port{}, false
	}
	return n.Ports[i], true
}

// HostKey returns the form of a host's name in which it is looked up.
func HostKey(name string) string {
	name, _, _ = strings.Cut(strings.TrimSpace(name), ".")
	return strings.ToLower(name)
}

// hostOf returns the host that a description names, or "".
func hostOf(kind mad.NodeType, description string) string {
	host := HostKey((&topology.Node{Info: mad.NodeInfo{NodeType: kind}, Description: description}).HostName())
	if host == "localhost" {
		return ""
	}
	return host
}

func (n *Node) name(names topology.NameMap) {
	n.Name, n.mapped = cmp.Or(names[n.GUID], n.Named, n.Description), names[n.GUID] != ""
	n.Host = hostOf(n.Type, n.Name)
}

// Host is the adapters that have one host's name.
type Host struct {
	// Adapters is in the order of their names, with mlx5_9 before mlx5_10.
	Adapters []mad.GUID
	// Doubt tells why they may not be one whole machine, or is "". It is safe to print.
	Doubt string
}

// Inventory is what is remembered at one moment. It never changes. The zero value is empty.
type Inventory struct {
	nodes map[mad.GUID]*Node
	index
}

type index struct {
	byPort map[mad.GUID]mad.GUID
	hosts  map[string]*Host
	// GUIDs and HostNames list the nodes and the hosts in order.
	GUIDs     []mad.GUID
	HostNames []string
}

// Node returns the node with a node GUID, or else with a port GUID, or nil.
func (v *Inventory) Node(guid mad.GUID) *Node { return cmp.Or(v.nodes[guid], v.ByPort(guid)) }

// ByPort returns the node with a port GUID, or nil.
func (v *Inventory) ByPort(guid mad.GUID) *Node { return v.nodes[v.byPort[guid]] }

// Host returns the host with a [HostKey], or nil.
func (v *Inventory) Host(key string) *Host { return v.hosts[key] }

// HostOf returns the host of a port, or "" if that is unknown or in doubt.
func (v *Inventory) HostOf(port mad.GUID) string {
	if node := v.ByPort(port); node != nil && node.Host != "" && v.hosts[node.Host].Doubt == "" {
		return node.Host
	}
	return ""
}

func newIndex(nodes map[mad.GUID]*Node) index {
	x := index{byPort: make(map[mad.GUID]mad.GUID, len(nodes)), hosts: make(map[string]*Host, len(nodes)), GUIDs: slices.Sorted(maps.Keys(nodes))}
	for _, guid := range x.GUIDs {
		node := nodes[guid]
		for _, port := range node.Ports {
			if port.GUID != 0 && (node.Gone.IsZero() || x.byPort[port.GUID] == 0) {
				x.byPort[port.GUID] = guid
			}
		}
		if node.Host == "" {
			continue
		}
		if x.hosts[node.Host] == nil {
			x.hosts[node.Host], x.HostNames = &Host{}, append(x.HostNames, node.Host)
		}
		x.hosts[node.Host].Adapters = append(x.hosts[node.Host].Adapters, guid)
	}
	slices.Sort(x.HostNames)
	for _, host := range x.hosts {
		slices.SortStableFunc(host.Adapters, func(a, b mad.GUID) int {
			first, second := nodes[a].Name, nodes[b].Name
			return cmp.Or(cmp.Compare(len(first), len(second)), cmp.Compare(first, second))
		})
	}
	return x
}
