package topology

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// The client tells devices apart by their routes. Each probe has a route of its own, and yet many
// can meet at one switch: those along parallel cables, or those from all leaves to a spine. This
// file orders and paces the SMPs of a walk so that no device gets more than it can queue.

// queuedWindows is how many of the client's device windows a device is trusted to queue.
const queuedWindows = 2

// askFunc sends probe i of a round.
type askFunc func(client *smp.Client, i int) error

// limitsDevices reports whether one device may not have the client's whole window. If it may,
// as on a simulator, the plain order is the fastest, since it keeps to what is in the processor's cache.
func limitsDevices(client *smp.Client) bool {
	window, deviceWindow := client.Windows()
	return deviceWindow < window
}

// eachInterleaved calls do with the index of each port, in an order that goes round the switches.
func eachInterleaved(ctx context.Context, client *smp.Client, ports []*Port, do func(i int)) error {
	if !limitsDevices(client) {
		return client.Each(ctx, len(ports), do)
	}
	var byNumber [math.MaxUint8 + 1][]int
	for i, port := range ports {
		byNumber[port.Number] = append(byNumber[port.Number], i)
	}
	order := slices.Concat(byNumber[:]...)
	return client.Each(ctx, len(order), func(turn int) { do(order[turn]) })
}

// probeExpected sends the probes for which expected names a node, one device window at
// a time for each node. It returns the other probes, and those that it gave up after a timeout:
// their node seems to be gone, and to wait for each of them in turn would take long.
func probeExpected(ctx context.Context, client *smp.Client, expected []*Node, ask askFunc) (unsent []int, err error) {
	_, deviceWindow := client.Windows()
	var series [][]int // each is sent one probe after the other
	seriesOf, count := map[*Node][]int{}, map[*Node]int{}
	for i, node := range expected {
		if node == nil {
			unsent = append(unsent, i)
			continue
		}
		if count[node] < deviceWindow {
			seriesOf[node] = append(seriesOf[node], len(series))
			series = append(series, nil)
		}
		s := seriesOf[node][count[node]%deviceWindow]
		series[s] = append(series[s], i)
		count[node]++
	}
	err = client.Each(ctx, len(series), func(s int) {
		for silent := false; len(series[s]) > 0 && !silent; series[s] = series[s][1:] {
			silent = errors.Is(ask(client, series[s][0]), umad.ErrTimeout)
		}
	})
	return append(unsent, slices.Concat(series...)...), err
}

// probeUnknown sends probes that may lead anywhere, and so no more at once than one device can queue.
func probeUnknown(ctx context.Context, client *smp.Client, probes []int, ask askFunc) error {
	_, deviceWindow := client.Windows()
	paced := client.Paced(queuedWindows * deviceWindow)
	// Cables are laid in patterns, so in any regular order the few on the wire could all wait for one switch.
	shuffler := rand.New(rand.NewPCG(1, 1))
	shuffler.Shuffle(len(probes), func(a, b int) { probes[a], probes[b] = probes[b], probes[a] })
	return client.Each(ctx, len(probes), func(i int) { _ = ask(paced, probes[i]) })
}
