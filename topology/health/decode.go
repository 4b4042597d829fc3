package health

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
)

func decodeBasicErrors(c *mad.PortCounters) *LinkErrors {
	return &LinkErrors{
		Symbol: uint64(c.SymbolErrors), Receive: uint64(c.RcvErrors), Recoveries: uint64(c.LinkErrorRecoveries), Downs: uint64(c.LinkDowned),
		Stopped: max(c.SymbolErrors, c.RcvErrors) == math.MaxUint16 || max(c.LinkErrorRecoveries, c.LinkDowned) == math.MaxUint8,
	}
}

func decodeExtendedErrors(c *mad.PortCountersExtended) *LinkErrors {
	return &LinkErrors{Symbol: c.SymbolErrors, Receive: c.RcvErrors, Recoveries: c.LinkErrorRecoveries, Downs: c.LinkDowned}
}

// inUse returns the entries of an array that belong to a link's lanes.
func inUse[T any](all []T, width mad.Width) []T { return all[:min(len(all), width.Lanes())] }

func decodeFECCounters(c *mad.PortExtendedSpeedsCounters, reedSolomon bool, width mad.Width) *FECCounters {
	var counters FECCounters
	for lane, n := range inUse(c.Correctable[:], width) {
		counters.Lanes = append(counters.Lanes, uint64(n))
		counters.CorrectedBlocks += uint64(n)
		counters.UncorrectableBlocks += uint64(c.Uncorrectable[lane])
	}
	counters.Corrected, counters.Stopped = counters.CorrectedBlocks, slices.Contains(c.Correctable[:], math.MaxUint32)
	if reedSolomon {
		counters.CorrectedBlocks, counters.UncorrectableBlocks = uint64(c.CorrectableBlocks), uint64(c.UncorrectableBlocks)
		counters.Corrected, counters.Stopped = uint64(c.CorrectedSymbols), c.CorrectedSymbols == math.MaxUint32
	}
	return &counters
}

func decodeBitErrors(c *mad.PhysicalCounters, width mad.Width) *BitErrors {
	if c.ReceivedBits == 0 {
		return nil // The port has no physical layer, like that of an aggregation node.
	}
	var lanes uint64
	for _, n := range c.LaneErrors {
		lanes += n
	}
	return &BitErrors{
		Period: time.Duration(c.Milliseconds) * time.Millisecond, Received: c.ReceivedBits,
		// Devices that do not count by lane still count what they corrected.
		Raw: max(lanes, c.CorrectedBits+c.EffectiveErrors), Effective: c.EffectiveErrors, Symbol: c.SymbolErrors,
		Lanes:   slices.Clone(inUse(c.LaneErrors[:], width)),
		RawRate: decodeRate(c.RawCoefficient, c.RawMagnitude), EffectiveRate: decodeRate(c.EffectiveCoefficient, c.EffectiveMagnitude),
		SymbolRate: decodeRate(c.SymbolCoefficient, c.SymbolMagnitude),
	}
}

// decodeRate takes the lowest rate that the fields can hold to mean that there was no error.
func decodeRate(coefficient, magnitude uint8) BER {
	if magnitude == math.MaxUint8 {
		return 0
	}
	return BER(float64(coefficient) / math.Pow10(int(magnitude)))
}

func decodeText(field []byte) string { return string(bytes.Trim(field, " \x00")) }

func decodeFirmware(info *mad.MellanoxGeneralInfo) *Firmware {
	version := Version{info.Version[0], info.Version[1], info.Version[2]}
	if short := info.ShortVersion; version == (Version{}) {
		version = Version{uint32(short[0]), uint32(short[1]), uint32(short[2])}
	}
	if version == (Version{}) {
		return nil
	}
	return &Firmware{Version: version, PSID: decodeText(info.PSID[:])}
}

// The bits of [mad.ModuleInfo] Monitors.
const monitorsTemperature, monitorsTxPower, monitorsRxPower = 1, 4, 8

func decodeCable(m *mad.ModuleInfo, width mad.Width) *Cable {
	const unplugged = 4
	cable := &Cable{
		Vendor: decodeText(m.Vendor[:]), Part: decodeText(m.Part[:]), Revision: decodeText(m.Revision[:]), Serial: decodeText(m.Serial[:]),
		Kind: map[uint8]CableKind{1: ActiveCable, 2: Transceiver, 3: PassiveCopper}[m.Type], Length: decodeLength(m),
	}
	if m.Type == unplugged || cable.Vendor+cable.Part+cable.Serial == "" {
		return nil
	}
	if m.Firmware != 0 {
		cable.Firmware = &Version{m.Firmware >> 24, m.Firmware >> 16 & 0xff, m.Firmware & 0xffff}
	}
	// Older firmware does not tell what the module measures, and gives zeros for the rest.
	measures := func(bit uint8, values ...uint16) bool {
		return m.Monitors&bit != 0 || m.Monitors == 0 && slices.Max(values) != 0
	}
	if measures(monitorsTemperature, m.Temperature) {
		cable.Temperature = new(Celsius(int16(m.Temperature)) / 256)
		if m.TemperatureHigh != 0 {
			cable.MaxTemperature = new(Celsius(int16(m.TemperatureHigh)) / 256)
		}
	}
	if measures(monitorsRxPower, m.RxPower[:]...) {
		cable.RxPower = decodePowers(m, inUse(m.RxPower[:], width))
		if m.RxPowerLow != 0 {
			cable.MinRxPower = &decodePowers(m, []uint16{m.RxPowerLow})[0]
		}
	}
	if measures(monitorsTxPower, m.TxPower[:]...) {
		cable.TxPower = decodePowers(m, inUse(m.TxPower[:], width))
	}
	return cable
}

func decodeLength(m *mad.ModuleInfo) *Metres {
	const sfpDD, qsfpDD, qsfpCMIS, osfp, dsfp = 5, 6, 7, 8, 10
	length := Metres(m.Length)
	switch m.Identifier {
	case sfpDD, qsfpDD, qsfpCMIS, osfp, dsfp:
		length = Metres(float64(m.Length&0x3f)*math.Pow10(int(m.Length>>6))) / 10
	}
	if length == 0 {
		return nil
	}
	return &length
}

// decodePowers tells the unit by the module's upper threshold, because older firmware gives dBm
// whatever was asked for. No module has its alarm as high as 40 dBm, or as low as 40 µW.
func decodePowers(m *mad.ModuleInfo, values []uint16) (powers []Microwatts) {
	inDBm := int16(m.RxPowerHigh) <= 40
	if m.RxPowerHigh == 0 && m.RxPowerLow == 0 {
		inDBm = m.PowerUnit != mad.ModuleInfoMicrowatts
	}
	for _, value := range values {
		power := Microwatts(value)
		if inDBm {
			power = Microwatts(1000 * math.Pow(10, float64(min(int16(value), 40))/10))
		}
		powers = append(powers, power)
	}
	return powers
}
