package testfabric

import (
	"encoding/binary"

	"github.com/ibkit/ibkit/mad"
)

// Where things lie in a directed SMP.
const (
	hopPointerOffset  = 6
	hopCountOffset    = 7
	drSLIDOffset      = 32
	drDLIDOffset      = 34
	initialPathOffset = 128
	returnPathOffset  = 192
)

func (p *flight) lidAt(offset int) mad.LID { return mad.LID(binary.BigEndian.Uint16(p.data[offset:])) }

func (p *flight) isReturning() bool { return p.header.Status&mad.StatusReturning != 0 }

// routeDirected takes a directed SMP along its path, and along the LID-routed parts before and after that.
func (f *Fabric) routeDirected(p *flight) bool {
	hops := int(p.data[hopCountOffset])
	near, far, start, end := p.lidAt(drSLIDOffset), p.lidAt(drDLIDOffset), 0, hops+1
	if p.isReturning() {
		near, far, start, end = far, near, end, start
	}
	switch pointer := int(p.data[hopPointerOffset]); {
	case hops > mad.MaxHops:
		f.violate(p.from, p, "the hop count is %d", hops)
		return false
	case p.isReturning() != p.header.Method.IsResponse():
		f.violate(p.from, p, "the direction bit does not fit the method")
		return false
	case pointer != start:
		f.violate(p.from, p, "the hop pointer is %d, not %d", pointer, start)
		return false
	case near == mad.PermissiveLID && hops > 0 && p.dlid != mad.PermissiveLID:
		f.violate(p.from, p, "a directed route was sent to LID %v", p.dlid)
		return false
	}
	at := p.from
	if near != mad.PermissiveLID {
		at, _ = forward(at, p.dlid, packetFields{management: true}, nil)
		if at == nil {
			return false
		}
	}
	at = p.follow(at, hops)
	if at == nil {
		return false
	}
	if p.isReturning() && hops == 0 && at == p.from {
		end = 1 // Linux leaves it so.
	}
	p.data[hopPointerOffset] = byte(end)
	p.to, p.slid, p.dlid = at, mad.PermissiveLID, mad.PermissiveLID
	if far != mad.PermissiveLID {
		p.slid, p.dlid = at.end().info.LID, far
		if at == p.from || at.node.isSwitch() {
			p.to, _ = forward(at.end(), far, packetFields{management: true}, nil)
		} else if !at.owns(far) {
			p.to = nil
		}
	}
	return p.to != nil
}

// follow walks the directed part from a port, and returns the port at which it ends, or nil.
func (p *flight) follow(at *port, hops int) *port {
	for i := 1; i <= hops; i++ {
		exit := p.data[initialPathOffset+i]
		if p.isReturning() {
			exit = p.data[returnPathOffset+hops+1-i]
		}
		// A switch's processor passes directed packets on, so a silent one does not.
		out := at.node.port(mad.PortNumber(exit))
		if out == nil || at.node.silent || !at.node.isSwitch() && (i > 1 || out != p.from) {
			return nil
		}
		at = out.far()
		if at == nil {
			return nil
		}
		if !p.isReturning() {
			p.data[returnPathOffset+i] = byte(at.number)
		}
	}
	return at
}
