package fabrictest

import (
	"context"
	"errors"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/umad"
)

// manager is the fabric's own subnet manager. A nil one does nothing.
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
func (m *manager) settle() {
	if m != nil {
		_ = m.Sweep(context.Background()) // a sick fabric is what the test has asked for
	}
}

func (m *manager) stop() {
	if m != nil {
		m.cancel()
		<-m.stopped
	}
}
