package topology

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

// twins maps each node of either of two fabrics to the same one in the other.
type twins map[*Node]*Node

// matchByGUID takes port GUIDs as the second choice, for files that have no node GUIDs.
func matchByGUID(before, after *Fabric) twins {
	t := make(twins, 2*len(before.nodes))
	match := func(a, b *Node) {
		if b != nil && t[a] == nil && t[b] == nil && a.Info.NodeType == b.Info.NodeType {
			t[a], t[b] = b, a
		}
	}
	for _, node := range before.nodes {
		match(node, after.Node(node.GUID()))
	}
	index := after.Index()
	for port := range before.EndPorts() {
		if twin := index.ByGUID(port.GUID); twin != nil && port.GUID != 0 {
			match(port.Node, twin.Node)
		}
	}
	return t
}

// matchByName tries ever looser forms of the names, each on the nodes that are left.
// It disregards the types of nodes, which a plan does not state.
func matchByName(before, after *Fabric) twins {
	t := make(twins, 2*len(before.nodes))
	words := func(n *Node) (first, rest string) {
		first, rest, _ = strings.Cut(strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(shortName(n)))), " "), " ")
		return first, rest
	}
	whole := func(n *Node) string { first, rest := words(n); return first + " " + rest }
	host := func(n *Node) string {
		first, _ := words(n)
		first, _, _ = strings.Cut(first, ".")
		return first
	}
	always := func(_, _ *Node) bool { return true }
	t.matchUnique(before, after, whole, always)
	t.matchUnique(before, after, func(n *Node) string { return whole(n) + n.GUID().String() }, always)
	// One side may leave out the domain, and the name of a host's only adapter.
	lacksDomain := func(a, b *Node) bool {
		first, _ := words(a)
		second, _ := words(b)
		return first == second || first == host(a) || second == host(b)
	}
	t.matchUnique(before, after, func(n *Node) string { _, rest := words(n); return host(n) + " " + rest }, lacksDomain)
	t.matchUnique(before, after, host, func(a, b *Node) bool {
		_, first := words(a)
		_, second := words(b)
		return lacksDomain(a, b) && (first == "" || second == "")
	})
	return t
}

// matchUnique matches the nodes whose key no other unmatched node of their fabric has.
func (t twins) matchUnique(before, after *Fabric, key func(*Node) string, allowed func(a, b *Node) bool) {
	unique := func(f *Fabric) map[string]*Node {
		byKey := map[string]*Node{}
		for _, node := range f.nodes {
			if t[node] != nil {
				continue
			}
			k := key(node)
			if _, shared := byKey[k]; shared {
				node = nil
			}
			byKey[k] = node
		}
		return byKey
	}
	theirs := unique(after)
	for k, a := range unique(before) {
		if b := theirs[k]; a != nil && b != nil && allowed(a, b) {
			t[a], t[b] = b, a
		}
	}
}
