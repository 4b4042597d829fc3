package election_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

const (
	pathsToEach   = 3
	walkTime      = 40 * time.Millisecond
	sweepInterval = 5 * time.Second
)

// world runs machines against each other on a simulated clock and network.
type world struct {
	t      *testing.T
	random *rand.Rand
	start  time.Time
	now    time.Time
	queue  []event // the next one last
	nodes  []*node
	log    []string

	loss    float64
	latency time.Duration // at most
	check   func()        // after each event
}

type event struct {
	at time.Time
	do func()
}

// node is one process. Its name is a letter, and "a" has the lowest GUID.
type node struct {
	guid    mad.GUID
	machine *election.Machine
	stub    *stub // instead of a machine
	foreign bool  // nobody recognizes it
	side    int   // of a cut
	broken  [pathsToEach]bool

	dead, unplugged, paused bool
	backlog                 []func()
	timer                   time.Time
	lease                   time.Time
}

// stub is a manager that always gives the same answer.
type stub struct {
	info      mad.SMInfo
	onCommand string // "refuse", "ignore", or "obey" to become master
}

func newWorld(t *testing.T, seed uint64) *world {
	start := time.Unix(1e9, 0)
	return &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), start: start, now: start, latency: time.Millisecond}
}

func guidOf(name string) mad.GUID { return mad.GUID(name[0]-'a') + 1 }

func nameOf(guid mad.GUID) string {
	if guid == 0 {
		return "nobody"
	}
	return string(rune('a' + guid - 1))
}

func (w *world) node(guid mad.GUID) *node {
	if i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.guid == guid }); i >= 0 {
		return w.nodes[i]
	}
	return nil
}

func (w *world) after(d time.Duration, do func()) {
	at := w.now.Add(d)
	i := sort.Search(len(w.queue), func(i int) bool { return !w.queue[i].at.After(at) })
	w.queue = slices.Insert(w.queue, i, event{at, do})
}

// runUntil runs for the limit, or until done, and reports whether that came.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	end := w.now.Add(limit)
	for !done() {
		last := len(w.queue) - 1
		if last < 0 || w.queue[last].at.After(end) {
			w.now = end
			return false
		}
		e := w.queue[last]
		w.queue, w.now = w.queue[:last], e.at
		e.do()
		if w.check != nil {
			w.check()
		}
	}
	return true
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

func (w *world) add(n *node) {
	if old := w.node(n.guid); old != nil {
		old.dead, n.side = true, old.side
	}
	w.nodes = append(slices.DeleteFunc(w.nodes, func(old *node) bool { return old.guid == n.guid }), n)
	w.announce(n)
}

func (w *world) launch(config election.Config, foreign bool) *node {
	machine, err := election.New(config, w.now)
	require.NoError(w.t, err)
	n := &node{guid: config.GUID, machine: machine, foreign: foreign}
	w.add(n)
	w.on(n, func() {})
	var sweep func()
	sweep = func() {
		if !n.dead {
			w.walk(n)
			w.after(sweepInterval, sweep)
		}
	}
	w.after(time.Duration(w.random.Int64N(int64(sweepInterval))), sweep)
	return n
}

// announce is the trap 144 that a port sends when IsSM changes.
func (w *world) announce(from *node) {
	for _, n := range w.nodes {
		if n.is(mad.SMMaster) {
			w.trap(from, n)
		}
	}
}

func (w *world) trap(from, to *node) {
	if to.machine != nil {
		w.carry(from, to, func() { w.on(to, func() { to.machine.Trapped(w.now); w.walk(to) }) })
	}
}

func (n *node) is(role mad.SMState) bool {
	return n.machine != nil && !n.dead && n.machine.Role() == role
}

func connected(a, b *node) bool { return a.side == b.side && !a.unplugged && !b.unplugged }

func (w *world) carry(from, to *node, arrive func()) {
	if connected(from, to) && w.random.Float64() >= w.loss {
		w.after(time.Duration(1+w.random.Int64N(int64(w.latency))), arrive)
	}
}

func (w *world) walk(n *node) {
	w.after(walkTime, func() {
		w.on(n, func() {
			var found []election.Found
			for _, other := range w.nodes {
				if !other.dead && connected(n, other) && w.random.Float64() >= w.loss {
					found = append(found, election.Found{GUID: other.guid, Paths: pathsToEach})
					n.machine.Recognize(w.now, other.guid, !other.foreign && !n.foreign)
				}
			}
			n.machine.Discovered(w.now, found)
		})
	})
}

