package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// FetchTables reads the forwarding tables of a fabric that was discovered. Given LIDs, it
// reads only the blocks that hold them, which is enough to trace those.
//
// If some switches do not answer, it returns what it read together with a
// [topology.Problem] for each, joined. After any other error the tables are nil.
func FetchTables(ctx context.Context, client *smp.Client, fabric *topology.Fabric, lids ...mad.LID) (*routing.Tables, error) {
	tables, problems, err := fetchTables(ctx, client, fabric, lids)
	if err != nil {
		return nil, err
	}
	for _, problem := range problems {
		err = errors.Join(err, problem)
	}
	return tables, err
}

func fetchTables(ctx context.Context, client *smp.Client, fabric *topology.Fabric, lids []mad.LID) (*routing.Tables, []topology.Problem, error) {
	if fabric.Local == nil || fabric.Local.Info.State == 0 {
		return nil, nil, errors.New("tables can be read only from a fabric that was discovered")
	}
	tables, switches := routing.NewTables(fabric), slices.Collect(fabric.Switches())
	problems := make([]topology.Problem, len(switches))
	err := client.Each(ctx, len(switches), func(i int) {
		port := switches[i].Port(0)
		problems[i] = topology.Problem{Port: port, Path: port.Path, Err: readRow(ctx, client, port, tables.Row(port.Node), lids)}
	})
	return tables, slices.DeleteFunc(problems, func(p topology.Problem) bool { return p.Err == nil }), err
}

func readRow(ctx context.Context, client *smp.Client, port *topology.Port, row []byte, lids []mad.LID) error {
	// A switch disregards the entries above its top, whatever they hold.
	row = row[:min(len(row), int(port.Node.Switch.LinearFDBTop)+1)]
	var table mad.LinearForwardingTable
	for block := 0; block*mad.LIDsPerBlock < len(row); block++ {
		if len(lids) > 0 && !slices.ContainsFunc(lids, func(lid mad.LID) bool { return int(lid)/mad.LIDsPerBlock == block }) {
			continue
		}
		if err := client.Get(ctx, port.Route(), uint32(block), &table); err != nil {
			return fmt.Errorf("reading its forwarding table: %w", err)
		}
		copy(row[block*mad.LIDsPerBlock:], table.Ports[:])
	}
	return nil
}
