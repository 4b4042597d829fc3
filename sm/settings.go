package sm

import (
	"cmp"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/device/lanes"
	"github.com/ibkit/ibkit/sm/internal/device/pkey"
	"github.com/ibkit/ibkit/sm/internal/device/switchinfo"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/ledger"
	"github.com/ibkit/ibkit/sm/internal/master"
	"github.com/ibkit/ibkit/sm/internal/policy"
	"github.com/ibkit/ibkit/sm/lft"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

const (
	defaultLightSweep = 10 * time.Second
	defaultFullSweep  = 15 * time.Minute
	// defaultFailoverAfter is that of package election.
	defaultFailoverAfter = 300 * time.Millisecond
)

// settings is a valid Config, with what follows from it for each of the manager's parts. It never changes once it is in use.
type settings struct {
	Config
	file *policy.File
	loop master.Settings
}

func newSettings(config Config, port umad.PortInfo) (*settings, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	sweep, addresses := &config.Sweep, &config.Addresses
	return &settings{Config: config, file: policy.NewFile(config.Partitions), loop: master.Settings{
		Limits: dispatch.Limits{
			Window: positive(sweep.Window, cmp.Or(port.Window, smp.DefaultWindow)), DeviceWindow: positive(sweep.DeviceWindow, cmp.Or(port.Window, smp.DefaultDeviceWindow)),
			Timeout: positive(sweep.Timeout, umad.DefaultTimeout), LongTimeout: positive(sweep.LongTimeout, smp.DefaultLongTimeout),
			Attempts: positive(sweep.Attempts, umad.DefaultAttempts),
		},
		Poll: cmp.Or(sweep.Interval, defaultLightSweep), Audit: cmp.Or(sweep.FullInterval, defaultFullSweep), IgnoreTraps: sweep.IgnoreTraps,
		Damping: master.Damping{Flaps: config.Links.Flaps, Period: config.Links.FlapPeriod},
		Health:  config.Health.settings(), SettleAfter: config.SettleAfter, Names: config.Names,
		Addressing: desired.Addressing{
			Prefix: addresses.Prefix, LMC: addresses.LMC, LMCGiven: addresses.LMC != 0 || addresses.ForceLMC, SwitchLMC: addresses.SwitchLMC,
		},
		LIDs: addresses.LIDs, Engines: safeChain(config.Routing),
		Partitions: partition.Options{AllowBoth: config.Isolation.AllowBoth, IgnoreSLs: config.QoS == nil},
		SA: saserver.Config{
			ServiceKeys:             config.SA.ServiceKeys,
			ShareSolicitedNodeMLIDs: config.SA.ShareSolicitedNodeMLIDs, Limits: saserver.Limits(config.SA.Limits),
		},
		QoSPolicy: config.QoSPolicy, PacketLifetime: orDefault(config.Links.SubnetTimeout, bringup.DefaultRules().Subnet.SubnetTimeout),
	}}, nil
}

func positive[T int | time.Duration](value, fallback T) T { return cmp.Or(max(value, 0), fallback) }

func (s *settings) stored() ledger.Config {
	return ledger.Config{
		File: s.file, DropStored: s.Isolation.DropStored, Keys: s.Keys.resolved(),
		FailoverAfter: positive(s.Election.FailoverAfter, defaultFailoverAfter),
	}
}

func (s *settings) election(self mad.GUID) election.Config {
	e := &s.Election
	return election.Config{
		GUID: self, MasterPriority: e.MasterPriority, Key: s.Keys.SM, Inactive: e.Inactive,
		PollInterval: e.PollInterval, PollRetries: e.PollRetries, FailoverAfter: e.FailoverAfter,
	}
}

func (c *KeyConfig) resolved() keyring.Config {
	return keyring.Config{
		SM: orDefault(c.SM, election.DefaultKey), SA: orDefault(c.SA, election.DefaultKey), M: c.M, Protection: c.Protection, Lease: c.Lease,
		OldM: c.OldM, Allowed: c.AllowedManagers, Off: c.Unprotected,
	}
}

func (s *settings) enforcement() pkey.Config {
	both := s.Isolation.Enforcement == EnforceBoth
	return pkey.Config{
		EnforceIn: both || s.Isolation.Enforcement == EnforceInbound, EnforceOut: both || s.Isolation.Enforcement == EnforceOutbound,
		Require: s.Isolation.RequireEnforcement, VirtualPorts: s.Vendor.VirtualPorts,
	}
}

func (s *settings) switches() switchinfo.Config {
	return switchinfo.Config{Lifetime: orDefault(s.Links.SwitchLifetime, lft.DefaultLifetime), NoMulticastTop: s.Links.NoMulticastTop}
}

func (s *settings) lanes() lanes.Config {
	return lanes.Config{Settings: s.QoS, MaxVLs: s.Links.MaxVLs, Plain: s.Links.PlainSLToVL}
}

// rules lacks the master's LID, the prefix and the M_Keys.
func (s *settings) rules() bringup.Rules {
	links, enforcement, usual := &s.Links, s.enforcement(), bringup.DefaultRules()
	return bringup.Rules{
		Subnet: bringup.Settings{
			SubnetTimeout: orDefault(links.SubnetTimeout, usual.Subnet.SubnetTimeout), VLs: links.MaxVLs,
			HeadOfQueue: orDefault(links.HeadOfQueue, usual.Subnet.HeadOfQueue), VLStalls: orDefault(links.VLStalls, usual.Subnet.VLStalls),
			PhyErrors:     orDefault(links.PhyErrors, usual.Subnet.PhyErrors),
			OverrunErrors: orDefault(links.OverrunErrors, usual.Subnet.OverrunErrors),
			EnforceIn:     enforcement.EnforceIn,
			EnforceOut:    enforcement.EnforceOut,
		},
		HostHeadOfQueue: orDefault(links.HostHeadOfQueue, usual.HostHeadOfQueue),
		HostVLStalls:    orDefault(links.HostVLStalls, usual.HostVLStalls),
	}
}
