package port

import (
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/topology"
)

// physicalWish returns what an operator wants of a port, which may be nil.
func (k *Kind) physicalWish(port *topology.Port) desired.Physical {
	if k.state.Physical == nil || port == nil {
		return desired.AsItIs
	}
	return k.state.Physical.Ports[status.PlaceOf(port)]
}

// isKeptDown reports whether either end of a port's cable is to be disabled, so that the link must not come up.
func (k *Kind) isKeptDown(port *topology.Port) bool {
	return k.physicalWish(port).Disables() || k.physicalWish(port.Peer).Disables()
}

// isDueForDisabling waits for the traffic to move off a link that is Active.
func (k *Kind) isDueForDisabling(port *topology.Port) bool {
	wish := k.physicalWish(port)
	return wish == desired.Disabled || wish == desired.Emptying && !ports.IsActive(port)
}

// physicalDue returns the physical state that a switch's port is to be given now, or 0.
//
// A port could never be enabled again if its own cable were the only way to it. The near end is then disabled in its place.
func (k *Kind) physicalDue(port *topology.Port) mad.PhysState {
	if k.state.Physical == nil || k.state.Addresses == nil || ports.IsEnd(port) {
		return 0
	}
	isDisabled, observer := port.Info.PhysState == mad.PhysDisabled, k.env.Observer
	switch {
	case isDisabled && k.physicalWish(port) == desired.Enabled:
		return mad.PhysPolling
	case isDisabled:
	case k.isDueForDisabling(port) && !observer.IsOnlyWayIn(port):
		return mad.PhysDisabled
	case k.isDueForDisabling(port.Peer) && observer.IsOnlyWayIn(port.Peer):
		return mad.PhysDisabled
	}
	return 0
}

// physicalJob changes a port's physical state, and nothing else. If the Set arrives by the cable that it
// disables, its answer is lost. The dispatcher then has the way checked, and the port is read by another.
func (k *Kind) physicalJob(port *topology.Port, state mad.PhysState) dispatch.Job {
	info := port.Info.Unchanged()
	info.PhysState = state
	return dispatch.Job{Set: true, Attribute: &info, Modifier: ports.Modifier(port), Done: func(err error) error {
		// Only the states count in the answer of a port that is Down, and some devices answer before they act.
		k.env.Observer.Reread(port, dispatch.BringUp)
		if err == nil && (info.PhysState == mad.PhysDisabled) != (state == mad.PhysDisabled) {
			return fmt.Errorf("the port was told to be %v, and is %v", state, info.PhysState)
		}
		return err
	}}
}
