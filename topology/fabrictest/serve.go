package fabrictest

import (
	"cmp"
	"context"
	"io"

	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/topology"
)

// Server is a [Fabric] that other processes can use too. It speaks ibsim's socket protocol, so a Go
// program attaches with package ibsim, and OpenSM or infiniband-diags through ibsim-run.
type Server struct {
	*Fabric
	socket string
	server *simserver.Server
}

// Serve is like [Options.Start], and also serves the fabric under the name that clients have in
// IBSIM_SOCKNAME. An empty name means "sim", as it does to them. Serving needs Linux.
func (o Options) Serve(ctx context.Context, design *topology.Fabric, socket string) (*Server, error) {
	design, socket = withLocalPort(design), cmp.Or(socket, simwire.DefaultSocket)
	if !o.Unmanaged && !cabled(design.Local) || design.Local == nil {
		return nil, errNoCable
	}
	server, err := simserver.Start(design, simserver.Options{Socket: socket, KeepLIDs: !o.Unmanaged, Timing: testfabric.Timing(o.Timing)})
	if err != nil {
		return nil, err
	}
	fabric, err := o.manage(ctx, server.Fabric, design.Local)
	if err != nil {
		server.Close()
		return nil, err
	}
	return &Server{Fabric: fabric, socket: socket, server: server}, nil
}

// Socket returns the value for IBSIM_SOCKNAME.
func (s *Server) Socket() string { return s.socket }

// Console runs the commands that it reads from in, such as "unlink leaf000[5]".
// It returns true at the command "quit", and false when in ends.
func (s *Server) Console(in io.Reader, out io.Writer) (quit bool) { return s.server.Console(in, out) }

// ConsoleHelp describes the commands of [Server.Console].
func ConsoleHelp() string { return simserver.Help() }

// Close drops every client and stops the simulation.
func (s *Server) Close() {
	s.Fabric.Close()
	s.server.Close()
}
