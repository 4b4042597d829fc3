package lft

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/batch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// DefaultLifetime is OpenSM's default for [Options.Lifetime], about one second.
const DefaultLifetime mad.Lifetime = 18

// Options adjust [Fill] and [Write].
type Options struct {
	// Lifetime is how long a packet may stay in a switch. Nil means [DefaultLifetime].
	Lifetime *mad.Lifetime
}

// Read returns the table of a switch that was discovered: an exit port for each LID, in whole blocks.
func Read(ctx context.Context, client *smp.Client, node *topology.Node) ([]byte, error) {
	var table []byte
	for block := range Length(node) {
		var got mad.LinearForwardingTable
		if err := client.Get(ctx, node.Ports[0].Route(), uint32(block), &got); err != nil {
			return nil, fmt.Errorf("%v: %w", node, err)
		}
		table = append(table, got.Ports[:]...)
	}
	return table, nil
}

// Write gives all switches their tables. It reads them first, and writes no block if one cannot be read
// or is too small. If a write fails, the later waves of that block are held back and the other blocks go on.
//
// Write does not look at the state of the cables. To add switches or cables to a running fabric
// without losing packets, call [Fill], activate the cables between switches, and then call Write.
func Write(ctx context.Context, client *smp.Client, tables *routing.Tables, options Options) error {
	return write(ctx, client, tables, slices.Collect(tables.Fabric().Switches()), options)
}

// Fill is [Write] for the switches that carry no traffic yet.
func Fill(ctx context.Context, client *smp.Client, tables *routing.Tables, options Options) error {
	inUse := func(node *topology.Node) bool { return ports.InUse(&node.Ports[0]) }
	return write(ctx, client, tables, slices.DeleteFunc(slices.Collect(tables.Fabric().Switches()), inUse), options)
}

func write(ctx context.Context, client *smp.Client, tables *routing.Tables, switches []*topology.Node, options Options) error {
	held, err := readAll(ctx, client, tables, switches)
	if err != nil {
		return err
	}
	lifetime := DefaultLifetime
	if options.Lifetime != nil {
		lifetime = *options.Lifetime
	}
	err = batch.Each(ctx, client, switches, func(node *topology.Node) error {
		return setTop(ctx, client, node, Top(node, tables), lifetime)
	})
	if err != nil {
		return err
	}
	return send(ctx, client, NewSchedule(func(guid mad.GUID) []byte { return held[tables.Fabric().Node(guid).Index()] }, tables))
}

// readAll returns the tables by node index. The switches that are not read pass for finished.
func readAll(ctx context.Context, client *smp.Client, tables *routing.Tables, switches []*topology.Node) ([][]byte, error) {
	held := make([][]byte, len(tables.Fabric().Nodes()))
	for node := range tables.Fabric().Switches() {
		held[node.Index()] = tables.Row(node)
	}
	return held, batch.Each(ctx, client, switches, func(node *topology.Node) (err error) {
		if Top(node, tables) < tables.TopLID() {
			return fmt.Errorf("%v: %w: the switch forwards %d LIDs, and the subnet goes up to %d", node, ports.ErrCapacity, node.Switch.LinearFDBCap, tables.TopLID())
		}
		held[node.Index()], err = Read(ctx, client, node)
		return err
	})
}

func setTop(ctx context.Context, client *smp.Client, node *topology.Node, top mad.LID, lifetime mad.Lifetime) error {
	if node.Switch.LinearFDBTop == top && node.Switch.LifeTimeValue == lifetime {
		return nil
	}
	info := node.Switch
	info.LinearFDBTop, info.LifeTimeValue = top, lifetime
	info.PortStateChange = false // true would erase a change that has not been read
	info, err := client.SetSwitchInfo(ctx, node.Ports[0].Route(), info)
	if err != nil {
		return fmt.Errorf("%v: %w", node, err)
	}
	node.Switch = info
	if info.LinearFDBTop != top {
		return fmt.Errorf("%v: the switch was given LinearFDBTop %v, and has %v", node, top, info.LinearFDBTop)
	}
	return nil
}

func send(ctx context.Context, client *smp.Client, schedule *Schedule) error {
	var mu sync.Mutex
	var failed error
	for due := schedule.Start(); len(due) > 0; {
		var next []routing.Write
		failed = errors.Join(failed, batch.Each(ctx, client, due, func(write routing.Write) error {
			block := mad.LinearForwardingTable{Ports: [mad.LIDsPerBlock]byte(write.Ports)}
			if err := client.Set(ctx, write.Switch.Ports[0].Route(), uint32(write.Block), &block); err != nil {
				return fmt.Errorf("%v: %w", write.Switch, err)
			}
			mu.Lock()
			defer mu.Unlock()
			next = append(next, schedule.Done(write.Block)...)
			return nil
		}))
		due = next
	}
	return failed
}
