package master

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

const (
	// lockedPoll is how often a port that hides its M_Key is asked whether its lease has run out.
	lockedPoll = 2 * time.Second
	// renewalsPerLease is how often in a lease each port is read with its key, in case the trap for a violation is lost.
	renewalsPerLease = 3
)

// lockWatch follows the M_Key leases of the end ports. It keeps this manager's from running out, and notices when another's has.
type lockWatch struct {
	core *Core
	// locked holds the ports that hide their keys from this manager.
	locked              map[*topology.Port]bool
	polledAt, renewedAt time.Time
	// exposed is set when a port has let anybody read one of the present keys, and wasExposed once that has been acted on.
	exposed, wasExposed bool
}

// changed follows what the observer learns of an end port. It reports whether the secret should be replaced.
func (w *lockWatch) changed(end *topology.Port, configured bool) (exposed bool) {
	c, keys := w.core, w.core.Archive.Keys.Current()
	if !c.observer.Read(end) {
		return false
	}
	if local := c.observer.Local(); end == local || end == ports.Gate(local) {
		c.Election.Admission().NotePorts(local, keys)
	}
	if ports.HidesKey(end) {
		w.locked[end] = true
		return false
	}
	if w.locked[end] {
		delete(w.locked, end)
		served := ports.Served(end)
		for i := range served {
			c.dispatcher.Retry(&served[i])
		}
	}
	// A running manager keeps the leases, so then only a host's own doing shows its key, and that must not cost all ports a Set.
	suspect := keys.PerPort() && end.Info.MKeyProtectBits == 0 && end.Info.MKey != 0 && (!configured || end.Node.IsSwitch())
	if !suspect || w.wasExposed || w.exposed || end.Info.MKey != keys.M(end.GUID) {
		return false
	}
	w.exposed = true
	message := fmt.Sprintf("the M_Key lease of %v has run out, so anybody may have read its key; replacing the secret", end)
	c.Audience.Emit(status.Event{Level: slog.LevelWarn, Kind: status.EventProtection, Where: status.PlaceOf(end), Message: message})
	return true
}

// takeExposed returns true once in a term at most, so that a device which ignores its protection level costs one new secret.
func (w *lockWatch) takeExposed() bool {
	exposed := w.exposed
	w.exposed, w.wasExposed = false, w.wasExposed || exposed
	return exposed
}

func (w *lockWatch) rereadLocked() { w.reread(dispatch.BringUp) }

func (w *lockWatch) reread(class dispatch.Class) {
	observer := w.core.observer
	for end := range w.locked {
		if observer.ByGUID(end.GUID) == end {
			observer.Reread(end, class)
		} else {
			delete(w.locked, end)
		}
	}
}

func (w *lockWatch) advance(keys *keyring.Keys) {
	c, now := w.core, w.core.loop.Now()
	if len(w.locked) > 0 && c.loop.Reached(w.polledAt.Add(lockedPoll)) {
		w.polledAt = now
		c.loop.WakeAt(now.Add(lockedPoll))
		w.reread(dispatch.Audit)
	}
	if !keys.PerPort() || w.renewedAt.IsZero() {
		w.renewedAt = now
	}
	interval := keys.Lease() / renewalsPerLease
	if !keys.PerPort() || !c.loop.Reached(w.renewedAt.Add(interval)) {
		return
	}
	w.renewedAt = now
	c.loop.WakeAt(now.Add(interval))
	for end := range c.observer.Ends() {
		if end.Info.MKey != 0 {
			c.observer.Reread(end, dispatch.Audit)
		}
	}
}

// countOpen returns how many end ports in use anybody can write to.
func (w *lockWatch) countOpen() (open int) {
	for end := range w.core.observer.Ends() {
		if end.Info.MKeyProtectBits == 0 && ports.InUse(end) && !w.core.dispatcher.Silent(end) {
			open++
		}
	}
	return open
}

func (w *lockWatch) report(report *status.Report) {
	gate := ports.Gate(w.core.observer.Local())
	if !w.locked[gate] {
		return
	}
	remedy := "that never runs out, so this manager needs their M_Key, or the devices a restart"
	if lease := gate.Info.MKeyLeasePeriod; lease > 0 {
		remedy = fmt.Sprintf("of %d s, after which this manager gets in unless one with their keys is running", lease)
	}
	report.Fail(nil, fmt.Errorf("%w: the ports have a lease %s", status.ErrLockedOut, remedy))
}
