package topology

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Host is a machine with all its adapters.
type Host struct {
	// Name is the [Node.HostName] of its adapters.
	Name string `json:"name"`
	// Adapters is in the order of their names, with mlx5_9 before mlx5_10.
	Adapters []*Node `json:"adapters"`
}

// AdapterName returns what an adapter is called within its host, such as "mlx5_0": by
// convention the rest of its description. It is "" if the node has no [Node.HostName].
func (n *Node) AdapterName() string {
	if n.HostName() == "" {
		return ""
	}
	_, rest, _ := strings.Cut(strings.TrimSpace(n.Description), " ")
	return strings.TrimSpace(rest)
}

// Hosts returns the machines in the order of their names. An adapter that has no [Node.HostName] is in none.
func (f *Fabric) Hosts() []Host {
	adapters := map[string][]*Node{}
	for _, node := range f.nodes {
		if name := node.HostName(); name != "" {
			adapters[name] = append(adapters[name], node)
		}
	}
	var hosts []Host
	for _, name := range slices.Sorted(maps.Keys(adapters)) {
		hosts = append(hosts, newHost(name, adapters[name]))
	}
	return hosts
}

// Host returns the machine with a name, in any letter case and with or without its domain, or false if there is none.
func (f *Fabric) Host(name string) (Host, bool) {
	name, _, _ = strings.Cut(name, ".")
	adapters := slices.DeleteFunc(slices.Clone(f.nodes), func(n *Node) bool { return name == "" || !strings.EqualFold(n.HostName(), name) })
	if len(adapters) == 0 {
		return Host{}, false
	}
	return newHost(adapters[0].HostName(), adapters), true
}

func newHost(name string, adapters []*Node) Host {
	slices.SortStableFunc(adapters, func(a, b *Node) int {
		first, second := a.AdapterName(), b.AdapterName()
		return cmp.Or(cmp.Compare(len(first), len(second)), cmp.Compare(first, second))
	})
	return Host{name, adapters}
}
