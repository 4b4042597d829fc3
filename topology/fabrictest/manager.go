package fabrictest

import (
	"context"
	"errors"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/umad"
)

// patience is longer than a manager waits between two tries to reach the fabric.
const patience = 15 * time.Second

// manager is the fabric's own subnet manager.
type manager struct {
	*sm.Manager
	cancel  context.CancelFunc
	stopped chan struct{}
}

// startManager runs a manager on port, which it takes over, and waits until the subnet is up.
func startManager(ctx context.Context, port umad.Port) (*manager, error) {
	conn := umad.NewConn(port)
	// A test may pull one cable many times, and expects it back in use each time.
	embedded, err := sm.New(conn, sm.Config{Links: sm.LinkConfig{Flaps: -1}})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	m := &manager{Manager: embedded, cancel: cancel, stopped: make(chan struct{})}
	var failure error
	go func() {
		defer close(m.stopped)
		failure = errors.Join(m.Run(running), conn.Close())
	}()
	snapshot, err := m.Await(ctx, (*sm.Snapshot).Configured)
	if err == nil && !snapshot.Up() {
		err = &sm.DegradedError{Problems: snapshot.Problems()}
	}
	if err != nil {
		m.stop()
		return nil, errors.Join(err, failure)
	}
	return m, nil
}

// settle returns once the manager has looked at the fabric as it is now, and done what it can.
// A sick fabric is no error: it is what the test has asked for.
func (f *Fabric) settle() {
	m := f.manager
	if m == nil || f.sim.PortInfo(f.local).State == mad.PortDown {
		return
	}
	// A manager that is cut off gives up its role, and tries now and then to get it back.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(patience, func() {
		if m.Snapshot().Role() == mad.SMDiscovering {
			cancel()
		}
	}).Stop()
	for errors.Is(m.Sweep(ctx), sm.ErrNotMaster) {
		if role := m.Snapshot().Role(); role == mad.SMStandby || role == mad.SMNotActive {
			return // A manager of the test's own has taken over.
		}
		select {
		case <-m.stopped:
			return
		case <-time.After(time.Millisecond):
		}
	}
}

func (m *manager) stop() {
	if m != nil {
		m.cancel()
		<-m.stopped
	}
}
