package doctor

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/topology"
)

const (
	sampledPaths = 256
	sampleLimit  = 5 * time.Second
)

func checkRoutes(ctx context.Context, e *examination) error {
	tables, problems, err := fetchTables(ctx, e.client, e.fabric, nil)
	if err != nil {
		return err
	}
	for _, problem := range problems {
		e.note(SilentNode, problem.Port, "%v", problem.Err)
	}
	trees, err := fetchMulticast(ctx, e)
	if err != nil {
		return err
	}
	report, err := routing.Verify(ctx, tables, routing.VerifyOptions{Multicast: trees})
	if err != nil {
		return err
	}
	if lost := report.Unreachable + report.Unmanaged; lost > 0 {
		e.note(Unreachable, nil, "pairs of a switch with hosts and a LID that have no route: %d", lost)
		for _, fault := range report.Faults[:min(lost, len(report.Faults))] {
			noteBrokenRoute(e, tables, fault)
		}
	}
	check, loop := CreditLoop, report.CreditLoop
	if loop == nil {
		check, loop = SwitchLoop, report.SwitchLoop
	}
	if loop == nil {
		return nil
	}
	if pathsUseSeveralLevels(ctx, e) {
		check = LoopAcrossLanes
	}
	for _, port := range loop {
		e.note(check, port, "waits for room at %v", port.Peer.Node)
	}
	return nil
}

func noteBrokenRoute(e *examination, tables *routing.Tables, fault routing.Fault) {
	path, err := tables.Trace(nil, fault.From.Port(0), fault.LID)
	last := fault.From
	if len(path) > 0 {
		last = path[len(path)-1].Peer.Node
	}
	e.note(Unreachable, fault.To, "to LID %v from %v: %v at %v", fault.LID, fault.From, err, last)
}

// pathsUseSeveralLevels asks subnet administration for a sample of paths. The tables
// alone do not show whether an engine has spread its routes over virtual lanes.
func pathsUseSeveralLevels(ctx context.Context, e *examination) bool {
	hosts := slices.DeleteFunc(slices.Collect(e.fabric.EndPorts()), func(port *topology.Port) bool {
		return port.Node.IsSwitch() || !port.LID().IsUnicast()
	})
	if len(hosts) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, sampleLimit)
	defer cancel()
	client, random := sa.NewClient(e.client.Conn()), rand.New(rand.NewPCG(1, 1))
	// Partitions and QoS also give service levels, so only paths of one partition are compared.
	levels := map[mad.PKey]mad.SL{}
	for range sampledPaths {
		query := sa.PathQuery{SLID: hosts[random.IntN(len(hosts))].LID(), DLID: hosts[random.IntN(len(hosts))].LID()}
		paths, _ := client.Paths(ctx, query) // With no answer, the loop counts as a fault.
		for _, path := range paths {
			if level, seen := levels[path.PKey.Base()]; seen && level != path.SL {
				return true
			}
			levels[path.PKey.Base()] = path.SL
		}
	}
	return false
}
