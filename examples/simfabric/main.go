// Simfabric serves a simulated fabric over ibsim's socket protocol. Programs that take
// --ibsim can attach to it, and so can OpenSM and infiniband-diags through ibsim-run.
// Its devices refuse what hardware refuses, and its console pulls cables.
//
//	simfabric ft2-64
//	SIM_HOST=node00000 ibsim-run opensm
//	SIM_HOST=node00001 ibsim-run iblinkinfo
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

const defaultFabric = "ft2-64"

const about = `Serves a simulated fabric on the socket $IBSIM_SOCKNAME, or "sim". FABRIC is a topology
file or a built-in name, and is ` + defaultFabric + ` by default. A program attaches at the node $SIM_HOST.
The fabric has no subnet manager until you start one.

The console reads these commands from standard input:
`

func main() {
	p := cli.New("simfabric", "[options] [FABRIC]", about+fabrictest.ConsoleHelp())
	noConsole := p.Flags.BoolP("no-console", "n", false, "read no commands")
	p.Main(func(ctx context.Context, args []string) error {
		if len(args) > 1 {
			return cli.Usagef("want one fabric, not %q", args)
		}
		design, err := topology.Load(append(args, defaultFabric)[0])
		if err != nil {
			return err
		}
		server, err := fabrictest.Options{Unmanaged: true}.Serve(ctx, design, os.Getenv("IBSIM_SOCKNAME"))
		if err != nil {
			return err
		}
		defer server.Close()
		if err := announce(p, server.Socket(), design); err != nil {
			return err
		}
		ctx, quit := context.WithCancel(ctx)
		defer quit()
		if !*noConsole {
			surviveInBackground()
			go func() {
				if server.Console(os.Stdin, p.Stdout) {
					quit()
				}
			}()
		}
		<-ctx.Done()
		return nil
	})
}

// announce tells that clients may attach.
func announce(p *cli.Program, socket string, design *topology.Fabric) error {
	ready := struct {
		Socket string `json:"socket"`
		Nodes  int    `json:"nodes"`
	}{socket, len(design.Nodes())}
	if p.JSON {
		return p.PrintJSON(ready)
	}
	_, err := fmt.Fprintf(p.Stdout, "Serving %d nodes on the socket %q.\n", ready.Nodes, ready.Socket)
	return err
}
