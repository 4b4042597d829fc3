package observe

import (
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// need is a set of steps that are due at a port. They are taken in this order.
type need uint8

const (
	needIdentity    need = 1 << iota // check that the path still leads to this port
	needSwitchInfo                   // which may call for the next three
	needPortInfo                     // which may call for a look along the cable
	needAcknowledge                  // clear PortStateChange, before the ports are read so that no later change is missed
	needScan                         // read all ports of the switch
	needSpread                       // take the walk on to the neighbours without reading the ports
	needFDR10                        // tell FDR10 from QDR
	needDescription                  // last, since nothing depends on it
)

type portState struct {
	needs [dispatch.Classes]need
	// read is set once the PortInfo has been read, until all knowledge is doubted.
	read bool
	// mayHaveRestarted is set while a read is due because the switch has told of a change.
	mayHaveRestarted bool
	// verify is set while a read is due after which the far end is to be asked who it is.
	verify       bool
	cableInDoubt bool
	announced    bool   // the listener has been told of the cable, whose ends are both admitted
	verified     uint32 // the latest walk that has checked the cable
}

// awaits reports whether one of the steps is due in a class or a more urgent one.
func (s *portState) awaits(steps need, class dispatch.Class) bool {
	for _, due := range s.needs[:class+1] {
		if due&steps != 0 {
			return true
		}
	}
	return false
}

// reading is a step whose SMP is under way.
type reading struct {
	port  *topology.Port
	step  need
	class dispatch.Class
	// owed is what was due at the port before the step was taken.
	owed     [dispatch.Classes]need
	modifier uint32

	// The step says which of these takes the answer.
	identity    mad.NodeInfo
	switchInfo  mad.SwitchInfo
	portInfo    mad.PortInfo
	vendorInfo  mad.MellanoxPortInfo
	description mad.NodeDescription
}

func (r *reading) job(done func(error) error) dispatch.Job {
	job := dispatch.Job{Done: done}
	switch r.step {
	case needIdentity:
		job.Attribute = &r.identity
	case needSwitchInfo:
		job.Attribute = &r.switchInfo
	case needPortInfo:
		r.modifier = ports.Modifier(r.port)
		job.Attribute, job.Modifier = &r.portInfo, r.modifier
	case needAcknowledge:
		// Writing back what was just read clears PortStateChange.
		r.switchInfo = r.port.Node.Switch
		if !r.switchInfo.LinearFDBTop.IsUnicast() {
			r.switchInfo.LinearFDBTop = 0
		}
		job.Set, job.Attribute = true, &r.switchInfo
	case needFDR10:
		job.Attribute, job.Modifier = &r.vendorInfo, uint32(r.port.Number)
	default:
		job.Attribute = &r.description
	}
	return job
}
