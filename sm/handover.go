package sm

import (
	"context"
	"errors"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

// ErrNoStandby is returned by [Manager.Handover] when no other manager takes the subnet.
var ErrNoStandby = election.ErrNoStandby

// Handover gives the subnet to the standby on the port with the GUID to, or to
// the best one if that is 0 or does not accept. This manager becomes a standby, and does not
// take the subnet back until a priority changes or either of the two restarts.
func (m *Manager) Handover(ctx context.Context, to mad.GUID) error {
	if _, err := m.awaitRole(ctx); err != nil {
		return err
	}
	err := m.resign(ctx, election.Resignation{To: to})
	if errors.Is(err, election.ErrNotMaster) {
		return m.notMaster()
	}
	return err
}

func (m *Manager) resign(ctx context.Context, resignation election.Resignation) error {
	ended := make(chan error, 1)
	running := m.elect(func(machine *election.Machine, now time.Time) {
		machine.Tick(now)
		master := machine.Role() == mad.SMMaster
		if err := machine.Resign(now, resignation); err != nil || !master {
			ended <- err
		} else {
			m.elector.handovers = append(m.elector.handovers, ended)
		}
	})
	if !running {
		return ErrStopped
	}
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// leave takes the manager out of the election before it stops.
func (m *Manager) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopLimit)
	defer cancel()
	if err := m.resign(ctx, election.Resignation{Leave: true}); err != nil {
		m.log.Warn("stopping, and leaving the subnet without a master", "error", err)
	}
}

func (e *elector) endHandovers(err error) {
	for _, ended := range e.handovers {
		ended <- err
	}
	e.handovers = nil
}

const (
	lingerLimit = 2 * time.Second
	lingerPoll  = 10 * time.Millisecond
)

// retire closes subnet administration when the term ends. After a handover it goes on
// answering queries until the successor has pointed all ports at itself, this one last.
func (t *term) retire() {
	defer close(t.retired)
	<-t.ctx.Done()
	t.sa.Freeze()
	for deadline := time.Now().Add(lingerLimit); t.handedOver.Load() && time.Now().Before(deadline); time.Sleep(lingerPoll) {
		if port, err := t.conn.Info(); err != nil || port.SMLID != port.LID {
			break
		}
	}
	t.sa.Close()
}
