package sm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	// A standby's SMPs a second, until it is warm and from then on.
	warmingRate = 100_000
	standbyRate = 5_000
	// standbyRest is the pause between two readings of a fabric that has settled.
	standbyRest = 5 * time.Second
	storePoll   = 5 * time.Second

	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
)

var errLinkDown = errors.New("the local port has no link")

// backoff gives ever longer waits between tries.
type backoff struct{ last time.Duration }

func (b *backoff) next(limit time.Duration) time.Duration {
	b.last = min(max(2*b.last, firstRetry), limit)
	return b.last
}

// explore walks the fabric for the election, until that works.
func (m *Manager) explore(duty context.Context) {
	for retry := new(backoff); ; {
		m.meters.begin("discovering")
		client := m.newClient(nil)
		var managed atomic.Bool
		fabric, err := m.walk(duty, client, topology.DiscoverOptions{OnSwitch: func(ctx context.Context, node *topology.Node) error {
			// A switch that no manager has seen to hides nothing from one if its flag is cleared,
			// and the first pass then need not read all ports again.
			if node.Ports[0].Info.MasterSMLID != 0 {
				managed.Store(true)
				return nil
			}
			return acknowledgeChange(ctx, client, node)
		}})
		if err == nil {
			m.publish(func(s *Snapshot) { s.outcome = outcome{fabric: fabric} })
			m.known.adopt(fabric)
			m.known.fresh = true
			m.known.unmanaged = len(m.reportManagers(duty, fabric)) == 0 && !managed.Load()
			return
		}
		m.meters.rest()
		if m.cannotRead(duty, err); !sleep(duty, retry.next(patienceWith(err))) {
			return
		}
	}
}

// walk discovers the fabric as far as it answers. It fails if that is no further than the local port.
func (m *Manager) walk(ctx context.Context, client *smp.Client, options topology.DiscoverOptions) (*topology.Fabric, error) {
	fabric, err := options.Discover(ctx, client)
	if err = checkReach(fabric, err); errors.Is(err, umad.ErrTimeout) {
		return nil, fmt.Errorf("%w; if the subnet has an M_Key, this manager needs it", err)
	}
	return fabric, err
}

// checkReach turns the outcome of a discovery into an error only if the manager is cut off.
func checkReach(fabric *topology.Fabric, err error) error {
	switch {
	case fabric == nil:
		return err
	case fabric.Local.Peer != nil || fabric.Local.Node.IsSwitch():
		return nil
	case fabric.Local.Info.State <= mad.PortDown:
		return errLinkDown
	}
	return errors.Join(errors.New("the node at the far end of the local cable cannot be read"), err)
}

// patienceWith gives the longest wait before another walk. Each SMP with a wrong M_Key raises a trap, so those are rare.
func patienceWith(err error) time.Duration {
	if errors.Is(err, errLinkDown) {
		return time.Second
	}
	return lastRetry
}

func (m *Manager) cannotRead(duty context.Context, err error) {
	if duty.Err() != nil {
		return
	}
	err = fmt.Errorf("cannot read the fabric: %w", err)
	if was := m.Snapshot().problems; len(was) != 1 || was[0].Error() != err.Error() {
		m.log.Warn(err.Error())
		m.publish(func(s *Snapshot) { s.problems = []Problem{{Err: err}} })
	}
}

// standBy keeps the mirror warm, with Gets only.
func (m *Manager) standBy(duty context.Context) {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	watchers.Go(func() { m.watchIdentity(duty) })
	watchers.Go(func() {
		for wait := time.Duration(0); sleep(duty, wait); wait = storePoll {
			_ = m.load(duty, storePoll) // shown as a warning
		}
	})
	m.known.unmanaged = false
	var retry backoff
	for rate := warmingRate; ; {
		m.meters.begin("reading the fabric")
		settled, err := m.study(duty, m.newClient(pace(rate)))
		m.meters.rest()
		wait := standbyRest
		switch {
		case err != nil:
			m.cannotRead(duty, err)
			wait = retry.next(patienceWith(err))
		case !settled:
			wait = retry.next(standbyRest)
		}
		if m.known.warm && retry.last == standbyRest || settled {
			rate = standbyRate
		}
		if !sleep(duty, wait) {
			return
		}
	}
}

// study reads the fabric and its tables once, and reports whether its master had nothing left to do.
func (m *Manager) study(duty context.Context, client *smp.Client) (settled bool, err error) {
	known := m.known
	if !known.fresh {
		fabric, err := m.walk(duty, client, topology.DiscoverOptions{})
		if err != nil {
			return false, err
		}
		known.adopt(fabric)
		m.reportManagers(duty, fabric)
	}
	known.fresh = false
	fabric := known.fabric
	if !inUse(fabric.Local) {
		return false, nil
	}
	r := newRound(duty, client, known)
	r.readBack(fabric.Nodes())
	r.readMulticast()
	if duty.Err() != nil {
		return false, duty.Err()
	}
	known.warm, settled = true, len(r.problems) == 0
	known.rememberLIDs()
	for end := range fabric.EndPorts() {
		settled = settled && inUse(end)
	}
	if info := &fabric.Local.Info; info.MKeyProtectBits > 0 && info.MKey == 0 {
		r.warn(nil, errors.New("the ports may have an M_Key that this manager lacks, and needs to take over"))
	}
	seen := outcome{fabric: fabric, tables: known.heldTables(), warm: true, warnings: append(r.warnings, r.problems...)}
	m.inform(duty, func(machine *election.Machine, now time.Time) {
		if !m.Snapshot().warm {
			m.log.Info("the standby is warm")
		}
		m.publish(func(s *Snapshot) { s.outcome = seen })
		machine.Warmed(now)
	})
	return settled, nil
}

// pace returns a gate that lets through so many SMPs a second.
func pace(rate int) func(context.Context) error {
	const slack = 10 * time.Millisecond // saves a timer for each SMP
	var mu sync.Mutex
	var due time.Time
	return func(ctx context.Context) error {
		mu.Lock()
		now := time.Now()
		if due.Before(now) {
			due = now // time that went unused is not made up for
		}
		due = due.Add(time.Second / time.Duration(rate))
		early := due.Sub(now)
		if mu.Unlock(); early > slack {
			sleep(ctx, early)
		}
		return ctx.Err()
	}
}
