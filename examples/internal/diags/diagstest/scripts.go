// Package diagstest runs the test scripts of the diagnostic programs on a simulated fabric.
package diagstest

import (
	"context"
	"crypto/rand"
	"runtime"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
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
	fabric, err := fabrictest.Options{Unmanaged: true}.Serve(t.Context(), design, "ibkit"+rand.Text()[:12])
	require.NoError(t, err)
	t.Cleanup(fabric.Close)
	manager, err := sm.New(fabric.Conn(), sm.Config{Priority: 7})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- manager.Run(ctx) }()
	t.Cleanup(func() { stop(); <-stopped })
	_, err = manager.Await(ctx, (*sm.Snapshot).Up)
	require.NoError(t, err)
	client, route := smp.NewClient(fabric.Conn()), smp.Directed(1, 3, 2, 1)
	info, err := client.PortInfo(ctx, route, 1)
	require.NoError(t, err)
	info.MKey, info.MKeyProtectBits, info.State, info.PhysState = 0xbeef, 2, 0, 0
	_, err = client.SetPortInfo(ctx, route, 1, info)
	require.NoError(t, err)

	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Setenv("IBSIM_SOCKNAME", fabric.Socket())
		env.Setenv("SIM_HOST", design.Nodes()[1].Description)
		env.Setenv("MASTER_LID", fabric.Port(design.Local.Node.Description, 1).LID().String())
		env.Setenv("MASTER_GUID", design.Local.GUID.String())
		return nil
	}})
}
