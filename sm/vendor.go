package sm

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/device/adaptive"
)

// VendorConfig turns on NVIDIA's extensions. They are experimental: their Sets rest on modifiers that
// are only inferred, and they have met no real device. Give all managers of a subnet the same.
//
// With the zero value the manager makes no such Set. Where it finds adaptive routing on, it switches that
// off, and virtual ports that are in use keep their LIDs and routes. docs/nvidia.md describes both.
type VendorConfig struct {
	// AdaptiveRouting lets switches choose among the ports of [routing.PortGroups], for RC and DC packets to the adapters
	// that can take them out of order. If a switch fails its probes, all routes become static and a warning says why.
	AdaptiveRouting bool
	// AdaptiveSLs limits that to some service levels; 0 means all.
	AdaptiveSLs mad.SLMask
	// VirtualPorts brings the virtual ports of SR-IOV up, with the partitions that name their GUIDs. An adapter is
	// written to only after Gets have confirmed its modifiers.
	VirtualPorts bool
}

func (c *VendorConfig) adaptive() adaptive.Config {
	return adaptive.Config{Enabled: c.AdaptiveRouting, SLs: cmp.Or(c.AdaptiveSLs, ^mad.SLMask(0))}
}
