package topology

import (
	"context"
	"fmt"

	"github.com/ibkit/ibkit/internal/errlist"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
)

// Discover walks the fabric by directed route, with Gets only. It needs no subnet
// manager, and disturbs none. It keeps to the client's windows. Nothing tells where a new cable
// leads, so it looks along only two device windows of those at once.
//
// On a sick fabric it returns all that it could reach, together with a
// [*DiscoveryError]. After any other error the Fabric is nil.
func Discover(ctx context.Context, client *smp.Client) (*Fabric, error) {
	return DiscoverOptions{}.Discover(ctx, client)
}

// DiscoverOptions adds to what a discovery does. The zero value is what [Discover] uses.
type DiscoverOptions struct {
	// Progress is called now and then with the number of nodes found so far.
	Progress func(nodes int)
	// OnSwitch is called, concurrently, once a switch's SwitchInfo and port 0 have been
	// read and before its other ports are. It may change only node.Switch. A subnet
	// manager clears PortStateChange here, so that no later change is missed. With it set, a walk
	// that met silence looks again if a switch then tells of a change, which may have been the cause.
	OnSwitch func(ctx context.Context, node *Node) error
}

// Discover is like the function [Discover], with options.
func (o DiscoverOptions) Discover(ctx context.Context, client *smp.Client) (*Fabric, error) {
	info, err := client.NodeInfo(ctx, smp.Directed())
	if err != nil {
		return nil, fmt.Errorf("reading the local node: %w", err)
	}
	if info.NodeType == mad.NodeSwitch {
		info.LocalPort = 0
	} else if err := checkNodeInfo(&info); err != nil {
		return nil, fmt.Errorf("reading the local node: %w", err)
	}
	fabric := new(Fabric)
	node, err := fabric.Add(info, "")
	if err != nil {
		return nil, err
	}
	fabric.Local = &node.Ports[info.LocalPort]
	fabric.Local.GUID = info.PortGUID
	w := newWalk(o, client, fabric)
	w.patient, w.state(fabric.Local).identified = true, true
	w.schedule(fabric.Local, reread)
	return w.runUntilSteady(ctx)
}

// Problem is a place where discovery could not see.
type Problem struct {
	// Port is the last port on the way that is part of the Fabric.
	Port *Port
	// Path leads to the node that was silent, or whose answer could not be used.
	Path mad.Path
	// Err wraps [ErrDuplicateGUID], an [*smp.Error] or another cause.
	Err error
}

// Error says where the problem lies and what it is.
func (p Problem) Error() string { return fmt.Sprintf("at %v: %v", p.Port, p.Err) }

// Unwrap returns the cause.
func (p Problem) Unwrap() error { return p.Err }

// DiscoveryError comes with a Fabric that is incomplete.
type DiscoveryError struct {
	Problems []Problem
}

// Error lists the first few problems.
func (e *DiscoveryError) Error() string { return errlist.Text("discovery is incomplete", e.Problems) }

// Unwrap returns each [Problem].
func (e *DiscoveryError) Unwrap() []error { return errlist.Unwrap(e.Problems) }

// checkNodeInfo refuses an answer that cannot describe a node reached over a cable.
func checkNodeInfo(info *mad.NodeInfo) error {
	switch {
	case info.NodeType < mad.NodeCA || info.NodeType > mad.NodeRouter:
		return fmt.Errorf("node %v has the unknown type %v", info.NodeGUID, info.NodeType)
	case info.NodeGUID == 0 || info.PortGUID == 0:
		return fmt.Errorf("a node has the GUID 0 (node %v, port %v)", info.NodeGUID, info.PortGUID)
	case info.LocalPort == 0 || uint8(info.LocalPort) > info.NumPorts || info.NumPorts == uint8(mad.NoPort):
		return fmt.Errorf("node %v answers from port %d of %d", info.NodeGUID, info.LocalPort, info.NumPorts)
	}
	return nil
}
