package sm

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/topology"
)

// linkedPorts yields the ports whose link state the manager moves.
func (k *mirror) linkedPorts() iter.Seq[*topology.Port] {
	return func(yield func(*topology.Port) bool) {
		for _, node := range k.fabric.Nodes() {
			for i := range node.Ports {
				if port := &node.Ports[i]; hasLink(port) && !yield(port) {
					return
				}
			}
		}
	}
}

// armLinks sets the ports of switches up, and arms the links that are ready to carry traffic.
func (p *pass) armLinks() {
	p.term.meters.begin("arming links")
	var shapes, jobs []portJob
	for port := range p.linkedPorts() {
		if port.Info.State == mad.PortActive {
			p.port(port).bounced = false
		}
		end := port.EndPort() == port
		if end && (port.Info.State != mad.PortInit || !p.isReady(port)) {
			continue // its settings came with its address
		}
		job := portJob{port: port, settings: p.wanted(port, port.Info.LID)}
		if port.Info.State == mad.PortInit && p.isReady(port) {
			// Flow control depends on the lanes, so both ends get them while they are in Init.
			if job.reshapes() {
				shapes = append(shapes, job)
			}
			job.state = mad.PortArmed
		}
		if p.isDue(job) {
			jobs = append(jobs, job)
		}
	}
	p.setPorts(shapes)
	p.setPorts(jobs)
}

// activate makes the chosen ports Active, where both ends of the cable are Armed.
func (p *pass) activate(chosen func(*topology.Port) bool) {
	p.term.meters.begin("activating links")
	var jobs []portJob
	for port := range p.linkedPorts() {
		if port.Info.State != mad.PortArmed || !chosen(port) || !p.isReady(port) {
			continue
		}
		if peer := port.Peer; peer == nil || peer.Info.State >= mad.PortArmed && p.isContained(port) && p.isContained(peer) {
			jobs = append(jobs, portJob{port: port, settings: ports.Of(&port.Info), state: mad.PortActive})
		}
	}
	p.setPorts(jobs)
}

func (p *pass) setPorts(jobs []portJob) {
	// A Set to a switch's outer port reads the key and the capabilities that one to its port 0 stores.
	for _, first := range [...]bool{true, false} {
		each(p.round, jobs, func(job portJob) {
			if (job.port.Number == 0) != first {
				return
			}
			if err := p.setPort(job); err != nil {
				p.fail(job.port, err)
			}
		})
	}
}

// isReady reports whether both ends of a cable have what they need before traffic flows.
func (p *pass) isReady(port *topology.Port) bool {
	return p.endIsReady(port) && (port.Peer == nil || p.endIsReady(port.Peer))
}

func (p *pass) endIsReady(port *topology.Port) bool {
	if port.Node.IsSwitch() && port.Number != 0 {
		refused := p.config.Isolation.RequireEnforcement && p.guards(port) && !canEnforce(port.Node)
		return p.device(port.Node).lftSure && !refused
	}
	state := p.port(port)
	return port.LID() != 0 && !state.unsure && (state.keysSafe || port.Info.State >= mad.PortArmed && !p.policy.confirmed)
}

// guards reports whether port is a switch's that has a tenant's host to contain.
func (p *pass) guards(port *topology.Port) bool {
	return ports.FacesHost(port) && port.Peer != p.fabric.Local
}

// isContained reports whether a port may be activated, as far as enforcement goes.
func (p *pass) isContained(port *topology.Port) bool {
	return !p.config.Isolation.RequireEnforcement || !p.guards(port) || p.enforces(port)
}

func canEnforce(node *topology.Node) bool {
	return node.Switch.PartitionEnforcementCap > 0 && (node.Switch.InboundEnforcementCap || node.Switch.OutboundEnforcementCap)
}

func (p *pass) enforces(port *topology.Port) bool {
	want, info := &p.rules.Subnet, &port.Info
	return canEnforce(port.Node) && (info.PartitionEnforcementInbound || !want.EnforceIn) && (info.PartitionEnforcementOutbound || !want.EnforceOut)
}

// inactiveTrunks returns an end of each cable between switches that cannot carry traffic yet.
func (p *pass) inactiveTrunks() (trunks []*topology.Port) {
	for node := range p.fabric.Switches() {
		for port, peer := range node.Links() {
			if peer.Node.IsSwitch() && port.Info.State != mad.PortActive {
				trunks = append(trunks, port)
			}
		}
	}
	return trunks
}

// longestTraining is for how long a link that the manager has restarted is expected back.
const longestTraining = 30 * time.Second

// awaitRestarts keeps the subnet from counting as up while its hosts are missing through the manager's own doing.
func (p *pass) awaitRestarts() {
	for name, since := range p.term.restarts {
		if port := name.in(p.fabric); port == nil || port.Info.State > mad.PortDown || time.Since(since) >= longestTraining {
			delete(p.term.restarts, name)
		} else {
			p.fail(port, errors.New("the link was restarted for a new MTU or number of lanes, and is not back yet"))
		}
	}
}

// review names the links that are not Active and the switches that do not enforce, unless that has a known cause.
func (p *pass) review() {
	isolates := !p.policy.implicit && p.policy.confirmed && p.config.Isolation.Enforcement != EnforceOff
	for node := range p.fabric.Switches() {
		lax := false
		for i := range node.Ports {
			port := &node.Ports[i]
			if isBlind(port) {
				p.fail(port, cmp.Or(p.port(port).cause, errUnreadNeighbour))
			}
			lax = lax || p.guards(port) && !p.enforces(port) && (port.Info.State >= mad.PortArmed || !canEnforce(node))
		}
		switch {
		case lax && p.config.Isolation.RequireEnforcement:
			p.report(&node.Ports[0], fmt.Errorf("%w, so the links of its hosts are not activated", ErrNoEnforcement))
		case lax && isolates:
			p.warn(&node.Ports[0], ErrNoEnforcement)
		}
	}
	p.awaitRestarts()
	if len(p.problems)+len(p.keyProblems) > 0 {
		return
	}
	for port := range p.linkedPorts() {
		if port.Info.State != mad.PortActive {
			p.fail(port, fmt.Errorf("the port is %v", port.Info.State))
		}
	}
}
