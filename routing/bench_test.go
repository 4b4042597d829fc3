package routing_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/routing/ftree"
	"github.com/ibkit/ibkit/routing/internal/routetest"
	"github.com/ibkit/ibkit/topology"
)

func eachLargeFabric(b *testing.B, bench func(*testing.B, *topology.Fabric)) {
	for _, c := range []struct {
		name  string
		shape topology.Named
		cut   float64
	}{{"ft3-8k", "ft3-8k", 0}, {"ft3-8k-cut", "ft3-8k", 1}, {"ft3-11k", "ft3-11k", 0}} {
		b.Run(c.name, func(b *testing.B) {
			bench(b, routetest.ShuffleLIDs(routetest.Generate(b, c.shape, topology.GenerateOptions{CutPercent: c.cut}), 1))
		})
	}
}

func BenchmarkRoute(b *testing.B) {
	eachLargeFabric(b, func(b *testing.B, fabric *topology.Fabric) {
		request := &routing.Request{Fabric: fabric, Scratch: new(routing.Scratch)}
		for b.Loop() {
			_, err := ftree.Engine{}.Route(b.Context(), request)
			require.NoError(b, err)
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	eachLargeFabric(b, func(b *testing.B, fabric *topology.Fabric) {
		tables := inherit(fabric, route(b, ftree.Engine{}, fabric, nil))
		for b.Loop() {
			require.NoError(b, verify(b, tables).Err())
		}
	})
}

// BenchmarkRepair is what a manager computes between the trap for a lost cable and its first write.
func BenchmarkRepair(b *testing.B) {
	eachLargeFabric(b, func(b *testing.B, fabric *topology.Fabric) {
		before := route(b, ftree.Engine{}, fabric, nil)
		verify(b, before)
		request := &routing.Request{Fabric: routetest.Without(fabric, routetest.Trunks(fabric)[0]), Previous: before, Scratch: new(routing.Scratch)}
		for b.Loop() {
			result, err := ftree.Engine{}.Route(b.Context(), request)
			require.NoError(b, err)
			require.NoError(b, verify(b, result.Tables()).Err())
			require.NotEmpty(b, routing.WriteOrder(before.RowByGUID, result.Tables()))
		}
	})
}