// on is the driver: it feeds a machine one event and carries out what follows.
func (w *world) on(n *node, feed func()) {
	if n.dead {
		return
	}
	if n.paused {
		n.backlog = append(n.backlog, feed)
		return
	}
	feed()
	if n.machine == nil {
		return
	}
	for _, action := range n.machine.Actions() {
		w.act(n, action)
	}
	n.lease = n.machine.Lease()
	deadline := n.machine.Deadline()
	if deadline.Before(w.now) {
		w.t.Fatalf("%s: the deadline is in the past\n%s", nameOf(n.guid), w.history())
	}
	if n.timer.After(w.now) && !deadline.Before(n.timer) {
		return
	}
	n.timer = deadline
	w.after(deadline.Sub(w.now), func() {
		if n.timer.Equal(deadline) {
			w.on(n, func() { n.machine.Tick(w.now) })
		}
	})
}

// resume delivers what queued up in any order, as goroutines that wake together would.
func (w *world) resume(n *node) {
	backlog := n.backlog
	n.paused, n.backlog = false, nil
	w.random.Shuffle(len(backlog), func(i, j int) { backlog[i], backlog[j] = backlog[j], backlog[i] })
	for _, feed := range backlog {
		w.on(n, feed)
	}
}

func (w *world) act(n *node, action election.Action) {
	switch a := action.(type) {
	case election.Discover:
		w.note(n, "discovers")
		w.walk(n)
	case election.Request:
		if a.Control != 0 {
			w.note(n, "sends %v to %s", a.Control, nameOf(a.Peer))
		}
		w.request(n, w.node(a.Peer), a)
	case election.Trap:
		w.note(n, "traps %s", nameOf(a.To))
		w.trap(n, w.node(a.To))
	case election.RoleChanged:
		w.note(n, "becomes %v: %s %s", a.To, a.Reason, nameOf(a.Peer))
	case election.MasterChanged:
		w.note(n, "follows %s", nameOf(a.Master))
	case election.Distrust:
		w.note(n, "distrusts: %s", a.Reason)
	case election.HandoverEnded:
		w.note(n, "handed over to %s: %v", nameOf(a.To), a.Err)
	case election.Alarm:
		w.note(n, "%s %s %s", map[bool]string{true: "raises", false: "clears"}[a.Raised], a.Kind, nameOf(a.Peer))
	}
}

func (w *world) request(from, to *node, r election.Request) {
	if to.broken[r.Path] {
		return
	}
	sent := w.now
	reply := func(info mad.SMInfo, status mad.Status) {
		var err error
		if status != mad.StatusOK {
			err = fmt.Errorf("SMInfo: %w", status)
		}
		w.carry(to, from, func() {
			if w.now.Sub(sent) <= r.Timeout {
				w.on(from, func() { from.machine.Responded(w.now, r, info, err) })
			}
		})
	}
	w.carry(from, to, func() {
		if to.dead {
			reply(mad.SMInfo{}, mad.StatusUnsupportedAttribute)
		}
		w.on(to, func() {
			switch {
			case to.stub != nil:
				to.stub.answer(r.Control, reply)
			case r.Control == 0:
				reply(to.machine.Get(w.now), mad.StatusOK)
			default:
				reply(to.machine.Set(w.now, r.Control, r.Info))
			}
		})
	})
}

func (s *stub) answer(control mad.SMControl, reply func(mad.SMInfo, mad.Status)) {
	switch {
	case control != mad.ControlHandover:
		reply(s.info, mad.StatusOK)
	case s.onCommand == "refuse":
		reply(s.info, 0x0700) // as OpenSM sends it from a little-endian host
	case s.onCommand == "obey":
		reply(s.info, mad.StatusOK)
		s.info.State = mad.SMMaster
	}
}

func (w *world) note(n *node, format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf("%9.3fs %s %s", w.now.Sub(w.start).Seconds(), nameOf(n.guid), fmt.Sprintf(format, args...)))
}

func (w *world) history() string { return strings.Join(w.log, "\n") }

// writers returns the nodes whose published lease is still running.
func (w *world) writers() []*node {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.dead || !w.now.Before(n.lease) })
}
