package sm

import (
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// departure is a host that has left the fabric. If it only stopped answering, or its
// switch did, it may still be sending with the keys that it had.
type departure struct {
	kind    mad.NodeType
	granted []mad.PKey
	held    []mad.PKey // by it or its switch port, which a change that was under way makes more than granted
	front   portName
	live    bool // its link has not been seen down since
	hidden  bool
}

// noteDepartures is called before the mirror moves on to after.
func (t *term) noteDepartures(after *topology.Fabric) {
	for end := range t.known.fabric.EndPorts() {
		if end.Node.IsSwitch() {
			continue
		}
		if now := nameOf(end).in(after); now == nil || now.Peer == nil && now != after.Local {
			gone := &departure{kind: end.Node.Info.NodeType, granted: t.known.port(end).granted, front: nameOf(end.Peer)}
			gone.live, gone.hidden = maySend(end), maySend(end)
			for _, port := range keyHolders(end) {
				gone.held = append(gone.held, revoked(t.possibleKeys(t.known.port(port)), gone.held)...)
			}
			t.departed[end.GUID] = gone
		}
	}
}

// hiddenHosts updates the departures, and returns the hosts that may still be sending.
func (p *pass) hiddenHosts() map[mad.GUID]*departure {
	departed := p.term.departed
	if len(departed) == 0 {
		return nil
	}
	for end := range p.fabric.EndPorts() {
		if gone := departed[end.GUID]; gone != nil {
			p.port(end).granted = gone.granted
			for _, port := range keyHolders(end) {
				p.port(port).attempted = gone.held // until the table is read
			}
			delete(departed, end.GUID)
		}
	}
	anyBlind := false
	for node := range p.fabric.Switches() {
		for i := range node.Ports {
			anyBlind = anyBlind || isBlindAndLive(&node.Ports[i])
		}
	}
	hidden := map[mad.GUID]*departure{}
	for guid, gone := range departed {
		front := gone.front.in(p.fabric)
		if gone.hidden = gone.hidden && anyBlind; front != nil { // its switch may have been cut off meanwhile
			gone.live = gone.live && isBlindAndLive(front)
			gone.hidden = gone.live
		}
		if gone.hidden {
			hidden[guid] = gone
		} else if p.lids[guid] == 0 {
			delete(departed, guid)
		}
	}
	return hidden
}

// isBlindAndLive reports whether a switch port may carry the traffic of a node that is not in the fabric.
func isBlindAndLive(port *topology.Port) bool {
	unread := port.Number != 0 && port.Peer == nil && port.Info.State == 0
	return unread || isBlind(port) && port.Info.State >= mad.PortArmed
}

// containHidden shuts out the hidden hosts that have lost a key, and returns the keys of those that it cannot reach.
func (p *pass) containHidden(hidden map[mad.GUID]*departure) (atLarge []mad.PKey) {
	if len(hidden) == 0 || !p.policy.confirmed {
		return nil
	}
	// A plan covers only the ports of a fabric.
	var alone topology.Fabric
	for guid, gone := range hidden {
		if node, err := alone.Add(mad.NodeInfo{NodeGUID: guid, NodeType: gone.kind, NumPorts: 1}, ""); err == nil {
			node.Ports[1].GUID = guid
			node.Ports[1].Connect(&node.Ports[1])
		}
	}
	options := p.config.planOptions()
	options.Self = p.fabric.Local.GUID
	plan, err := p.policy.policy.Plan(&alone, options)
	if err != nil {
		p.report(nil, err)
		return nil
	}
	for guid, gone := range hidden {
		lost := revoked(gone.held, plan.Keys(guid))
		if front := gone.front.in(p.fabric); len(lost) == 0 {
			continue
		} else if front != nil && p.takeDown(front, errors.New("the host is silent, and cannot be made to give up a revoked P_Key")) {
			gone.live, gone.hidden = false, false
			continue
		}
		atLarge = append(atLarge, lost...)
		p.report(nil, fmt.Errorf("port %v cannot be reached, and may still hold %v", guid, lost))
	}
	return atLarge
}
