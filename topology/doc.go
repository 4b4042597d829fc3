// Package topology holds the graph of an InfiniBand fabric: its nodes, ports
// and cables.
//
// A [Fabric] comes from a live subnet through [Discover], from a file, or from a
// generator. It is plain data: any number of goroutines may read one, and
// [Fabric.Clone] gives a copy to change.
//
// [Diff] compares two fabrics. [Fabric.Write] writes ibnetdiscover's and ibsim's formats
// and JSON snapshots, [Fabric.WriteDOT] a picture, and [Fabric.WriteSlurm] a topology.conf.
package topology
