package sm

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

// Config sets a [Manager] up. The zero value runs a fabric with one open
// partition, on OpenSM's defaults. The Manager keeps what Config points to, so
// do not change that afterwards: pass new values to [Manager.Reload].
type Config struct {
	// Priority ranks this manager. The highest becomes master, and displaces a running one.
	Priority mad.Priority
	// Partitions is the lower layer of the partition policy, usually read from a file. The changes made with
	// [Manager.UpdatePartitions] lie on top of it. With nil the stored one is used, and failing that every
	// port is a full member of the default partition.
	//
	// It takes effect when it differs from the one that this manager had before, and no other
	// manager's has replaced that since. Otherwise it changes nothing, and a difference is a warning.
	Partitions *partition.Policy
	// Routing computes the unicast routes. With nil it is ftree. If its tables fail verification, updn is used.
	Routing routing.Engine
	// SettleAfter is how long the cables between switches must be left alone before routes that repairs have made
	// uneven move back, a few at a time, to those of a fresh routing. Another manager's routes stay if they are
	// as good. 0 means 5 minutes. With a negative one the drift is measured after that long, and nothing moves.
	SettleAfter time.Duration
	// QoS, if set, has SL-to-VL maps and VL arbitration programmed.
	QoS *qos.Settings
	// QoSPolicy, if set, gives each path its service level and limits.
	QoSPolicy *qos.Policy
	// Names names nodes in the place of their descriptions, in the [Inventory] and in events. Unmanaged switches need
	// it. So do hosts whose owners are not trusted to describe their adapters truthfully, as in "gpu01 mlx5_0".
	Names topology.NameMap
	// Store keeps what a restart or a successor needs. With nil it is kept in memory only.
	Store Store
	// Logger gets the manager's log. With nil nothing is logged.
	Logger *slog.Logger

	Addresses AddressConfig
	Isolation IsolationConfig
	Keys      KeyConfig
	Links     LinkConfig
	Health    HealthConfig
	Election  ElectionConfig
	Sweep     SweepConfig
	SA        SAConfig
	Vendor    VendorConfig
}

// AddressConfig tells how ports are addressed. A port keeps the LID that it has, or had.
type AddressConfig struct {
	// Prefix is the subnet prefix. 0 keeps that of a running fabric, and gives a new one [mad.DefaultSubnetPrefix].
	Prefix mad.SubnetPrefix
	// LMC gives each adapter port 2^LMC LIDs, which are routed over different paths.
	LMC mad.LMC
	// ForceLMC applies an LMC of 0 too. Without it, 0 keeps the LMC of a running fabric.
	ForceLMC bool
	// SwitchLMC applies LMC to switches with an enhanced port 0 too.
	SwitchLMC bool
	// LIDs holds the LIDs that ports had under an earlier manager, by port GUID.
	// It is used for ports that the Store does not know.
	LIDs map[mad.GUID]mad.LID
}

// Enforcement tells in which directions a switch checks the P_Keys of the host on a port.
type Enforcement uint8

// The kinds of enforcement. With less than both, a host that rewrites its own table is not contained.
const (
	EnforceBoth Enforcement = iota
	EnforceInbound
	EnforceOutbound
	EnforceOff
)

// IsolationConfig tells how the partition policy is applied.
type IsolationConfig struct {
	Enforcement Enforcement
	// RequireEnforcement leaves a host's link inactive if its switch cannot enforce
	// partitions. Otherwise such a switch is a warning.
	RequireEnforcement bool
	// AllowBoth lets a port hold the limited and the full key of one partition.
	AllowBoth bool
	// DropStored replaces the stored policy with Config.Partitions, or with the
	// open default if that is nil, when this manager first becomes master.
	DropStored bool
}

