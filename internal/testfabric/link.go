package testfabric

import (
	"cmp"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology/counters"
)

// link is a port's physical side.
type link struct {
	// peer is at the far end of the cable, which may be cut.
	peer *port
	cut  bool
	// cableNumber is 0 for a cable of the design, and counts those that were laid later.
	cableNumber uint16
	receiver    *receiver
	// unseen is set from a change of the link until the port's state is next read:
	// a manager cannot be blamed for a Set that no longer fits.
	unseen bool

	widths, widthLimit                 mad.Width // what the port supports; what its cable allows, or 0
	speeds, enabled, speed, speedLimit mad.Speed
}

func (p *port) equip(width mad.Width, fastest mad.Speed) {
	p.widths, p.widthLimit = mad.Width1x|mad.Width4x|width, width
	fastest = fastest.Best()
	if fastest >= mad.HDR {
		p.widths |= mad.Width2x
	}
	p.speeds = fastest | (fastest-1)&^mad.FDR10
}

// splitSpeeds spreads a set of speeds over PortInfo's three fields.
func splitSpeeds(s mad.Speed) (base, extended, extended2 uint8) {
	return uint8(s & 7), uint8(s / mad.FDR & 15), uint8(s / mad.XDR & 1)
}

func (p *port) enable(speeds mad.Speed) {
	p.enabled = speeds
	p.info.LinkSpeedEnabled, p.info.LinkSpeedExtEnabled, p.info.LinkSpeedExt2Enabled = splitSpeeds(speeds)
}

// run shows the link at a width and a speed. Each older speed field shows its fastest value.
func (p *port) run(width mad.Width, speed mad.Speed) {
	p.speed, p.info.LinkWidthActive = speed, width
	if speed == mad.XDR {
		speed |= mad.NDR
	}
	if speed > mad.QDR {
		speed |= mad.QDR
	}
	p.info.LinkSpeedActive, p.info.LinkSpeedExtActive, p.info.LinkSpeedExt2Active = splitSpeeds(speed)
}

// far returns the port at the other end if the link is up, and otherwise nil.
func (p *port) far() *port {
	if p.info.State == mad.PortDown {
		return nil
	}
	return p.peer
}

// offer returns what p would train at, which is nothing if it cannot train.
func (p *port) offer() (mad.Width, mad.Speed) {
	if p.cut || p.node.off || p.info.PhysState == mad.PhysDisabled {
		return 0, 0
	}
	widths := p.info.LinkWidthEnabled
	for widths.Lanes() > cmp.Or(p.widthLimit, mad.Width12x).Lanes() {
		widths &^= widths.Best()
	}
	return widths, p.enabled & (cmp.Or(p.speedLimit, mad.XDR)<<1 - 1)
}

// train takes the link at p down, and then up to Init if both ends can agree.
func (f *Fabric) train(p *port) {
	ends := []*port{p}
	var width mad.Width
	var speed mad.Speed
	if p.peer != nil {
		ends = append(ends, p.peer)
		width, speed = p.offer()
		farWidth, farSpeed := p.peer.offer()
		width, speed = (width & farWidth).Best(), (speed & farSpeed).Best()
		if p.info.PhysState == mad.PhysSleep && p.peer.info.PhysState == mad.PhysSleep {
			width = 0 // Neither end polls.
		}
	}
	for _, end := range ends {
		f.advance(end)
	}
	up, wasUp := width != 0 && speed != 0, p.info.State != mad.PortDown
	for _, end := range ends {
		if up {
			end.info.State, end.info.PhysState = mad.PortInit, mad.PhysLinkUp
			end.run(width, speed)
			continue
		}
		end.info.State = mad.PortDown
		if end.info.PhysState == mad.PhysLinkUp {
			end.info.PhysState = end.info.LinkDownDefaultState
		}
	}
	if !up && !wasUp {
		return
	}
	for _, end := range ends {
		end.unseen = true
		end.restartVirtual()
		end.tellKernel(false)
		if end.node.isSwitch() {
			end.node.switchInfo.PortStateChange = true
			f.raise(end.end(), mad.NewLinkStateNotice(end.end().info.LID))
		}
	}
}

// fail is train for a link that a fault has hit, which the ports count.
func (f *Fabric) fail(p *port) {
	if far := p.far(); far != nil {
		p.count(counters.LinkDowned, 1)
		far.count(counters.LinkDowned, 1)
	}
	f.train(p)
}
