package health

import (
	"fmt"
	"math"
)

// BER is a bit error rate: wrong bits for each bit that was received.
type BER float64

// String gives two digits and an exponent, such as "2.5e-07".
func (r BER) String() string {
	if r == 0 {
		return "0"
	}
	return fmt.Sprintf("%.1e", float64(r))
}

// Celsius is a temperature.
type Celsius float64

// String gives the form "54.5 °C".
func (c Celsius) String() string { return fmt.Sprintf("%.1f °C", float64(c)) }

// Metres is a length.
type Metres float64

// String gives the form "1.5 m".
func (m Metres) String() string { return fmt.Sprintf("%.4g m", float64(m)) }

// Microwatts is an optical power.
type Microwatts float64

// DBm returns the power in decibels above one milliwatt. No light gives -40, as in the vendor's tools.
func (p Microwatts) DBm() float64 { return 10 * math.Log10(max(float64(p), 0.1)/1000) }

// String gives the form "-2.5 dBm".
func (p Microwatts) String() string { return fmt.Sprintf("%.1f dBm", p.DBm()) }

// FECMode is the code by which a link corrects errors.
type FECMode uint16

// The modes. A Reed-Solomon code is named by the number of symbols in its block.
const (
	NoFEC FECMode = iota
	FireCode
	RS528
	RS271
	RS544
)

// String gives a name such as "RS(544,514)", or the number of a mode that is the vendor's own.
func (m FECMode) String() string {
	if m > RS544 {
		return fmt.Sprintf("mode %d", uint16(m))
	}
	return [...]string{"none", "Fire code", "RS(528,514)", "RS(271,257)", "RS(544,514)"}[m]
}

// MarshalText writes what String gives.
func (m FECMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// Version is that of a device's firmware.
type Version struct{ Major, Minor, Subminor uint32 }

// String gives the form "28.39.1002".
func (v Version) String() string { return fmt.Sprintf("%d.%d.%04d", v.Major, v.Minor, v.Subminor) }

// MarshalText writes what String gives.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }
