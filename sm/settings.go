package sm

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// OpenSM's defaults.
const (
	defaultLifetime        mad.Lifetime = 18
	defaultHostHeadOfQueue mad.Lifetime = 16
	defaultVLStalls        uint8        = 7
	defaultErrorThreshold  uint8        = 8
)

// settings is a valid Config, with what follows from it. It never changes once it is in use.
type settings struct {
	Config
	policy *policyState
	engine routing.Chain
}

func newSettings(config Config) (*settings, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	policy, err := newPolicyState(config.Partitions)
	return &settings{Config: config, policy: policy, engine: safeChain(config.Routing)}, err
}

func (s *settings) prefix() mad.SubnetPrefix {
	return cmp.Or(s.Addresses.Prefix, mad.DefaultSubnetPrefix)
}

func (s *settings) lmc(end *topology.Port) mad.LMC {
	if end.Node.IsSwitch() && (!s.Addresses.SwitchLMC || !end.Node.Switch.EnhancedPort0) {
		return 0
	}
	return s.Addresses.LMC
}

func (s *settings) planOptions() partition.Options {
	return partition.Options{AllowBoth: s.Isolation.AllowBoth, IgnoreSLs: s.QoS == nil}
}

// rules lacks only the master's LID.
func (s *settings) rules() ports.Rules {
	links, enforcement := &s.Links, s.Isolation.Enforcement
	return ports.Rules{
		Subnet: ports.Settings{
			MKey: s.Keys.M, MKeyLease: uint16(s.Keys.Lease.Seconds()), Protection: s.Keys.Protection,
			Prefix: s.prefix(), SubnetTimeout: orDefault(links.SubnetTimeout, defaultLifetime), VLs: links.MaxVLs,
			HeadOfQueue: orDefault(links.HeadOfQueue, defaultLifetime), VLStalls: orDefault(links.VLStalls, defaultVLStalls),
			PhyErrors:     orDefault(links.PhyErrors, defaultErrorThreshold),
			OverrunErrors: orDefault(links.OverrunErrors, defaultErrorThreshold),
			EnforceIn:     enforcement == EnforceBoth || enforcement == EnforceInbound,
			EnforceOut:    enforcement == EnforceBoth || enforcement == EnforceOutbound,
		},
		HostHeadOfQueue: orDefault(links.HostHeadOfQueue, defaultHostHeadOfQueue),
		HostVLStalls:    orDefault(links.HostVLStalls, defaultVLStalls),
	}
}