// KeyConfig holds the management keys. The keys that it sets are used as they are.
//
// When the partition policy separates hosts, the manager makes a random secret, stores it, and derives the
// others from it: the SM_Key, the SA_Key, and an M_Key for each port. It then ignores every manager but those that have
// the secret or the keys set here, those in AllowedManagers, and those that were there when the secret was made.
type KeyConfig struct {
	// SM must be the same on all managers of a subnet, and SA marks a trusted request to subnet
	// administration. With nil each is 1, as in OpenSM. Anybody can send that, so it counts as not set.
	SM, SA *mad.Key
	// M, unless it is 0, is the one M_Key of all ports. It is stored before it is used.
	M mad.Key
	// Protection is what a request without M may do: at 0 read everything, at 1
	// read all but the key, at 2 and 3 nothing. Derived M_Keys always have level 1.
	Protection uint8
	// Lease ends a port's protection when no manager has answered a violation for this
	// long. It counts in seconds. With 0, M holds for ever and a derived M_Key for a minute.
	Lease time.Duration
	// OldM lists M_Keys that ports may still have from an earlier manager.
	OldM []mad.Key
	// AllowedManagers lists ports that may run a manager of a protected fabric. The master gives the secret to one of this make.
	AllowedManagers []mad.GUID
	// Unprotected has no secret used, and removes the derived keys from the ports. Any host can then undo the partitions, unless M is set.
	Unprotected bool
}

// LinkConfig holds the settings of ports and switches. Each nil field means OpenSM's default.
type LinkConfig struct {
	// MaxVLs limits the data lanes of links as they come up; 0 means no limit.
	MaxVLs mad.VLCount
	// SubnetTimeout is the longest that a packet takes through the subnet: 18.
	SubnetTimeout *mad.Lifetime
	// SwitchLifetime is the longest that a packet stays in a switch: 18.
	SwitchLifetime *mad.Lifetime
	// HeadOfQueue is the longest that a packet waits to leave for another switch: 18.
	// HostHeadOfQueue is the same towards a host: 16.
	HeadOfQueue, HostHeadOfQueue *mad.Lifetime
	// VLStalls is how many such waits in a row stall a lane, and HostVLStalls the same towards a host: 7.
	VLStalls, HostVLStalls *uint8
	// PhyErrors and OverrunErrors are the thresholds at which a port raises a trap: 8.
	PhyErrors, OverrunErrors *uint8
	// Flaps is how often a cable between switches may go down within FlapPeriod before
	// it is drained, until it has been stable for that long. A host's cable is then a warning.
	// 0 means 3, and a negative number turns damping off.
	Flaps int
	// FlapPeriod is 5 minutes if 0.
	FlapPeriod time.Duration
	// PlainSLToVL writes a switch's SL-to-VL maps one pair of ports at a time, and NoMulticastTop leaves
	// its MulticastFDBTop alone. A switch that refuses either feature is treated so without being named.
	PlainSLToVL, NoMulticastTop bool
}

// ElectionConfig tunes the choice of a master.
type ElectionConfig struct {
	// MasterPriority, if above Config.Priority, is the priority while master. Set it to
	// 15 on all managers, and one that returns does not take the subnet back.
	MasterPriority mad.Priority
	// Inactive starts the manager as not-active: it takes no part until a master tells it to.
	Inactive bool
	// PollInterval and PollRetries set how a master of another make is watched.
	// With 0 and nil they are OpenSM's 10 seconds and 4. One of ours is always watched closely.
	PollInterval time.Duration
	PollRetries  *int
	// FailoverAfter is how long one of ours may be silent: 300 ms if 0. A master that is itself
	// paused for two thirds of it looks for a successor before it writes. Give all managers the same.
	FailoverAfter time.Duration
}

// SweepConfig tells how often and how hard the fabric is read.
type SweepConfig struct {
	// Interval is the time between light sweeps, which ask each switch whether a link
	// changed. 0 means 10 seconds, and a negative one never.
	Interval time.Duration
	// FullInterval is the time between full sweeps, which read back all that was
	// written. 0 means 15 minutes, and a negative one never. One also follows when
	// another master may have been within reach, such as behind a switch that has gone.
	FullInterval time.Duration
	// IgnoreTraps leaves changes for the next sweep to find.
	IgnoreTraps bool
	// Window, Timeout and Attempts are those of [smp.Options].
	Window   int
	Timeout  time.Duration
	Attempts int
	// DeviceWindow is the most SMPs that one device is sent at once. 0 means 2, or no
	// limit of its own on a transport that never drops an SMP, such as ibsim.
	DeviceWindow int
	// LongTimeout takes the place of Timeout for the Sets with which switches are known to be slow:
	// PortInfo of port 0, and optimized SL-to-VL maps. 0 means one second.
	LongTimeout time.Duration
}

