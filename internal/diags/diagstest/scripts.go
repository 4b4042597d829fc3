// Package diagstest runs the test scripts of the diagnostic programs on a simulated fabric.
package diagstest

import (
	"context"
	"runtime"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// RunScripts runs the scripts in testdata. With --ibsim, programs are at the second host
// of a small tree that a manager on the first host has brought up. $MASTER_LID and
// $MASTER_GUID name the manager's port. The second host's leaf is at 0,1, and the host at
// 0,1,3,2,1 has a hostile name and the M_Key 0xbeef.
func RunScripts(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("ibsim's sockets need Linux")
	}
	design, err := topology.Generate(topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 2}, topology.GenerateOptions{})
	require.NoError(t, err)
	hostile := design.Nodes()[2]
	hostile.Description = "evil\x1b[2J\x9b"
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	manager, err := sm.New(fabric.Connect(t, design.Local), sm.Config{Priority: 7})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- manager.Run(ctx) }()
	t.Cleanup(func() { stop(); <-stopped })
	_, err = manager.Await(ctx, (*sm.Snapshot).Up)
	require.NoError(t, err)
	fabric.EditPortInfo(hostile.Port(1), func(p *mad.PortInfo) { p.MKey, p.MKeyProtectBits = 0xbeef, 2 })

	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Setenv("IBSIM_SOCKNAME", sim.Socket)
		env.Setenv("SIM_HOST", design.Nodes()[1].Description)
		env.Setenv("MASTER_LID", fabric.LID(design.Local).String())
		env.Setenv("MASTER_GUID", design.Local.GUID.String())
		return nil
	}})
}
