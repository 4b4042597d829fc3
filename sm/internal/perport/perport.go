// Package perport keeps a value for each port of a Fabric that grows and, now and then, is pruned.
package perport

import "github.com/ibkit/ibkit/topology"

// Registry ties tables to the Fabric by whose node indexes they are arranged.
type Registry struct {
	Fabric *topology.Fabric
	tables []func(kept []int)
}

// NewRegistry returns a registry with an empty Fabric.
func NewRegistry() *Registry { return &Registry{Fabric: new(topology.Fabric)} }

// Holds reports whether node is still part of the Fabric. Tables must not be asked for any other.
func (r *Registry) Holds(node *topology.Node) bool {
	nodes := r.Fabric.Nodes()
	return node.Index() < len(nodes) && nodes[node.Index()] == node
}

// Remove takes nodes out of the Fabric and out of all tables.
func (r *Registry) Remove(remove func(*topology.Node) bool) {
	var kept []int
	removed := map[*topology.Node]bool{}
	for i, node := range r.Fabric.Nodes() {
		if remove(node) {
			removed[node] = true
		} else {
			kept = append(kept, i)
		}
	}
	r.Fabric.RemoveFunc(func(node *topology.Node) bool { return removed[node] })
	for _, keep := range r.tables {
		keep(kept)
	}
}

// Table holds a T for each port, or for each end port. Values start as zero, and never move in memory.
type Table[T any] struct {
	registry *Registry
	endsOnly bool
	rows     [][]T // by node index
}

// Ports returns a table with a value for each port.
func Ports[T any](r *Registry) *Table[T] { return newTable[T](r, false) }

// Ends returns a table with a value for each end port. All ports of a switch share one.
func Ends[T any](r *Registry) *Table[T] { return newTable[T](r, true) }

func newTable[T any](r *Registry, endsOnly bool) *Table[T] {
	t := &Table[T]{registry: r, endsOnly: endsOnly}
	r.tables = append(r.tables, t.keep)
	return t
}

// Of returns the value of a port.
func (t *Table[T]) Of(port *topology.Port) *T {
	index := port.Node.Index()
	if index >= len(t.rows) || t.rows[index] == nil {
		t.addRow(port.Node)
	}
	return &t.rows[index][t.column(port)]
}

// Row returns the values of a switch's ports, by their numbers, from a table made by [Ports].
func (t *Table[T]) Row(node *topology.Node) []T {
	t.Of(&node.Ports[0])
	return t.rows[node.Index()]
}

func (t *Table[T]) column(port *topology.Port) int {
	switch {
	case !port.Node.IsSwitch():
		return max(int(port.Number)-1, 0) // an adapter has no port 0
	case t.endsOnly:
		return 0
	}
	return int(port.Number)
}

func (t *Table[T]) addRow(node *topology.Node) {
	if missing := node.Index() + 1 - len(t.rows); missing > 0 {
		t.rows = append(t.rows, make([][]T, missing)...)
	}
	t.rows[node.Index()] = make([]T, t.column(&node.Ports[len(node.Ports)-1])+1)
}

func (t *Table[T]) keep(kept []int) {
	rows := make([][]T, len(kept))
	for i, old := range kept {
		if old < len(t.rows) {
			rows[i] = t.rows[old]
		}
	}
	t.rows = rows
}

// For returns a look-up by the ports of a copy of the Fabric. Any goroutine may call that, and
// read those parts of a value that are safe to share. It gives nil for a port that has no value yet.
func (t *Table[T]) For(copied *topology.Fabric) func(*topology.Port) *T {
	rows := make([][]T, len(copied.Nodes()))
	originals := t.registry.Fabric.Nodes()
	for i, node := range copied.Nodes() {
		// A copy has the same order up to the first node that it lacks, which saves most look-ups.
		var own *topology.Node
		if i < len(originals) && originals[i].GUID() == node.GUID() {
			own = originals[i]
		} else {
			own = t.registry.Fabric.Node(node.GUID())
		}
		if own != nil && own.Index() < len(t.rows) {
			rows[i] = t.rows[own.Index()]
		}
	}
	return func(port *topology.Port) *T {
		if row, column := rows[port.Node.Index()], t.column(port); column < len(row) {
			return &row[column]
		}
		return nil
	}
}
