package role

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	driver "github.com/ibkit/ibkit/sm/internal/role"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// handoverLimit is how long a master that is stopping waits for a successor.
const handoverLimit = 3 * time.Second

// Config sets up [Run]. The zero value is a manager of the lowest priority, on a subnet without keys.
type Config struct {
	// Election holds the priority, the SM_Key and the timing. Run fills in its GUID and its WarmUp.
	// The other managers take this one for a manager of another make, so PollInterval and PollRetries
	// decide how soon a dead master is replaced.
	Election election.Config
	// SMP tunes the clients that walk the fabric and that a [Term] hands out. If the subnet has
	// an M_Key, list it first in MKeys: the other managers then need it to command this one.
	SMP smp.Options
	// Logger is told of changes of role and of alarms. Its handler must not block. Nil logs nothing.
	Logger *slog.Logger
}

// Run takes part in the election until ctx ends. A master then hands over if there is a standby, and Run returns nil.
//
// Each time that this manager becomes master, Run calls lead with a context that ends when it no longer is. It also ends that
// context, and calls lead anew, if another manager may have written to the fabric meanwhile. So lead must start from what the
// devices hold, and return soon after its context has ended. If it returns before that, Run stops and returns its result.
//
// Run also fails if the port does, or if another subnet manager runs on it.
func Run(ctx context.Context, conn *umad.Conn, config Config, lead func(context.Context, *Term) error) error {
	port, err := conn.Info()
	if err != nil {
		return fmt.Errorf("reading the local port: %w", err)
	}
	config.Election.GUID, config.Logger = port.GUID, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	var tasks sync.WaitGroup
	w := &worker{conn: conn, config: config, lead: lead, returned: make(chan error, 1)}
	keys := config.keys()
	w.keys, w.violations.Interval = keys, violationPause
	w.driver = driver.New(conn, driver.Config{Election: config.Election, Log: config.Logger, Keys: func() *keyring.Keys { return keys }},
		logAudience{config.Logger}, new(status.Meters), &tasks)

	// The election outlives ctx by as long as the handover takes.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	release, err := w.driver.Start(running, w, config.Election.Priority)
	if err != nil {
		return err
	}
	defer release()
	select {
	case <-ctx.Done():
		w.leave(running)
	case err = <-w.returned:
		w.leave(running)
	case <-conn.Done():
		err = fmt.Errorf("the port failed: %w", conn.Err())
	}
	w.driver.Stop()
	stop()
	tasks.Wait()
	return err
}

func (c *Config) keys() *keyring.Keys {
	keys := keyring.Config{SM: election.DefaultKey, OldM: c.SMP.MKeys}
	if c.Election.Key != nil {
		keys.SM = *c.Election.Key
	}
	if len(c.SMP.MKeys) > 0 {
		keys.M = c.SMP.MKeys[0]
	}
	return keyring.New(keys, new(keyring.Ring), nil)
}

// logAudience logs what the driver tells.
type logAudience struct{ log *slog.Logger }

func (a logAudience) Emit(event status.Event) {
	a.log.Log(context.Background(), event.Level, event.Message)
}

func (a logAudience) RoleChanged(_ election.RoleChanged, _ mad.GUID, event status.Event) {
	a.Emit(event)
}

func (a logAudience) AlarmsChanged(_ []status.Problem, event status.Event) { a.Emit(event) }

func (logAudience) PeersChanged([]mad.SMInfo, mad.GUID) {}
