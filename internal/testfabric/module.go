package testfabric

import (
	"fmt"
	"math"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

// SetCable replaces what the module in p says of itself. The far end has a module of its own.
func (f *Fabric) SetCable(p *topology.Port, cable health.Cable) {
	f.changePort(p, func(p *port) { f.receiver(p).cable = &cable })
}

// module returns what is plugged into p, or nil. By default hosts have copper cables, and switches are joined by fibre.
func (f *Fabric) module(p *port) *health.Cable {
	if p.peer == nil || p.cut {
		return nil
	}
	if own := f.receiver(p).cable; own != nil {
		return own
	}
	place := func(p *port) int { return p.node.source.Index()<<8 | int(p.number) }
	cable := &health.Cable{
		Kind: health.PassiveCopper, Vendor: "ibkit", Part: "SIM-COPPER", Revision: "A1", Length: new(health.Metres(1.5)),
		Serial: fmt.Sprintf("SIM%04X%08X", p.cableNumber, min(place(p), place(p.peer))),
	}
	if !p.node.isSwitch() || !p.peer.node.isSwitch() {
		return cable
	}
	cable.Kind, cable.Part, cable.Length = health.ActiveCable, "SIM-FIBRE", new(health.Metres(20))
	cable.Firmware = &health.Version{Major: 46, Minor: 130, Subminor: 23}
	cable.Temperature, cable.MaxTemperature = new(health.Celsius(45.5)), new(health.Celsius(80))
	cable.RxPower, cable.TxPower = []health.Microwatts{900, 910, 920, 930}, []health.Microwatts{1200, 1210, 1220, 1230}
	cable.MinRxPower = new(health.Microwatts(100))
	return cable
}

// layCable gives a port a sound cable with a new serial.
func (f *Fabric) layCable(p *port) {
	f.receiver(p).renew(p)
	p.cableNumber = f.cablesLaid
}

func padded(field []byte, text string) { copy(field, fmt.Sprintf("%-*s", len(field), text)) }

// describe fills in a module's page, whose index fields are set.
func describe(m *mad.ModuleInfo, cable *health.Cable) {
	const unplugged, osfp = 4, 8
	if cable == nil {
		m.Type = unplugged
		return
	}
	m.Type = map[health.CableKind]uint8{health.ActiveCable: 1, health.Transceiver: 2, health.PassiveCopper: 3}[cable.Kind]
	padded(m.Vendor[:], cable.Vendor)
	padded(m.Part[:], cable.Part)
	padded(m.Serial[:], cable.Serial)
	copy(m.Revision[max(0, len(m.Revision)-len(cable.Revision)):], cable.Revision)
	m.Identifier = osfp
	if cable.Length != nil {
		units, exponent := float64(*cable.Length)*10, uint8(0)
		for math.Round(units) > 63 && exponent < 3 {
			units, exponent = units/10, exponent+1
		}
		m.Length = exponent<<6 | uint8(min(math.Round(units), 63))
	}
	if v := cable.Firmware; v != nil {
		m.Firmware = v.Major<<24 | v.Minor&0xff<<16 | v.Subminor&0xffff
	}
	if cable.Temperature != nil {
		m.Monitors, m.Temperature = m.Monitors|1, uint16(int16(*cable.Temperature*256))
	}
	if cable.MaxTemperature != nil {
		m.TemperatureHigh = uint16(int16(*cable.MaxTemperature * 256))
	}
	power := func(p health.Microwatts) uint16 {
		if m.PowerUnit == mad.ModuleInfoMicrowatts {
			return uint16(p)
		}
		return uint16(int16(math.Round(p.DBm())))
	}
	for lane, p := range cable.TxPower[:min(len(cable.TxPower), len(m.TxPower))] {
		m.Monitors, m.TxPower[lane] = m.Monitors|4, power(p)
	}
	for lane, p := range cable.RxPower[:min(len(cable.RxPower), len(m.RxPower))] {
		m.Monitors, m.RxPower[lane], m.RxPowerHigh = m.Monitors|8, power(p), power(5000)
	}
	if cable.MinRxPower != nil {
		m.RxPowerLow = power(*cable.MinRxPower)
	}
}
