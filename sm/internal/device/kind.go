// Package device is the seam between the manager's loop and the kinds of state that devices hold.
//
// Each package below it is one [Kind]. A kind keeps the record of what the devices hold of its state, compares
// that with what is wanted, and makes the SMPs that close the gap. It learns of other kinds only through [Peers].
package device

import (
	"errors"
	"log/slog"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/bringup"
	"github.com/ibkit/ibkit/sm/internal/desired"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/observe"
	"github.com/ibkit/ibkit/sm/internal/perport"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
)

// Kind owns one sort of device state. Only the loop calls it. Embed [Base] for the methods that it does not need.
type Kind interface {
	// Next returns the Get or the Set that is due and safe at a port that the kind has woken.
	dispatch.Source
	// Want gives the desired state, and the one before it. The kind wakes the ports that differ.
	Want(state, before *desired.State)
	// Changed tells that something about a port has changed: its attributes, its cable, its presence, or its troubles.
	Changed(*topology.Port)
	// Forget tells that a port may no longer hold what the kind has on record.
	Forget(*topology.Port, observe.Cause)
	// Audit has what an end port in use answers for read back, with Gets only. Standbys use it too.
	Audit(end *topology.Port, class dispatch.Class)
	// Advance is called in every turn of the loop, for decisions that depend on many ports.
	Advance()
	// Idle reports whether the kind has nothing under way, audits apart, that could still succeed.
	Idle() bool

	// Ready reports whether a port may go to Armed or to Active. When that changes, the kind tells [Peers].
	Ready(port *topology.Port, state mad.PortState) bool
	// ShapePort and ShapeSwitch add the kind's fields to PortInfo and SwitchInfo. A Set has
	// no field mask, so each of these attributes is written by one kind alone.
	ShapePort(*topology.Port, *PortWish)
	ShapeSwitch(end *topology.Port, info *mad.SwitchInfo)

	// Report adds the problems that the dispatcher does not know as failed jobs.
	Report(*status.Report)
	// Describe adds the kind's tables to what subnet administration answers from.
	Describe(*saserver.Subnet)
}

// PortWish is what a port's PortInfo should hold.
type PortWish struct {
	bringup.Settings
	// Down, if not nil, is the reason to take the link down.
	Down error
}

// Peers is how a kind reaches the others.
type Peers interface {
	// Ready, ShapePort and ShapeSwitch ask all kinds.
	Ready(port *topology.Port, state mad.PortState) bool
	ShapePort(*topology.Port, *PortWish)
	ShapeSwitch(end *topology.Port, info *mad.SwitchInfo)
	// Changed tells all kinds.
	Changed(*topology.Port)
	Writer
}

// Writer is a kind that writes an attribute to which others contribute.
type Writer interface {
	// Reconsider tells that a kind would now answer Ready, ShapePort or ShapeSwitch differently for a port.
	Reconsider(*topology.Port, dispatch.Class)
	// ReconsiderWaiting tells that any port which was not ready may be so now.
	ReconsiderWaiting()
	// Owes reports whether a Set of the attribute is due at a port, and has not failed.
	Owes(*topology.Port, mad.AttributeID) bool
}

// ReconsiderSwitch tells that a kind may now answer ShapeSwitch differently. Unlike
// Reconsider it costs little where that changes nothing, so it can be called for all switches.
func ReconsiderSwitch(writer Writer, end *topology.Port, class dispatch.Class) {
	if writer.Owes(end, mad.AttrSwitchInfo) {
		writer.Reconsider(end, class)
	}
}

// Env is what a kind is made with.
type Env struct {
	Registry   *perport.Registry
	Observer   *observe.Observer
	Dispatcher *dispatch.Dispatcher
	Loop       *loop.Loop
	Peers      Peers
	Log        *slog.Logger
	// Overwritten is told of a table that was found to differ from what the manager had last written or read.
	Overwritten func(port *topology.Port, table string)
}

// Refused reports whether a device has answered that it will not do something. Busy is no refusal.
func Refused(err error) bool {
	_, answered := errors.AsType[mad.Status](err)
	return answered && !errors.Is(err, mad.StatusBusy)
}

// MayConfigure reports whether an end port's tables may be touched. A port that is not in use gets its address first:
// for as long as it is seen to have that, it has not rebooted and lost the rest.
func MayConfigure(end *topology.Port, state *desired.State) bool {
	return state.Addresses.Holds(end) || state.Addresses != nil && ports.InUse(end)
}

// Base has a method that does nothing for each that a [Kind] may do without.
type Base struct{}

// Changed implements [Kind].
func (Base) Changed(*topology.Port) {}

// Audit implements [Kind].
func (Base) Audit(*topology.Port, dispatch.Class) {}

// Advance implements [Kind].
func (Base) Advance() {}

// Ready implements [Kind].
func (Base) Ready(*topology.Port, mad.PortState) bool { return true }

// ShapePort implements [Kind].
func (Base) ShapePort(*topology.Port, *PortWish) {}

// ShapeSwitch implements [Kind].
func (Base) ShapeSwitch(*topology.Port, *mad.SwitchInfo) {}

// Report implements [Kind].
func (Base) Report(*status.Report) {}

// Describe implements [Kind].
func (Base) Describe(*saserver.Subnet) {}
