package testfabric

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

// Vendor is the part of a [Device] that only Mellanox's and NVIDIA's have.
type Vendor struct {
	// Class has the node answer the vendor's class and its SMP for registers [true if it has their VendorID].
	Class bool
	// RegisterGet lets registers be read with a Get [true].
	RegisterGet bool
	// WholeDBm gives optical powers in dBm whatever is asked for, as older firmware does.
	WholeDBm    bool
	Firmware    health.Firmware
	Temperature health.Celsius

	// These count only when the fabric is made. OutOfOrder lets an adapter take RC packets out of order, once it is told to.
	Adaptive   Adaptive
	Virtual    Virtual
	OutOfOrder bool
}

// leastDevice returns the ID of a device that has the features, or 0 if there are none.
func (v *Vendor) leastDevice(isSwitch bool) uint16 {
	const quantum, connectX6 = 0xd2f0, 0x101b
	switch {
	case isSwitch && v.Adaptive.Groups > 0:
		return quantum
	case !isSwitch && (v.OutOfOrder || v.Virtual.Ports > 0):
		return connectX6
	}
	return 0
}

func (v *Vendor) capabilities() (c mad.MellanoxCapabilities) {
	c.Add(mad.MellanoxCapPortInfo)
	if v.Adaptive.Groups > 0 {
		c.Add(mad.MellanoxCapAdaptiveRouting, mad.MellanoxCapAdaptiveRevision1)
	}
	if v.Virtual.Ports > 0 {
		c.Add(mad.MellanoxCapVirtualization)
	}
	if v.OutOfOrder {
		c.Add(mad.MellanoxCapOutOfOrder)
	}
	return c
}

func defaultVendor(n *topology.Node) Vendor {
	v := Vendor{
		Class: n.Info.VendorID == mad.MellanoxVendorID, RegisterGet: true, Temperature: 48,
		Firmware: health.Firmware{Version: health.Version{Major: 28, Minor: 39, Subminor: 1002}, PSID: "SIM_ADAPTER"},
	}
	if n.IsSwitch() {
		v.Firmware, v.Temperature = health.Firmware{Version: health.Version{Major: 31, Minor: 2012, Subminor: 1068}, PSID: "SIM_SWITCH"}, 56.5
	}
	return v
}

// EditVendor changes a node's firmware version, its temperature or what it supports.
func (f *Fabric) EditVendor(n *topology.Node, edit func(*Vendor)) {
	f.changeNode(n, func(n *node) { edit(&n.device.Vendor) })
}

// statusUnknownRegister is what mstflint takes to mean that a device lacks a register.
const statusUnknownRegister mad.Status = 0x14

// vendor is the agent of the vendor's class.
func (r *request) vendor() mad.Status {
	const configSpace mad.AttributeID = 0x50
	if r.set {
		r.fabric.violate(r.to.end(), r.flight, "nothing in this class is to be set")
		return mad.StatusUnsupportedAttribute
	}
	switch r.header.AttributeID {
	case mad.AttrClassPortInfo:
		info := mad.ClassPortInfo{BaseVersion: mad.BaseVersion, ClassVersion: 1, RespTimeValue: 16}
		info.Append(r.blank())
		return mad.StatusOK
	case mad.AttrMellanoxGeneralInfo:
		info := r.node.generalInfo()
		info.Append(r.blank())
		return mad.StatusOK
	case mad.AttrMellanoxRegisterBlock:
		return r.registerBlock()
	case configSpace:
		return r.chipID()
	}
	return mad.StatusUnsupportedAttribute
}

func (n *node) generalInfo() mad.MellanoxGeneralInfo {
	v := &n.device.Vendor
	version := v.Firmware.Version
	info := mad.MellanoxGeneralInfo{
		HardwareRevision: 0xa0, DeviceID: n.info.DeviceID, Uptime: uint32(time.Since(n.booted).Seconds()),
		Version: [3]uint32{version.Major, version.Minor, version.Subminor}, Build: 7, Month: 0x11, Day: 0x23, Year: 0x2023,
	}
	if max(version.Major, version.Minor, version.Subminor) <= math.MaxUint8 {
		info.ShortVersion = [3]uint8{uint8(version.Major), uint8(version.Minor), uint8(version.Subminor)}
	}
	if info.DeviceID == 0 { // A generated node passes for a Quantum or a ConnectX-6.
		info.DeviceID = map[bool]uint16{true: 0xd2f0, false: 0x101b}[n.isSwitch()]
	}
	if v.RegisterGet {
		info.Capabilities = mad.MellanoxCapRegisterGet
	}
	copy(info.PSID[:], v.Firmware.PSID)
	return info
}

func (r *request) generalInfoSMP() mad.Status {
	if !r.node.device.Vendor.Class {
		return mad.StatusUnsupportedAttribute
	}
	if r.header.Modifier == mad.MellanoxCapabilitiesModifier {
		capabilities := r.node.device.Vendor.capabilities()
		capabilities.Append(r.blank())
		return r.readOnly()
	}
	info := r.node.generalInfo()
	whole := info.Append(nil)
	parts := [][]byte{whole[:32], whole[32:96]}
	if r.header.Modifier >= uint32(len(parts)) {
		return mad.StatusInvalidValue
	}
	clear(r.payload)
	copy(r.payload, parts[r.header.Modifier])
	return r.readOnly()
}

// chipID answers the one read of the configuration space without which mstflint does not open a device.
func (r *request) chipID() mad.Status {
	const oneWordAtChipID, quantum, connectX6 = 0x0f010014, 0x24d, 0x20f
	if r.header.Modifier != oneWordAtChipID {
		return mad.StatusInvalidValue
	}
	binary.BigEndian.AppendUint32(r.blank(), map[bool]uint32{true: quantum, false: connectX6}[r.node.isSwitch()])
	return mad.StatusOK
}

