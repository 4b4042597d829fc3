package sm

import (
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/linkwatch"
	"github.com/ibkit/ibkit/sm/internal/master"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

// Causes of a warning.
var (
	// ErrBadLink means that a link runs below its ability, flaps, or has errors.
	ErrBadLink = status.ErrBadLink
	// ErrSwitchGone means that a switch which is not drained has left the fabric within the last day.
	ErrSwitchGone = status.ErrSwitchGone
)

// HealthConfig tells how a master watches the links' error counters and modules. It sends
// one query at a time, and at most one a second while it has other work.
type HealthConfig struct {
	// Interval is the time from one round over all links to the next, and to the first. 0 means 15 minutes, and a
	// negative one never. A cable is drained in time if its errors rise no more than tenfold in two rounds.
	Interval time.Duration
	// Rate is the most queries a second; 0 means 500. A port takes up to five.
	Rate int
	// Limits says what makes a link degraded or failing.
	Limits health.Limits
	// VendorKey is the key of NVIDIA's management class, if the devices have one.
	VendorKey mad.Key
	// NoDrain leaves a failing cable between switches in use. It is a warning all the same.
	NoDrain bool
}

func (c *HealthConfig) settings() master.Health {
	return master.Health{Config: linkwatch.Config{Interval: c.Interval, Rate: c.Rate, Limits: c.Limits, VendorKey: c.VendorKey}, NoDrain: c.NoDrain}
}

// LinkHealth is the outcome of the latest round over all links. Nothing in it may be modified.
type LinkHealth struct {
	// Time is when the round ended. It is zero, like the rest, before the first round of a master.
	Time time.Time
	// Fabric is the one to which the ports of the verdicts belong.
	Fabric *topology.Fabric
	// Verdicts has one for each link, worst first.
	Verdicts []health.Verdict
}

// Drift tells how far the routes were from those that routing from scratch would give. See [Config.SettleAfter].
type Drift struct {
	routing.Drift
	// Time is when that was measured. It is zero, like the rest, until a master that has taken over has done so.
	Time time.Time
	// Settling is set while the manager moves the routes back.
	Settling bool
}