// SAConfig sets subnet administration up. It is read when the manager becomes master.
type SAConfig struct {
	// ServiceKeys holds the key that a service of each name must be registered with.
	ServiceKeys map[string]mad.ServiceKey
	// ShareSolicitedNodeMLIDs puts a partition's IPv6 solicited-node groups on one MLID.
	ShareSolicitedNodeMLIDs bool
	Limits                  SALimits
}

// SALimits bounds what one requester can take. Zero means the default.
type SALimits struct {
	// AnswerBytes bounds one answer: 128 MiB.
	AnswerBytes int
	// Tables bounds the requests for long answers that wait at once: 64.
	Tables int
	// Groups bounds the multicast groups created: 1,024, or a quarter of the switches' MLIDs if that is less.
	Groups int
	// Memberships bounds the joins, those for other ports too: 16,384.
	Memberships int
	// Services bounds the service records: 1,024.
	Services int
	// Subscriptions bounds the subscriptions to events: 256.
	Subscriptions int
}

// Validate reports every value that is out of range.
func (c *Config) Validate() error {
	var errs []error
	limit := func(name string, value, most int64) {
		if value < 0 || value > most {
			errs = append(errs, fmt.Errorf("%s is %d, and must be from 0 to %d", name, value, most))
		}
	}
	limit("the priority", int64(c.Priority), int64(mad.MaxPriority))
	limit("the master priority", int64(c.Election.MasterPriority), int64(mad.MaxPriority))
	limit("the number of polling retries", int64(orDefault(c.Election.PollRetries, 0)), 1<<16)
	limit("the polling interval in seconds", int64(c.Election.PollInterval.Seconds()), 1<<16)
	limit("the LMC", int64(c.Addresses.LMC), int64(mad.MaxLMC))
	limit("the kind of enforcement", int64(c.Isolation.Enforcement), int64(EnforceOff))
	limit("the M_Key protection level", int64(c.Keys.Protection), 3)
	limit("the M_Key lease in seconds", int64(c.Keys.Lease.Seconds()), 1<<16-1)
	limit("the code of the most VLs", int64(c.Links.MaxVLs), int64(mad.VLs15))
	limit("the subnet timeout", int64(orDefault(c.Links.SubnetTimeout, 0)), 31)
	limit("the switch lifetime", int64(orDefault(c.Links.SwitchLifetime, 0)), 31)
	limit("the head-of-queue lifetime", int64(orDefault(c.Links.HeadOfQueue, 0)), 31)
	limit("the head-of-queue lifetime towards hosts", int64(orDefault(c.Links.HostHeadOfQueue, 0)), 31)
	limit("the VL stall count", int64(orDefault(c.Links.VLStalls, 0)), 7)
	limit("the VL stall count towards hosts", int64(orDefault(c.Links.HostVLStalls, 0)), 7)
	limit("the physical error threshold", int64(orDefault(c.Links.PhyErrors, 0)), 15)
	limit("the overrun error threshold", int64(orDefault(c.Links.OverrunErrors, 0)), 15)
	limit("the rate of health queries", int64(c.Health.Rate), 1_000_000)
	if c.Isolation.RequireEnforcement && c.Isolation.Enforcement == EnforceOff {
		errs = append(errs, errors.New("partition enforcement is both required and turned off"))
	}
	if c.Partitions != nil {
		errs = append(errs, c.Partitions.CheckLimits(), c.Partitions.CheckExclusive(nil, nil))
	}
	if c.QoS != nil {
		errs = append(errs, c.QoS.Validate())
	}
	if c.QoSPolicy != nil {
		errs = append(errs, c.QoSPolicy.Validate())
	}
	return errors.Join(errs...)
}

func orDefault[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
