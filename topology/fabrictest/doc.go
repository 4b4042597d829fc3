// Package fabrictest runs a simulated InfiniBand fabric inside a test, as httptest runs
// a server. Its devices exchange real MADs, so the code under test needs no changes,
// no adapter and no privileges.
//
//	fabric := fabrictest.New(t, "ft2-16")
//	fabric.Cut(fabric.Port("leaf001", 5))
//	found, err := topology.Discover(t.Context(), smp.NewClient(fabric.Conn()))
//
// A new fabric is up: every link is Active, every end port has a LID, and a subnet manager
// on the local port answers queries and reports events. To run a manager of your own,
// set [Options.Unmanaged]. To let other processes attach, use [Options.Serve].
//
// Methods take the nodes and ports of any [topology.Fabric] that has the same GUIDs,
// such as one that was discovered. They panic on one that the simulation lacks.
//
// A silent node costs its callers real timeouts. Create the fabric inside
// [testing/synctest.Test], and those take no time.
package fabrictest
