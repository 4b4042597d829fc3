package adaptive

import (
	"errors"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/device"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

const (
	blockSize = mad.AdaptiveRoutesPerBlock
	// partsPerBlock is how many blocks of the adaptive table cover one of the linear table.
	partsPerBlock = mad.LIDsPerBlock / blockSize
	allSLs        = ^mad.SLMask(0)
)

// record is what is known of one switch.
type record struct {
	capabilities capabilities
	info         mad.AdaptiveRoutingInfo
	// examined says that info is current. assumedOff saves the reading.
	examined, assumedOff bool
	tables               tables
	// unreadable is set if the switch refuses a Get of its adaptive tables.
	unreadable bool
	// tainted says that the adaptive tables have been written, which may have changed the linear one.
	// owned says that this manager has set adaptive routing up, or has kept it.
	tainted, owned bool
	troubled       bool

	// pending is a Set that is on record already, and is sent until it is acknowledged.
	pending *dispatch.Job
	// partOf and partAt are the linear block that is being read, and its next part.
	partOf, partAt int
	// writeAt is the first block of routes that may differ from the plan's, and writePhase the phase for which that holds.
	writeAt    int
	writePhase phase
	auditing   bool
	auditAt    int
	trial      trial
	retreat    retreat
}

func (r *record) isCapable() bool {
	return r.capabilities.Has(mad.MellanoxCapAdaptiveRevision1) && r.info.GroupCap > 0 && r.info.PerTransportCapable
}

// shaped returns a switch's settings as this manager wants them, apart from Enabled. Only the reliable transports can
// put packets back in order. Notifications between switches are off, since nothing maintains their tables.
func shaped(info mad.AdaptiveRoutingInfo, sls mad.SLMask) mad.AdaptiveRoutingInfo {
	info.Subgroups, info.GroupTop, info.StaticTransports = 0, max(info.GroupCap, 1)-1, mad.TransportUD|mad.TransportUC
	info.Recovery, info.SendNotifications, info.HashFeatures = info.RecoveryCapable, false, 0
	info.PerSLEnabled = info.PerSLCapable
	if info.PerSLEnabled {
		info.SLs = sls
	}
	return info
}

// tables holds the blocks that are known. Each is nil otherwise.
type tables struct {
	routes []*mad.AdaptiveForwardingTable
	groups []*mad.AdaptiveGroupTable
}

func blockAt[T any](blocks []*T, number int) *T {
	if number < len(blocks) {
		return blocks[number]
	}
	return nil
}

// store puts a copy of a block on record, and reports whether that changes it.
func store[T comparable](blocks *[]*T, number int, block T) bool {
	if held := blockAt(*blocks, number); held != nil && *held == block {
		return false
	}
	*blocks = append(*blocks, make([]*T, max(number+1-len(*blocks), 0))...)
	(*blocks)[number] = &block
	return true
}

var noRoute = mad.AdaptiveRoute{Mode: mad.AdaptiveStatic, Port: mad.NoPort}

func (t *tables) route(lid int) mad.AdaptiveRoute {
	if block := blockAt(t.routes, lid/blockSize); block != nil {
		return block.Routes[lid%blockSize]
	}
	return noRoute
}

func (t *tables) group(id uint16) mad.PortSet {
	if block := blockAt(t.groups, int(id)/mad.PortSetsPerBlock); block != nil {
		return block.Sets[id%mad.PortSetsPerBlock]
	}
	return mad.PortSet{}
}

// unreadGroups returns the first block of groups that a route uses and that is not known.
func (t *tables) unreadGroups() (block int, found bool) {
	for _, routes := range t.routes {
		for i := 0; routes != nil && i < blockSize; i++ {
			block = int(routes.Routes[i].Group) / mad.PortSetsPerBlock
			if routes.Routes[i].Mode != mad.AdaptiveStatic && blockAt(t.groups, block) == nil {
				return block, true
			}
		}
	}
	return 0, false
}

// capabilities is what a device says that it can do. One that refuses the question, or ignores it, can do nothing.
type capabilities struct {
	mad.MellanoxCapabilities
	known bool
	// ignored counts the questions that timed out, and checking is set until the device has then answered another.
	ignored  int
	checking bool
}

// mostIgnored is how many questions a device that answers others must ignore, before it is asked no more.
const mostIgnored = 2

// unanswered reports whether the device ignores the question.
func (c *capabilities) unanswered() bool { return c.known && c.ignored >= mostIgnored }

// askAgainIfUnanswered is for an audit.
func (c *capabilities) askAgainIfUnanswered() {
	if c.unanswered() {
		*c = capabilities{}
	}
}

// ask returns the next Get, unless the capabilities are known.
func (c *capabilities) ask(node *topology.Node) (dispatch.Job, bool) {
	if c.known || !node.Info.HasMellanoxCapabilities() {
		return dispatch.Job{}, false
	}
	if c.checking {
		return dispatch.Job{Attribute: new(mad.NodeInfo), Done: func(err error) error {
			if err != nil {
				c.ignored = 0
			}
			c.checking, c.known = false, c.ignored >= mostIgnored
			return err
		}}, true
	}
	got := new(mad.MellanoxCapabilities)
	return dispatch.Job{Attribute: got, Modifier: mad.MellanoxCapabilitiesModifier, Optional: true, Done: func(err error) error {
		switch {
		case err == nil || device.Refused(err):
			*c = capabilities{MellanoxCapabilities: *got, known: true}
		case errors.Is(err, umad.ErrTimeout):
			c.ignored, c.checking = c.ignored+1, true
		default:
			return err
		}
		return nil
	}}, true
}

// retreat is the way back to the linear table.
type retreat struct {
	begun bool
	next  int // the linear block to write
	// cleared is set from the Set that switches adaptive routing off until the Get that confirms it.
	cleared bool
}
