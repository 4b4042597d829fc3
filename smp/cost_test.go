//go:build !race

package smp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
)

// The race detector empties pools at random, hence the build constraint.
func TestAnSMPAllocatesNothing(t *testing.T) {
	l := newLab(t, testfabric.Options{})
	ctx, table, port := t.Context(), new(mad.LinearForwardingTable), l.PortInfo(l.neighbour).Unchanged()
	var err error
	for name, call := range map[string]func(){
		"Get":         func() { err = l.client.Get(ctx, l.toLeaf, 0, table) },
		"Set":         func() { err = l.client.Set(ctx, l.toLeaf, 0, table) },
		"NodeInfo":    func() { _, err = l.client.NodeInfo(ctx, l.toNeighbour) },
		"PortInfo":    func() { _, err = l.client.PortInfo(ctx, l.toNeighbour, 1) },
		"SwitchInfo":  func() { _, err = l.client.SwitchInfo(ctx, l.toLeaf) },
		"SetPortInfo": func() { _, err = l.client.SetPortInfo(ctx, l.toNeighbour, 1, port) },
	} {
		assert.Zero(t, testing.AllocsPerRun(100, call), name)
		require.NoError(t, err)
	}
}

func BenchmarkPortInfo(b *testing.B) {
	l := newLab(b, testfabric.Options{Window: 64})
	ctx := b.Context()
	b.ReportAllocs()
	b.ResetTimer()
	require.NoError(b, l.client.Each(ctx, b.N, func(int) {
		if _, err := l.client.PortInfo(ctx, l.toNeighbour, 1); err != nil {
			b.Error(err)
		}
	}))
}
