package dispatch_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	latency     = time.Millisecond
	timeout     = 200 * time.Millisecond
	longTimeout = time.Second
	window      = 8
	ports       = 8
)

// smp is a request as the devices saw it.
type smp struct {
	at        time.Time
	device    int
	attribute mad.AttributeID
	modifier  uint32
	key       mad.Key
}

// reply is what a device does with a request. The zero value answers after the usual time.
type reply struct {
	drop   bool
	delay  time.Duration
	status mad.Status
}

// devices is a port behind which switch n is at the end of the path "n+1".
type devices struct {
	umad.Port
	answers chan umad.Packet
	closed  chan struct{}

	mu                     sync.Mutex
	behave                 func(smp) reply
	seen                   []smp
	open                   map[int]int
	mostOpen, mostAtDevice int
}

func (d *devices) Send(p *umad.Packet) error {
	var request mad.DirectedSMP
	if err := request.Decode(p.Data); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	s := smp{time.Now(), int(request.InitialPath[1]) - 1, request.AttributeID, request.Modifier, request.MKey}
	d.seen = append(d.seen, s)
	r := d.behave(s)
	if r.drop {
		return nil
	}
	d.open[s.device]++
	total := 0
	for _, n := range d.open {
		total += n
	}
	d.mostOpen, d.mostAtDevice = max(d.mostOpen, total), max(d.mostAtDevice, d.open[s.device])
	request.Header = request.Reply(r.status)
	(&mad.NodeInfo{NodeGUID: guidOf(s.device)}).Append(request.Data[:0])
	time.AfterFunc(latency+r.delay, func() {
		d.mu.Lock()
		d.open[s.device]--
		d.mu.Unlock()
		d.answers <- umad.Packet{Data: request.Append(nil)}
	})
	return nil
}

func (d *devices) Receive(p *umad.Packet) error {
	select {
	case *p = <-d.answers:
		return nil
	case <-d.closed:
		return umad.ErrClosed
	}
}

func (d *devices) Close() error {
	close(d.closed)
	return nil
}

// sent returns the requests so far that match.
func (d *devices) sent(match func(smp) bool) []smp {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(d.seen), func(s smp) bool { return !match(s) })
}

func always(smp) bool { return true }

func guidOf(device int) mad.GUID { return mad.GUID(0x100 + device) }

// rig is a dispatcher on its loop. Outside of do, a test touches it only while the loop is idle.
type rig struct {
	*dispatch.Dispatcher
	devices  *devices
	loop     *loop.Loop
	switches []*topology.Node
	leased   bool
	keys     []mad.Key
}

func newRig(t *testing.T, switches int, behave func(smp) reply) *rig {
	if behave == nil {
		behave = func(smp) reply { return reply{} }
	}
	r := &rig{loop: loop.New(), leased: true, keys: []mad.Key{0}}
	r.devices = &devices{answers: make(chan umad.Packet, 1024), closed: make(chan struct{}), behave: behave, open: map[int]int{}}
	registry := perport.NewRegistry()
	for n := range switches {
		node, err := registry.Fabric.Add(mad.NodeInfo{NodeType: mad.NodeSwitch, NumPorts: ports, NodeGUID: guidOf(n), PortGUID: guidOf(n)}, "")
		require.NoError(t, err)
		node.Ports[0].Path = mad.Path{}.Then(mad.PortNumber(n + 1))
		r.switches = append(r.switches, node)
	}
	conn := umad.NewConn(r.devices)
	r.Dispatcher = dispatch.New(conn, r.loop, registry, new(status.Meters), dispatch.Hooks{
		MaySend: func() bool { return r.leased },
		Overdue: func(*topology.Port, dispatch.Class) {}, Troubled: func(*topology.Port) {}, Silenced: func(*topology.Port) {},
	})
	r.SetLimits(dispatch.Limits{
		Window: window, DeviceWindow: 2, Timeout: timeout, LongTimeout: longTimeout, Attempts: 3,
		MKeys: func(mad.GUID) []mad.Key { return r.keys },
	})
	ctx, cancel := context.WithCancel(t.Context())
	go r.loop.Run(ctx, func() {
		r.Collect()
		r.Send()
	})
	t.Cleanup(func() {
		cancel()
		require.NoError(t, conn.Close())
	})
	return r
}

// do runs a function on the loop, and waits for it.
func (r *rig) do(f func()) {
	done := make(chan struct{})
	r.loop.Post(func() {
		f()
		close(done)
	})
	<-done
}

// work is a source with a number of Gets to do at some ports. Its SMPs carry its class as their modifier.
type work struct {
	rig      *rig
	class    dispatch.Class
	slow     bool
	left     map[*topology.Port]int
	errors   []error
	finished time.Time
}

// start has each of the first few ports of the switches read a number of times.
func (r *rig) start(w work, switches []*topology.Node, portsEach, jobsEach int) *work {
	w.rig, w.left = r, map[*topology.Port]int{}
	r.do(func() {
		queue := r.NewQueue(&w, nil)
		for _, node := range switches {
			for number := range portsEach {
				w.left[&node.Ports[number]] = jobsEach
				queue.Wake(&node.Ports[number], w.class)
			}
		}
	})
	return &w
}

func (w *work) Next(port *topology.Port, _ dispatch.Class) (dispatch.Job, bool) {
	return dispatch.Job{Attribute: new(mad.PKeyTable), Modifier: uint32(w.class), Slow: w.slow, Done: func(err error) error {
		if err != nil {
			w.errors = append(w.errors, err)
			return err
		}
		w.left[port]--
		if w.left[port] == 0 {
			delete(w.left, port)
		}
		w.finished = time.Now()
		return nil
	}}, w.left[port] > 0
}

// state returns the work as it stands now.
func (w *work) state() (portsLeft int, finished time.Time, errors []error) {
	w.rig.do(func() { portsLeft, finished, errors = len(w.left), w.finished, slices.Clone(w.errors) })
	return portsLeft, finished, errors
}

// took returns how long after began the work was all done.
func (w *work) took(t *testing.T, began time.Time) time.Duration {
	t.Helper()
	left, finished, _ := w.state()
	require.Zero(t, left, "ports with work left")
	return finished.Sub(began)
}
