// Smpquery reads one attribute of a switch or an adapter. It takes the arguments
// of infiniband-diags' smpquery and prints the same text, or JSON. It never writes.
//
//	smpquery portinfo 3 1
//	smpquery -D nodeinfo 0,1
//	smpquery -G --json switchinfo 0x2c9000100d051
package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/examples/internal/diags"
	"github.com/ibkit/ibkit/topology/plaintext"
)

func main() {
	tool := diags.NewTool("smpquery", "[options] OPERATION ADDRESS [PORT]", about())
	var q query
	tool.AddressingFlag(diags.Combined, "combined", "c", "the address is a LID and then a directed route from there")
	tool.Flags.FuncP("sm_port", "s", "look GUIDs up at the SA with this `LID`", func(s string) (err error) {
		tool.SMLID, err = diags.ParseUnicastLID(s)
		return err
	})
	tool.Flags.BoolVarP(&q.extended, "extended", "x", false, "ask for PortInfo with extended speeds")
	tool.Flags.BoolVarP(&q.showKeys, "show_keys", "K", false, "show the M_Key")
	nameMap := tool.Flags.String("node-name-map", "", "take the names of nodes from `FILE`")
	tool.Main(func(ctx context.Context, args []string) error {
		op, err := findOperation(args)
		if err != nil {
			return err
		}
		address, rest, err := tool.ParseAddress(args[1:])
		if err != nil {
			return err
		}
		if len(rest) > 0 {
			q.port, err = diags.ParsePort(rest[0])
			if err != nil {
				return cli.Usagef("%w", err)
			}
		}
		q.names, err = diags.ReadNameMap(*nameMap)
		tool.Warn(err)
		q.Target, err = tool.Reach(ctx, address)
		if err != nil {
			return err
		}
		answer, err := op.run(&q, ctx)
		if err != nil {
			return err
		}
		if tool.JSON {
			return tool.PrintAttributes(answer.value)
		}
		_, err = fmt.Fprint(tool.Stdout, answer.text)
		return err
	})
}

func findOperation(args []string) (operation, error) {
	if len(args) == 0 {
		return operation{}, cli.Usagef("the operation is missing")
	}
	var names []string
	for _, op := range operations {
		names = append(names, op.name, op.alias)
	}
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, args[0]) })
	if i < 0 {
		return operation{}, cli.Usagef("unknown operation %s: want one of %s", plaintext.Quote(args[0]), strings.Join(names, ", "))
	}
	return operations[i/2], nil
}

func about() string {
	var text strings.Builder
	text.WriteString("Reads one attribute of a node. The operations and their aliases, in any case:\n")
	for _, op := range operations {
		fmt.Fprintf(&text, "  %-17s %-6s %s\n", op.name, op.alias, op.about)
	}
	text.WriteString(`
Examples:
  smpquery portinfo 3 1                    port 1 of the node with LID 3
  smpquery -D nodeinfo 0,1                 the node behind local port 1
  smpquery -G switchinfo 0x2c9000100d051   by port GUID
  smpquery -c nodeinfo 6 0,12              behind port 12 of the switch with LID 6`)
	return text.String()
}
