package health

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/ibkit/ibkit/topology"
)

// Sample is what one end of a link said at one time. Its counters count what this end received.
// A part is nil if the device lacks it, or if Err is set and it was not read.
type Sample struct {
	Port *topology.Port `json:"port"`
	// Time is when the port's errors were read.
	Time time.Time `json:"time,omitzero"`
	// Err is the first reason for which a part could not be read.
	Err error `json:"-"`

	Link  *LinkErrors `json:"link,omitempty"`
	Bits  *BitErrors  `json:"bits,omitempty"`
	FEC   *FEC        `json:"fec,omitempty"`
	Cable *Cable      `json:"cable,omitempty"`
}

// MarshalJSON writes the fields, and Err as "error".
func (s Sample) MarshalJSON() ([]byte, error) {
	type fields Sample
	return json.Marshal(struct {
		fields
		Error string `json:"error,omitempty"`
	}{fields(s), errorText(s.Err)})
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// LinkErrors holds those of the standard port counters that only a bad link raises. Every device has them.
type LinkErrors struct {
	Symbol     uint64 `json:"symbol_errors"`
	Receive    uint64 `json:"rcv_errors"`
	Recoveries uint64 `json:"link_error_recoveries"`
	Downs      uint64 `json:"link_downed"`
	// Stopped is set if one of them is at its highest value, and counts no more until it is reset.
	Stopped bool `json:"stopped,omitempty"`
}

// BitErrors holds what the physical layer has counted since it was last cleared.
type BitErrors struct {
	// Period is the time since then, and Received the number of bits, idle ones included.
	Period   time.Duration `json:"period_ns"`
	Received uint64        `json:"received"`
	// Raw, Effective and Symbol count wrong bits. Lanes divides Raw by physical lane.
	Raw       uint64   `json:"raw"`
	Effective uint64   `json:"effective"`
	Symbol    uint64   `json:"symbol"`
	Lanes     []uint64 `json:"lanes,omitempty"`
	// The rates are the device's own, to one digit, and are averages over Period.
	// Those of a [Verdict] are recent, and so show a change sooner.
	RawRate       BER `json:"raw_rate"`
	EffectiveRate BER `json:"effective_rate"`
	SymbolRate    BER `json:"symbol_rate"`
}

// FEC describes the forward error correction of a link at FDR or faster.
type FEC struct {
	Mode FECMode `json:"mode"`
	// Counters is nil if the device has none for this mode.
	Counters *FECCounters `json:"counters,omitempty"`
}

// FECCounters holds the standard counters of error correction. They have 32 bits, and stop at their highest value.
type FECCounters struct {
	CorrectedBlocks     uint64 `json:"corrected_blocks"`
	UncorrectableBlocks uint64 `json:"uncorrectable_blocks"`
	// Corrected counts symbols with a Reed-Solomon code, and blocks with the Fire code.
	// Lanes divides it by physical lane.
	Corrected uint64   `json:"corrected"`
	Lanes     []uint64 `json:"lanes,omitempty"`
	// Stopped is set if Corrected counts no more.
	Stopped bool `json:"stopped,omitempty"`
}

// CableKind tells how a cable carries its signal.
type CableKind string

// The kinds of cable.
const (
	PassiveCopper CableKind = "passive copper"
	// ActiveCable is of copper or fibre, with its transceivers attached.
	ActiveCable CableKind = "active cable"
	// Transceiver is a module with a fibre that can be unplugged. Each end then has a serial of its own.
	Transceiver CableKind = "transceiver"
)

// Cable is what the cable or transceiver in a port says of itself. Its texts can hold any bytes.
type Cable struct {
	// Kind is empty if the device does not know it.
	Kind     CableKind `json:"kind,omitempty"`
	Vendor   string    `json:"vendor"`
	Part     string    `json:"part"`
	Revision string    `json:"revision"`
	Serial   string    `json:"serial"`
	// Firmware is nil for a cable that has none, and Length for a transceiver.
	Firmware *Version `json:"firmware,omitempty"`
	Length   *Metres  `json:"length_m,omitempty"`
	// Temperature and the powers, one for each lane in use, are nil if the module does not measure them.
	Temperature *Celsius     `json:"temperature_c,omitempty"`
	RxPower     []Microwatts `json:"rx_power_uw,omitempty"`
	TxPower     []Microwatts `json:"tx_power_uw,omitempty"`
	// MaxTemperature and MinRxPower are the module's own alarm thresholds.
	MaxTemperature *Celsius    `json:"max_temperature_c,omitempty"`
	MinRxPower     *Microwatts `json:"min_rx_power_uw,omitempty"`
}

// String gives all that is known of the cable in one line. It is safe to print.
func (c Cable) String() string {
	text := fmt.Appendf(nil, "%s %q %q, serial %q", cmp.Or(c.Kind, "cable"), c.Vendor, c.Part, c.Serial)
	if c.Length != nil {
		text = fmt.Appendf(text, ", %v", c.Length)
	}
	if c.Firmware != nil {
		text = fmt.Appendf(text, ", firmware %v", c.Firmware)
	}
	if c.Temperature != nil {
		text = fmt.Appendf(text, ", %v", c.Temperature)
	}
	if c.RxPower != nil {
		text = fmt.Appendf(text, ", receives %v", c.RxPower)
	}
	if c.TxPower != nil {
		text = fmt.Appendf(text, ", sends %v", c.TxPower)
	}
	return string(text)
}

// Device is what a switch or an adapter said of itself. A part is nil if the device lacks it.
type Device struct {
	Node *topology.Node `json:"node"`
	// Err is the first reason for which a part could not be read.
	Err error `json:"-"`

	Firmware *Firmware `json:"firmware,omitempty"`
	// Temperature is that of the chip.
	Temperature *Celsius `json:"temperature_c,omitempty"`
}

// MarshalJSON writes the fields, and Err as "error".
func (d Device) MarshalJSON() ([]byte, error) {
	type fields Device
	return json.Marshal(struct {
		fields
		Error string `json:"error,omitempty"`
	}{fields(d), errorText(d.Err)})
}

// String gives the node and all that is known of it in one line. It is safe to print.
func (d Device) String() string {
	var parts []string
	if d.Firmware != nil {
		parts = append(parts, fmt.Sprintf("firmware %v, PSID %q", d.Firmware.Version, d.Firmware.PSID))
	}
	if d.Temperature != nil {
		parts = append(parts, d.Temperature.String())
	}
	if d.Err != nil {
		parts = append(parts, d.Err.Error())
	}
	return fmt.Sprintf("%v: %s", d.Node, cmp.Or(strings.Join(parts, ", "), "tells no firmware version"))
}

// Firmware identifies what a device runs.
type Firmware struct {
	Version Version `json:"version"`
	// PSID names the model of the board. Devices with one PSID take the same firmware image.
	PSID string `json:"psid"`
}
