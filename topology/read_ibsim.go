package topology

import (
	"errors"
	"math"

	"github.com/ibkit/ibkit/mad"
)

// simSettings is what ibsim's net files add to ibnetdiscover's format: GUIDs that
// count up from a base, and links whose width and speed are negotiated.
type simSettings struct {
	baseGUID, nextGUID [mad.NodeRouter + 1]mad.GUID
	defaults           linkAbility
	// enabled holds the ports whose lines gave no active width and speed.
	enabled map[*Port]linkAbility
}

// linkAbility is what a port has enabled, in PortInfo's bits.
type linkAbility struct {
	widths          mad.Width
	speeds, extends uint8
}

var guidKeys = map[string]mad.NodeType{
	"switchguid": mad.NodeSwitch, "switchguids": mad.NodeSwitch,
	"caguid": mad.NodeCA, "hcaguids": mad.NodeCA, "rtguid": mad.NodeRouter,
}

func defaultSimSettings() simSettings {
	bases := [...]mad.GUID{mad.NodeCA: 0x100000, mad.NodeSwitch: 0x200000, mad.NodeRouter: 0x300000}
	return simSettings{
		baseGUID: bases, nextGUID: bases,
		defaults: linkAbility{widths: mad.Width4x, speeds: uint8(mad.SDR)}, enabled: map[*Port]linkAbility{},
	}
}

func (s *simSettings) setGUIDBase(kind mad.NodeType, guid mad.GUID) {
	s.baseGUID[kind], s.nextGUID[kind] = guid, guid
}

func (s *simSettings) takeGUID(kind mad.NodeType, ports uint8) mad.GUID {
	guid := s.nextGUID[kind]
	s.nextGUID[kind]++
	if kind != mad.NodeSwitch {
		s.nextGUID[kind] += mad.GUID(ports)
	}
	return guid
}

// set takes the value of a setting, which its first letter identifies.
func (a *linkAbility) set(letter byte, c *cursor) {
	switch letter {
	case 'w':
		a.widths = mad.Width(c.number("a set of widths", 1, 31))
	case 's':
		a.speeds = uint8(c.number("a set of speeds", 0, 7))
		if a.speeds == 0 {
			a.speeds = uint8(mad.QDR)
		}
	default:
		a.extends = uint8(c.number("a set of extended speeds", 0, 15))
	}
}

// parseOptions takes a cable's options, as in "w=2 s=4".
func (s *simSettings) parseOptions(c *cursor) linkAbility {
	ability := s.defaults
	for c.err == nil && !c.atEnd() && c.rest[0] != '#' {
		key := c.word()
		if key != "w" && key != "s" && key != "e" {
			c.want("a comment or an option (w=, s=, e=)", key)
			break
		}
		c.expect("=")
		ability.set(key[0], c)
	}
	return ability
}

// negotiate gives each port that has no width and speed those of its peer, or else the best that both allow.
func (s *simSettings) negotiate(fabric *Fabric) {
	for _, node := range fabric.nodes {
		for port, peer := range node.Links() {
			own, open := s.enabled[port]
			other, peerOpen := s.enabled[peer]
			switch {
			case open && peerOpen:
				speeds := mad.Speed(own.speeds&other.speeds) | mad.Speed(own.extends&other.extends)*mad.FDR
				port.Width, port.Speed = (own.widths & other.widths).Best(), speeds.Best()
			case open:
				port.Width, port.Speed = peer.Width, peer.Speed
			}
		}
	}
}

// parseSimLine reads a line of ibsim's own, whose first word is key. Any other line is ignored.
func (p *recordParser) parseSimLine(key string, c *cursor) {
	switch {
	case (key == "width" || key == "speed" || key == "extspeed") && c.accept("="):
		p.sim.defaults.set(key[0], c)
	case guidKeys[key] != 0 && c.accept("+"):
		kind := guidKeys[key]
		p.sim.nextGUID[kind] = p.sim.baseGUID[kind] + mad.GUID(c.number("an offset", 0, math.MaxUint32))
	case key == "include" && c.accept(`"`), key == "module" && c.accept("="), key == "" && c.accept("@["),
		key == "do" && c.word() != "" && c.accept(`"`):
		c.fail(errors.New("ibsim's include, module, alias and do lines are not supported: run ibnetdiscover on the simulator and use its output"))
	}
}
