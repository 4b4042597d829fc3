package election

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/mad"
)

// DefaultKey is OpenSM's default SM_Key.
const DefaultKey mad.Key = 1

// Config describes the local manager. Only GUID is required.
type Config struct {
	// GUID is that of the manager's port.
	GUID     mad.GUID
	Priority mad.Priority
	// MasterPriority replaces a lower Priority while the manager is master.
	// Set above every Priority, it keeps a returning manager from taking over.
	MasterPriority mad.Priority
	// Key is the SM_Key; nil means [DefaultKey]. Zero accepts every peer. With
	// any other key than these two, a Set(SMInfo) must carry it too.
	Key *mad.Key
	// Inactive makes the manager wait for a master's STANDBY command.
	Inactive bool

	// FailoverAfter is how long a recognized master may be silent: 300 ms by
	// default. The lease is two thirds of it, so give all managers the same.
	FailoverAfter time.Duration
	// PollInterval and PollRetries are OpenSM's sminfo_polling_timeout and
	// polling_retry_number, 10 s and 4 by default. A master that is not
	// recognized is given up PollRetries+2 intervals after its last answer.
	PollInterval time.Duration
	PollRetries  *int
	// WarmUp is the longest that a new or superseded manager goes on reporting
	// DISCOVERING, so as not to be handed the subnet before [Machine.Warmed]. It takes
	// over from a dead master all the same. Zero means that it is ready at once.
	WarmUp time.Duration
	// StuckAfter is how long a busy manager may go without [Machine.Progress]: 30 s by default.
	StuckAfter time.Duration
	// RivalPatience is how long a worse master has to yield before [AlarmRival]: 10 s by default.
	RivalPatience time.Duration
}

func (c *Config) check() error {
	switch {
	case c.GUID == 0:
		return errors.New("the port GUID is zero")
	case max(c.Priority, c.MasterPriority) > mad.MaxPriority:
		return priorityError(max(c.Priority, c.MasterPriority))
	case min(c.FailoverAfter, c.PollInterval, c.WarmUp, c.StuckAfter, c.RivalPatience) < 0:
		return errors.New("a duration is negative")
	case c.FailoverAfter != 0 && c.FailoverAfter < 10*time.Millisecond:
		return fmt.Errorf("a failover time of %v is under 10ms", c.FailoverAfter)
	case c.PollInterval != 0 && c.PollInterval < time.Millisecond:
		return fmt.Errorf("a polling interval of %v is under 1ms", c.PollInterval)
	case c.PollRetries != nil && *c.PollRetries < 0:
		return fmt.Errorf("the number of polling retries, %d, is negative", *c.PollRetries)
	}
	return nil
}

func priorityError(p mad.Priority) error {
	return fmt.Errorf("priority %d is above %d", p, mad.MaxPriority)
}

// withDefaults also copies what c points to.
func (c Config) withDefaults() Config {
	c.Key = new(*cmp.Or(c.Key, new(DefaultKey)))
	c.PollRetries = new(min(*cmp.Or(c.PollRetries, new(4)), 1<<20))
	c.FailoverAfter = cmp.Or(c.FailoverAfter, 300*time.Millisecond)
	c.PollInterval = cmp.Or(c.PollInterval, 10*time.Second)
	c.StuckAfter = cmp.Or(c.StuckAfter, 30*time.Second)
	c.RivalPatience = cmp.Or(c.RivalPatience, 10*time.Second)
	return c
}

func (c *Config) heartbeat() time.Duration { return c.FailoverAfter / (heartbeatTries + 1) }

// lease is shorter than the least silence after which a standby takes over.
func (c *Config) lease() time.Duration { return c.FailoverAfter * 2 / 3 }

// patience is how long another manager is given to become master.
func (c *Config) patience() time.Duration { return 2 * c.FailoverAfter }
