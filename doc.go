// Package ibkit is the map of a pure-Go SDK for InfiniBand management. It holds
// no code: each package below is useful alone.
//
// # Talk to a fabric
//
//   - [github.com/ibkit/ibkit/mad]: wire formats, and types such as LID, GUID and PKey.
//   - [github.com/ibkit/ibkit/umad]: a local port, and transactions over it.
//   - [github.com/ibkit/ibkit/umad/ibsim]: a port on the ibsim simulator.
//   - [github.com/ibkit/ibkit/smp]: typed Gets and Sets of subnet management.
//   - [github.com/ibkit/ibkit/sa]: paths, multicast, services and events from subnet administration.
//   - [github.com/ibkit/ibkit/mad/capture]: pcap files that Wireshark opens.
//
// # Write tools
//
//   - [github.com/ibkit/ibkit/topology]: discover, read, write, compare and draw a fabric.
//   - [github.com/ibkit/ibkit/topology/counters]: the port counters of a whole fabric.
//   - [github.com/ibkit/ibkit/topology/nvidia]: reads and checks NVIDIA's adaptive routing and virtual ports.
//   - [github.com/ibkit/ibkit/topology/health]: bit errors, cables and firmware, and a verdict for each link.
//   - [github.com/ibkit/ibkit/topology/fabrictest]: a running fabric for your tests.
//   - [github.com/ibkit/ibkit/topology/plaintext]: users' text files, and text from the fabric made safe to print.
//   - [github.com/ibkit/ibkit/sm/doctor]: what is wrong with a fabric, under any manager.
//
// # Plan
//
//   - [github.com/ibkit/ibkit/routing]: forwarding tables, and their verification and repair.
//   - [github.com/ibkit/ibkit/routing/ftree]: the engine for fat trees.
//   - [github.com/ibkit/ibkit/routing/updn]: the engine for any fabric, free of deadlock.
//   - [github.com/ibkit/ibkit/routing/minhop]: the engine that takes the shortest paths.
//   - [github.com/ibkit/ibkit/partition]: which ports may talk to each other.
//   - [github.com/ibkit/ibkit/sm/qos]: service levels and lanes.
//
// # Manage a subnet
//
//   - [github.com/ibkit/ibkit/sm]: the subnet manager, to embed in a program.
//   - [github.com/ibkit/ibkit/sm/daemon]: a program around the manager, with OpenSM's flags, signals and systemd.
//   - [github.com/ibkit/ibkit/sm/opensmconf]: OpenSM's files, as a manager's configuration.
//   - [github.com/ibkit/ibkit/sm/store]: where a manager keeps its state, in memory or in a directory.
//   - [github.com/ibkit/ibkit/sm/storetest]: the checks for a Store of your own.
//   - [github.com/ibkit/ibkit/election]: the election of a master, with no I/O.
//
// # Run it in a cluster manager
//
// These are in [github.com/ibkit/ibkit/sm/cluster], which is a module of its own.
//
//   - [github.com/ibkit/ibkit/sm/cluster/api]: the HTTP API.
//   - [github.com/ibkit/ibkit/sm/cluster/client]: a client of that API.
//   - [github.com/ibkit/ibkit/sm/cluster/ufm]: the calls of UFM that ib-kubernetes makes.
//   - [github.com/ibkit/ibkit/sm/cluster/etcdstore]: a Store in etcd.
//   - [github.com/ibkit/ibkit/sm/cluster/metrics]: collectors for Prometheus.
//
// # Assemble a manager of your own
//
//   - [github.com/ibkit/ibkit/sm/role]: the election on a port.
//   - [github.com/ibkit/ibkit/sm/lids]: which port gets which LID.
//   - [github.com/ibkit/ibkit/sm/bringup]: ports' addresses and settings, and links from Init to Active.
//   - [github.com/ibkit/ibkit/sm/pkeys]: P_Key tables, written in a safe order.
//   - [github.com/ibkit/ibkit/sm/lft]: forwarding tables, written in a safe order.
//   - [github.com/ibkit/ibkit/sm/mcast]: multicast trees.
//   - [github.com/ibkit/ibkit/sm/saserver]: subnet administration.
//
// The programs in examples/ show each of these at work.
//
// # Conventions
//
// The zero value of an Options, a Config or a query is the default. Name the fields that you
// set, since later versions add more. Options are a function's last argument, or else the receiver
// of a method with the function's name: smp.NewClient(conn) is smp.Options{}.NewClient(conn).
//
// A function that reads a text format takes an io.Reader, and has a twin ending in File that takes
// a path. A mistake is a *ParseError with its file and line, which is one type in all packages.
//
// On a sick fabric, functions that read many nodes return what they got. Discovery returns
// an error with it, so test the result for nil to tell a partial one from a failure.
//
// The interfaces that you can implement (umad.Port, umad.Gate, mad.Attribute, routing.Engine
// and sm.Store) will get no more methods. Lists of constants can grow.
package ibkit
