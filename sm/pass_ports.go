package sm

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// portJob is one Set of PortInfo. A state of 0 leaves the link as it is.
type portJob struct {
	port     *topology.Port
	settings ports.Settings
	state    mad.PortState
}

// wanted returns the settings for a port. It reads the far end too, so it is not for concurrent use.
func (p *pass) wanted(port *topology.Port, lid mad.LID) ports.Settings {
	held, state := ports.Of(&port.Info), p.port(port)
	s := p.rules.Wanted(port, lid, p.config.lmc(port))
	if p.keyWaits && held.Protection == 0 && held.MKey != s.MKey {
		s.MKey, s.MKeyLease, s.Protection = held.MKey, held.MKeyLease, held.Protection
	}
	// Enforcing a table that is not complete would cut traffic that is flowing.
	if port.Info.State >= mad.PortArmed && ports.FacesHost(port) && !state.keysDone {
		s.EnforceIn, s.EnforceOut = held.EnforceIn, held.EnforceOut
	}
	// So would enforcing one that has no room for all the host's keys. What is enforced already stays so.
	if port.Info.State == mad.PortActive && ports.FacesHost(port) && len(state.overflow) > 0 && !p.config.Isolation.RequireEnforcement {
		s.EnforceIn, s.EnforceOut = s.EnforceIn && held.EnforceIn, s.EnforceOut && held.EnforceOut
	}
	if p.config.QoS != nil && hasLink(port) {
		s.HighLimit = p.term.lanes.tables(p.config.QoS, port, s.VLs).HighLimit
	}
	return state.ignored.Excuse(s, held)
}

func (p *pass) isDue(job portJob) bool {
	return job.state != 0 || p.port(job.port).unsure || job.settings != ports.Of(&job.port.Info)
}

// reshapes reports whether the job changes the MTU or the number of lanes.
func (j *portJob) reshapes() bool {
	return j.settings.MTU != j.port.Info.NeighborMTU || j.settings.VLs != j.port.Info.OperationalVLs
}

// hasLink reports whether a port has a link state that the manager moves.
func hasLink(port *topology.Port) bool {
	return port.Peer != nil || port.Number == 0 && port.Node.Switch.EnhancedPort0 && port.Info.State > mad.PortDown
}

// setPort sends a job, and leaves in the fabric what the port then holds.
func (r *round) setPort(job portJob) error {
	port, state := job.port, r.port(job.port)
	// The state of a base port 0 means nothing, and may be 0.
	if port.Info.State == 0 && (port.Number != 0 || port.Info.CapabilityMask == 0) {
		return errors.New("the port could not be read") // so the job rests on nothing
	}
	if state.unsure {
		if err := r.readPort(port); err != nil {
			return err
		}
		if job.state > mad.PortDown && port.Info.State >= job.state {
			job.state = 0
		}
	}
	info := job.settings.Onto(port.Info.Unchanged())
	info.State = job.state
	if port.Peer != nil {
		info.LinkDownDefaultState = mad.PhysPolling
	}
	err := r.set(port, portModifier(port), &info)
	if r.dry != nil {
		info.State, info.PhysState = cmp.Or(job.state, port.Info.State), port.Info.PhysState
	}
	if err != nil {
		// A port refuses the state that it is in: after a lost answer, or when traffic has made it Active.
		state.unsure = true
		if _, refused := errors.AsType[mad.Status](err); !refused || job.state <= mad.PortDown || r.readPort(port) != nil || port.Info.State < job.state {
			return err
		}
		job.state = 0
		if job.settings == ports.Of(&port.Info) {
			return nil
		}
		return r.setPort(job)
	}
	// Only the states count in the answer of a port that is Down. It is read again when its link returns.
	if port.Peer != nil && info.State == mad.PortDown {
		port.Info = job.settings.Onto(port.Info)
		port.Info.State, port.Info.PhysState = info.State, info.PhysState
	} else {
		port.Info = info
	}
	if got := ports.Of(&port.Info); got != job.settings {
		state.ignored = state.ignored.With(job.settings, got)
	}
	if job.state > mad.PortDown && info.State < job.state {
		return fmt.Errorf("the port was told to be %v, and is %v", job.state, info.State)
	}
	return nil
}

func (r *round) readPort(port *topology.Port) error {
	var info mad.PortInfo
	err := r.get(port, portModifier(port), &info)
	if err == nil {
		port.Info, r.port(port).unsure = info, false
	}
	return err
}

// amend changes a port as it is this moment, and leaves the fabric alone. A port that hides its M_Key gets key.
func (r *round) amend(port *topology.Port, route smp.Route, key mad.Key, edit func(*mad.PortInfo)) error {
	var info mad.PortInfo
	if err := r.send(port, func() error { return r.client.Get(r.ctx, route, portModifier(port), &info) }); err != nil {
		return err
	}
	if port.EndPort() == port && !info.LID.IsUnicast() {
		return errors.New("the port has lost its LID")
	}
	info = info.Unchanged()
	if info.MKey == 0 && info.MKeyProtectBits > 0 {
		info.MKey = key
	}
	edit(&info)
	if info.MKey != 0 {
		route = route.WithKey(info.MKey)
	}
	return r.setAlong(port, route, portModifier(port), &info)
}

func portModifier(port *topology.Port) uint32 {
	if port.EndPort().Info.CapabilityMask.Has(mad.CapExtendedSpeeds) {
		return uint32(port.Number) | mad.ExtendedSpeedsModifier
	}
	return uint32(port.Number)
}
