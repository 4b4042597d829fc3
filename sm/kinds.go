package sm

import (
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/device/adaptive"
	"github.com/ibkit/ibkit/sm/internal/device/alias"
	"github.com/ibkit/ibkit/sm/internal/device/lanes"
	"github.com/ibkit/ibkit/sm/internal/device/lft"
	"github.com/ibkit/ibkit/sm/internal/device/mft"
	"github.com/ibkit/ibkit/sm/internal/device/pkey"
	"github.com/ibkit/ibkit/sm/internal/device/port"
	"github.com/ibkit/ibkit/sm/internal/device/switchinfo"
	"github.com/ibkit/ibkit/sm/internal/device/virtual"
	"github.com/ibkit/ibkit/sm/internal/master"
)

// kindsOf registers the kinds of device state, and gives each its part of the configuration.
func kindsOf(config func() *settings) func(device.Env) master.Kinds {
	return func(env device.Env) master.Kinds {
		routes := lft.New(env)
		links := port.New(env, func() bringup.Rules { return config().rules() })
		keys := pkey.New(env, func() pkey.Config { return config().enforcement() })
		virtualPorts := virtual.New(env, keys.VirtualReady, func() bool { return config().Vendor.VirtualPorts })
		links.Reregistered = virtualPorts.Reregister
		return master.Kinds{
			Ports:     links,
			Routes:    routes,
			Multicast: mft.New(env),
			Keys:      keys,
			Others: []device.Kind{
				switchinfo.New(env, func() switchinfo.Config { return config().switches() }),
				lanes.New(env, func() lanes.Config { return config().lanes() }),
				alias.New(env),
				adaptive.New(env, routes, func() adaptive.Config { return config().Vendor.adaptive() }),
				virtualPorts,
			},
		}
	}
}
