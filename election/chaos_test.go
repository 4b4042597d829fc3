package election_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

var seeds = flag.Uint64("seeds", 20, "how many seeds each simulation runs; -run TestChaos/^N$ replays one")

func eachSeed(t *testing.T, simulate func(w *world)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { simulate(newWorld(t, seed)) })
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.random.Int64N(int64(d))) }

func (w *world) randomConfigs() []election.Config {
	configs := make([]election.Config, 2+w.random.IntN(4))
	masterPriority := mad.Priority(15 * w.random.IntN(2))
	for i := range configs {
		configs[i] = election.Config{
			GUID: mad.GUID(i + 1), Priority: mad.Priority(w.random.IntN(3)), MasterPriority: masterPriority,
			WarmUp: w.upTo(time.Second), PollInterval: 500 * time.Millisecond,
		}
	}
	return configs
}

// requireSettled checks that each side of the cut has one master that all follow, and that it stays so.
func (w *world) requireSettled() {
	w.run(15 * time.Second)
	masters := map[int]mad.GUID{}
	for _, n := range w.writers() {
		require.Zero(w.t, masters[n.side], "two masters\n%s", w.history())
		masters[n.side] = n.guid
	}
	for _, n := range w.nodes {
		if !n.dead && (masters[n.side] == 0 || n.machine.Master() != masters[n.side]) {
			w.t.Fatalf("%s follows %s, and the writer is %s\n%s", nameOf(n.guid), nameOf(n.machine.Master()), nameOf(masters[n.side]), w.history())
		}
	}
	settled := len(w.log)
	w.run(5 * time.Second)
	for _, line := range w.log[settled:] {
		require.Contains(w.t, line, "traps", "it has not settled\n%s", w.history())
	}
}

func TestChaos(t *testing.T) {
	eachSeed(t, func(w *world) {
		configs, mixed := w.randomConfigs(), w.random.IntN(3) == 0
		launch := func(i int) { w.launch(configs[i], mixed && i%2 == 0) }
		for i := range configs {
			launch(i)
		}
		w.loss, w.latency = w.random.Float64()*0.2, 1+w.upTo(80*time.Millisecond)
		for range 25 {
			i := w.random.IntN(len(configs))
			n := w.node(configs[i].GUID)
			switch w.random.IntN(9) {
			case 0:
				n.dead, n.unplugged = true, w.random.IntN(2) == 0
			case 1, 2:
				launch(i)
			case 3:
				n.paused = true
				w.after(w.upTo(2*time.Second), func() { w.resume(n) })
			case 4, 5:
				n.side = w.random.IntN(2)
			case 6:
				w.on(n, func() { _ = n.machine.Resign(w.now, election.Resignation{To: mad.GUID(w.random.IntN(3))}) })
			case 7:
				w.on(n, func() { require.NoError(w.t, n.machine.SetPriority(w.now, mad.Priority(w.random.IntN(3)))) })
			case 8:
				w.on(n, func() { n.machine.PortDown(w.now) })
			}
			w.run(w.upTo(time.Second))
		}
		w.loss, w.latency = 0, time.Millisecond
		w.requireSettled()
		for _, n := range w.nodes {
			n.side = 0
		}
		w.requireSettled()
	})
}

// On a sound network, no crash, pause or handover lets two managers write at once.
func TestOneWriter(t *testing.T) {
	eachSeed(t, func(w *world) {
		configs := w.randomConfigs()
		for _, config := range configs {
			w.launch(config, false)
		}
		w.check = func() {
			if len(w.writers()) > 1 {
				w.t.Fatalf("two writers at %v\n%s", w.now.Sub(w.start), w.history())
			}
		}
		for range 6 {
			w.run(2*time.Second + w.upTo(time.Second))
			require.Len(w.t, w.writers(), 1, w.history())
			n := w.writers()[0]
			if w.random.IntN(4) == 0 {
				n = w.nodes[w.random.IntN(len(w.nodes))]
			}
			switch w.random.IntN(3) {
			case 0:
				w.note(n, "dies")
				n.dead, n.unplugged = true, w.random.IntN(2) == 0
				w.run(w.upTo(time.Second))
				w.launch(configs[n.guid-1], false)
				w.run(sweepInterval)
			case 1:
				w.note(n, "pauses")
				n.paused = true
				w.run(w.upTo(time.Second))
				w.resume(n)
			case 2:
				w.on(n, func() { _ = n.machine.Resign(w.now, election.Resignation{}) })
			}
		}
	})
}

// Each packet crosses five cables that lose 1%, and both processes keep being descheduled.
func TestNoFalseTakeover(t *testing.T) {
	w := newWorld(t, 1)
	master, standby := w.launch(election.Config{GUID: 1}, false), w.launch(election.Config{GUID: 2}, false)
	w.run(time.Second)
	w.log, w.loss, w.latency = nil, 0.05, 10*time.Millisecond
	stall := func(n *node, longest time.Duration) {
		n.paused = true
		w.run(w.upTo(longest))
		w.resume(n)
		w.run(w.upTo(time.Second))
	}
	for w.now.Sub(w.start) < time.Hour {
		stall(master, 120*time.Millisecond)
		stall(standby, 500*time.Millisecond)
	}
	require.Empty(t, w.log)
	require.Equal(t, []*node{master}, w.writers())
}
