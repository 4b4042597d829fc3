package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/internal/gmp"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// reader fills in the samples that one end port answers for.
type reader struct {
	client  *Client
	end     *topology.Port
	samples []Sample
	device  *Device // nil if it is not wanted

	agent       *gmp.Agent
	performance mad.ClassPortInfo
	registers   bool // the device answers a Get of a register
}

func (r *reader) fail(err error) {
	for i := range r.samples {
		r.samples[i].Err = err
	}
	if r.device != nil {
		r.device.Err = err
	}
}

// unlessLacking returns nil for a refusal, which means that the device lacks what was asked for.
func unlessLacking(err error) error {
	status, refused := errors.AsType[mad.Status](err)
	if refused && status&(mad.StatusBusy|mad.StatusRedirect) == 0 {
		return nil
	}
	return err
}

// part is one thing that is read of each port. It is given up for a device that stays silent about it.
type part struct {
	read     func(context.Context, *Sample) error
	silences int
	err      error
}

func (p *part) readInto(ctx context.Context, sample *Sample) {
	if p.silences < gmp.MaxSilences {
		p.err = p.read(ctx, sample)
		p.silences++
	}
	if !gmp.Unresponsive(p.err) {
		p.silences = 0
	}
	sample.Err = cmp.Or(sample.Err, p.err)
}

func (r *reader) read(ctx context.Context, agent *gmp.Agent) {
	var err error
	r.agent = agent
	r.performance, err = agent.Capabilities(ctx)
	if err != nil {
		r.fail(err)
		return
	}
	// A device may ignore the vendor's class. Its ports are then judged by their standard counters.
	err = unlessLacking(r.readDevice(ctx))
	if r.device != nil {
		r.device.Err = err
	}
	link, optional := part{read: r.readLink}, []part{{read: r.readBits}, {read: r.readFEC}, {read: r.readCable}}
	for i := range r.samples {
		sample := &r.samples[i]
		link.readInto(ctx, sample)
		for j := 0; j < len(optional) && sample.Link != nil; j++ {
			optional[j].readInto(ctx, sample)
		}
	}
}

func (r *reader) readDevice(ctx context.Context) error {
	// The vendor's class has other meanings on other vendors' devices.
	if r.end.Node.Info.VendorID != mad.MellanoxVendorID {
		return nil
	}
	if err := r.probeSimulator(ctx); err != nil {
		return err
	}
	var info mad.MellanoxGeneralInfo
	if err := r.agent.Mellanox(ctx, r.client.options.VendorKey, 0, &info); err != nil {
		return err
	}
	r.registers = info.Capabilities&mad.MellanoxCapRegisterGet != 0
	if r.device == nil {
		return nil
	}
	r.device.Firmware = decodeFirmware(&info)
	read := r.getRegister
	if !r.registers {
		read = r.getSmallRegister
	}
	var sensor mad.TemperatureSensor
	if err := read(ctx, &sensor); err != nil {
		return err
	}
	r.device.Temperature = new(Celsius(int16(sensor.Temperature)) / 8)
	return nil
}

// probeSimulator keeps the vendor's class away from ibsim, which hands it to the subnet manager on the
// port, whose shim then crashes. A simulated device that has the class also has this SMP.
func (r *reader) probeSimulator(ctx context.Context) error {
	local, err := r.client.smps.Conn().Info()
	if err != nil || !local.NoRMPP {
		return err
	}
	return r.sendSMP(ctx, (*smp.Client).Get, 0, &mad.Raw{ID: mad.AttrMellanoxGeneralInfoSMP})
}

// getRegister reads only a register's first block, which holds every field that is used here.
func (r *reader) getRegister(ctx context.Context, register mad.Register) error {
	if !r.registers {
		return mad.StatusUnsupportedAttribute
	}
	var block mad.MellanoxRegisterBlock
	whole := register.Append(make([]byte, 0, mad.Size))
	copy(block.Data[:], whole)
	if err := r.agent.Mellanox(ctx, r.client.options.VendorKey, uint32(register.RegisterID()), &block); err != nil {
		return err
	}
	copy(whole, block.Data[:])
	return register.Decode(whole)
}

