package saserver_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// An export compresses only what has changed, and yet gives the bytes that one of the whole state gives.
func TestExportsOfChangesAddUpToTheWhole(t *testing.T) {
	// With 8 hosts on a leaf, the number of each one's memberships passes that which is stored with the host, both ways.
	for _, hosts := range []int{50, 8} {
		t.Run(fmt.Sprint(hosts), func(t *testing.T) { exportChanges(t, hosts) })
	}
}

func exportChanges(t *testing.T, hosts int) {
	r := offline(t, saserver.Config{}, topology.TwoLevel{Leaves: 4, Spines: 1, Hosts: hosts}, topology.GenerateOptions{})
	stored, _ := r.Export(true)
	random := rand.New(rand.NewPCG(7, 7))
	for i := range 6000 {
		group, method := random.IntN(1500), mad.MethodSet
		if i%3 == 0 {
			method = mad.MethodDelete
		}
		_ = r.member(method, (group+random.IntN(2))%len(r.hosts), mgid(group), mad.JoinFull) // some leaves are refused
		if i%7 == 0 || i == 5999 {
			changed, _ := r.Export(false)
			maps.Copy(stored, changed)
		}
	}
	successor := saserver.New(saserver.Config{})
	defer successor.Close()
	require.Empty(t, must(successor.Restore(stored))(t))
	require.Greater(t, len(r.Groups()), 1000)
	require.Equal(t, r.Groups(), successor.Groups())
	whole, _ := successor.Export(true)
	require.Equal(t, whole, stored)
}

// BenchmarkCreateGroups has 50 hosts create groups one at a time, each stored before the next as a manager does.
func BenchmarkCreateGroups(b *testing.B) {
	for _, groups := range []int{1000, 10000} {
		b.Run(fmt.Sprint(groups), func(b *testing.B) {
			for b.Loop() {
				r := offline(b, saserver.Config{}, topology.TwoLevel{Leaves: 2, Spines: 1, Hosts: 25}, topology.GenerateOptions{})
				for group := range groups {
					r.join(mgid(group), group%len(r.hosts))
					r.Export(false)
					r.Changes()
				}
			}
		})
	}
}