func (r *request) registerBlock() mad.Status {
	if !r.node.device.Vendor.RegisterGet {
		return mad.StatusUnsupportedAttribute
	}
	var block mad.MellanoxRegisterBlock
	_ = block.Decode(r.payload)
	register, status := r.register(mad.RegisterID(r.header.Modifier), block.Data[:])
	start := int(block.Block) * len(block.Data)
	if status != mad.StatusOK {
		return status
	} else if start >= len(register) {
		return mad.StatusInvalidValue
	}
	clear(block.Data[:])
	copy(block.Data[:], register[start:])
	block.Append(r.blank())
	return mad.StatusOK
}

func (r *request) registerSMP() mad.Status {
	const unknownRegister, unsupportedMethod, badParameter = 4, 6, 7
	var access mad.MellanoxRegisterSMP
	_ = access.Decode(r.payload)
	size := 4 * (int(access.DataLength) - 1)
	switch {
	case !r.node.device.Vendor.Class || r.header.Method != mad.MethodSet:
		return mad.StatusUnsupportedAttribute
	case access.OperationType != 1 || access.OperationLength != 4 || access.Class != 1 || access.DataType != 3 || size < 0 || size > len(access.Data):
		return r.refuse(r.to.end(), "the register's framing is wrong")
	}
	register, status := r.register(access.Register, access.Data[:size])
	switch {
	case access.Method != mad.MethodGet:
		r.fabric.violate(r.to.end(), r.flight, "no register is to be written")
		access.Status = unsupportedMethod
	case status == statusUnknownRegister:
		access.Status = unknownRegister
	case status != mad.StatusOK:
		access.Status = badParameter
	default:
		copy(access.Data[:size], register)
	}
	access.IsResponse = true
	access.Append(r.blank())
	return mad.StatusOK
}

// register returns the whole of a register, given its start with the index fields.
func (r *request) register(id mad.RegisterID, start []byte) ([]byte, mad.Status) {
	var request [mad.Size]byte
	copy(request[:], start)
	var answer mad.Register
	switch id {
	case mad.RegisterMTMP:
		answer = r.temperatureSensor(request[:])
	case mad.RegisterPPCNT:
		answer = r.physicalCounters(request[:])
	case mad.RegisterPDDR:
		answer = r.moduleInfo(request[:])
	default:
		return nil, statusUnknownRegister
	}
	if answer == nil {
		return nil, mad.StatusInvalidValue
	}
	return answer.Append(nil), mad.StatusOK
}

// registerPort returns the port that a register names, or nil. A chip's own port numbers are not simulated.
func (r *request) registerPort(number mad.PortNumber, numbering uint8) *port {
	if number == 0 || numbering != mad.RegisterIBNumbering {
		return nil
	}
	return r.node.port(number)
}

func (r *request) temperatureSensor(request []byte) mad.Register {
	var sensor mad.TemperatureSensor
	_ = sensor.Decode(request)
	if sensor.Sensor != 0 {
		return nil
	}
	if sensor.ResetHighest {
		r.fabric.violate(r.to.end(), r.flight, "a read cleared the highest temperature")
	}
	eighths := uint16(int16(r.node.device.Vendor.Temperature * 8))
	return &mad.TemperatureSensor{Temperature: eighths, Highest: eighths, Name: [8]byte{'a', 's', 'i', 'c'}}
}

func (r *request) moduleInfo(request []byte) mad.Register {
	var asked mad.ModuleInfo
	_ = asked.Decode(request)
	p := r.registerPort(asked.Port, asked.Numbering)
	if p == nil || asked.Page != mad.ModuleInfoPage {
		return nil
	}
	module := &mad.ModuleInfo{Port: asked.Port, Numbering: asked.Numbering, Page: asked.Page}
	if !r.node.device.Vendor.WholeDBm {
		module.PowerUnit = asked.PowerUnit
	}
	describe(module, r.fabric.module(p))
	module.PowerUnit = asked.PowerUnit
	return module
}

func (r *request) physicalCounters(request []byte) mad.Register {
	var asked mad.PhysicalCounters
	_ = asked.Decode(request)
	p := r.registerPort(asked.Port, asked.Numbering)
	if p == nil || asked.Group != mad.PhysicalCountersGroup {
		return nil
	}
	receiver := r.fabric.receiver(p)
	tally := receiver.registers
	c := &mad.PhysicalCounters{
		Port: asked.Port, Numbering: asked.Numbering, Group: asked.Group,
		Milliseconds: uint64(time.Since(receiver.cleared).Milliseconds()), ReceivedBits: whole(tally.bits),
		CorrectedBits: whole(max(tally.raw-tally.effective, 0)), EffectiveErrors: whole(tally.effective), SymbolErrors: whole(tally.effective),
	}
	copy(c.LaneErrors[:], spreadOverLanes(tally.raw, p.info.LinkWidthActive))
	c.RawCoefficient, c.RawMagnitude = encodeRate(tally.raw, tally.bits)
	c.EffectiveCoefficient, c.EffectiveMagnitude = encodeRate(tally.effective, tally.bits)
	c.SymbolCoefficient, c.SymbolMagnitude = c.EffectiveCoefficient, c.EffectiveMagnitude
	if asked.Clear {
		r.fabric.violate(p, r.flight, "a read cleared the counters")
		receiver.registers, receiver.cleared = bitTally{}, time.Now()
	}
	return c
}

func encodeRate(errors, bits float64) (coefficient, magnitude uint8) {
	if errors < 1 {
		return 15, math.MaxUint8
	}
	exponent := -math.Floor(math.Log10(errors / bits))
	return uint8(math.Round(errors / bits * math.Pow(10, exponent))), uint8(exponent)
}