// getSmallRegister is the way of devices that have no Get. It takes a Set, and so the M_Key. It is not
// tried unless discovery saw the key, since a Set with a wrong one raises a trap and starts the key's lease.
func (r *reader) getSmallRegister(ctx context.Context, register mad.Register) error {
	info := &r.end.Info
	request, fits := mad.NewRegisterRead(register)
	if keyKnown := info.State != 0 && (info.MKey != 0 || info.MKeyProtectBits == 0); !keyKnown || !fits {
		return mad.StatusUnsupportedAttribute
	}
	if err := r.sendSMP(ctx, (*smp.Client).Set, 0, &request); err != nil {
		return err
	}
	if request.Status != 0 {
		return fmt.Errorf("register status %#x: %w", request.Status, mad.StatusUnsupportedAttribute)
	}
	return register.Decode(request.Data[:])
}

type smpMethod func(*smp.Client, context.Context, smp.Route, uint32, mad.Attribute) error

func (r *reader) sendSMP(ctx context.Context, method smpMethod, modifier uint32, attr mad.Attribute) error {
	if before := r.client.options.BeforeSend; before != nil {
		if err := before(ctx); err != nil {
			return err
		}
	}
	return method(r.client.smps, ctx, smp.ToLID(r.end.LID()).WithKey(r.end.Info.MKey), modifier, attr)
}

func (r *reader) readLink(ctx context.Context, sample *Sample) error {
	hasExtended := r.performance.CapabilityMask&(mad.PerfCapExtended|mad.PerfCapExtendedNoIETF) != 0
	if hasExtended && r.performance.CapabilityMask2&mad.PerfCap2ExtendedErrors != 0 {
		extended := mad.PortCountersExtended{PortSelect: sample.Port.Number}
		if err := r.agent.Performance(ctx, mad.MethodGet, &extended); err != nil {
			return err
		}
		sample.Link, sample.Time = decodeExtendedErrors(&extended), time.Now()
		return nil
	}
	basic := mad.PortCounters{PortSelect: sample.Port.Number}
	if err := r.agent.Performance(ctx, mad.MethodGet, &basic); err != nil {
		return err
	}
	sample.Link, sample.Time = decodeBasicErrors(&basic), time.Now()
	return nil
}

func (r *reader) readBits(ctx context.Context, sample *Sample) error {
	counters := mad.PhysicalCounters{Port: sample.Port.Number, Numbering: mad.RegisterIBNumbering, Group: mad.PhysicalCountersGroup}
	if err := r.getRegister(ctx, &counters); err != nil {
		return unlessLacking(err)
	}
	sample.Bits = decodeBitErrors(&counters, sample.Port.Width)
	return nil
}

func (r *reader) readCable(ctx context.Context, sample *Sample) error {
	module := mad.ModuleInfo{Port: sample.Port.Number, Numbering: mad.RegisterIBNumbering, Page: mad.ModuleInfoPage, PowerUnit: mad.ModuleInfoMicrowatts}
	if err := r.getRegister(ctx, &module); err != nil {
		return unlessLacking(err)
	}
	sample.Cable = decodeCable(&module, sample.Port.Width)
	return nil
}

func (r *reader) readFEC(ctx context.Context, sample *Sample) error {
	const hasFECModes = 1
	port, info := sample.Port, &r.end.Info
	if port.Speed < mad.FDR || !info.CapabilityMask.Has(mad.CapCapabilityMask2) || !info.CapabilityMask2.Has(mad.Cap2PortInfoExtended) {
		return nil
	}
	var extended mad.PortInfoExtended
	err := r.sendSMP(ctx, (*smp.Client).Get, uint32(port.Number), &extended)
	if err != nil || extended.CapabilityMask&hasFECModes == 0 {
		return unlessLacking(err)
	}
	mode := FECMode(extended.FECModeActive)
	sample.FEC = &FEC{Mode: mode}
	// The counters mean one thing or another by the mode. These are the modes for which perfquery knows which.
	reedSolomon := (mode == RS528 || mode == RS544) && r.performance.CapabilityMask&mad.PerfCapRSFEC != 0
	if !reedSolomon && mode != FireCode {
		return nil
	}
	counters := mad.PortExtendedSpeedsCounters{PortSelect: port.Number}
	if err := r.agent.Performance(ctx, mad.MethodGet, &counters); err != nil {
		return unlessLacking(err)
	}
	sample.FEC.Counters = decodeFECCounters(&counters, reedSolomon, port.Width)
	return nil
}
