package mad

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"
)

// MTU is the wire code of a maximum transfer unit. A larger code is a larger size.
type MTU uint8

// The MTUs, named by their size in bytes.
const (
	MTU256 MTU = iota + 1
	MTU512
	MTU1024
	MTU2048
	MTU4096
)

// ParseMTU reads a size such as "4096" or "4K", or a code from 1 to 5.
func ParseMTU(s string) (MTU, error) {
	digits, kilo := strings.CutSuffix(strings.ToUpper(s), "K")
	n, err := parseNumber(digits, 16)
	if kilo {
		n *= 1024
	}
	for m := MTU256; err == nil && m <= MTU4096; m++ {
		if n == uint64(m) || n == uint64(m.Bytes()) {
			return m, nil
		}
	}
	return 0, fmt.Errorf("invalid MTU %q: want 256, 512, 1024, 2048 or 4096, or a code from 1 to 5", s)
}

// Bytes returns the size, or 0 for a code that has none.
func (m MTU) Bytes() int {
	if m < MTU256 || m > MTU4096 {
		return 0
	}
	return 128 << m
}

// String gives the size in bytes.
func (m MTU) String() string {
	if m.Bytes() == 0 {
		return fmt.Sprintf("MTU(%d)", uint8(m))
	}
	return strconv.Itoa(m.Bytes())
}

// Rate is the wire code of a path's or a group's rate. The codes are not in
// order of speed: compare [Rate.Mbps].
type Rate uint8

// The rates, named in Gb/s.
const (
	Rate2_5 Rate = iota + 2
	Rate10
	Rate30
	Rate5
	Rate20
	Rate40
	Rate60
	Rate80
	Rate120
	Rate14
	Rate56
	Rate112
	Rate168
	Rate25
	Rate100
	Rate200
	Rate300
	Rate28
	Rate50
	Rate400
	Rate600
	Rate800
	Rate1200
)

var rateMbps = [...]int{
	Rate2_5: 2_500, Rate10: 10_000, Rate30: 30_000, Rate5: 5_000, Rate20: 20_000, Rate40: 40_000,
	Rate60: 60_000, Rate80: 80_000, Rate120: 120_000, Rate14: 14_000, Rate56: 56_000, Rate112: 112_000,
	Rate168: 168_000, Rate25: 25_000, Rate100: 100_000, Rate200: 200_000, Rate300: 300_000, Rate28: 28_000,
	Rate50: 50_000, Rate400: 400_000, Rate600: 600_000, Rate800: 800_000, Rate1200: 1_200_000,
}

// RateAtMost returns the fastest rate that does not exceed mbps, or 0 if all do.
func RateAtMost(mbps int) Rate {
	var best Rate
	for r := Rate2_5; r <= Rate1200; r++ {
		if r.Mbps() <= mbps && r.Mbps() > best.Mbps() {
			best = r
		}
	}
	return best
}

// LinkRate returns the rate of a link, or 0 if its width or speed is unknown.
func LinkRate(width Width, speed Speed) Rate { return RateAtMost(width.Lanes() * speed.LaneMbps()) }

// ParseRate reads a rate with its unit, such as "100G", "100Gb/s" or "2.5 Gbps".
// A bare number is a wire code, as in OpenSM's files: "12" is 56 Gb/s.
func ParseRate(s string) (Rate, error) {
	if code, err := parseNumber(s, 6); err == nil && Rate(code).Mbps() != 0 {
		return Rate(code), nil
	}
	for _, unit := range []string{"g", "gb", "gbps", "gb/s", "gb/sec", "gbit/s"} {
		number, ok := strings.CutSuffix(strings.ToLower(s), unit)
		for r := Rate2_5; ok && r <= Rate1200; r++ {
			if strings.TrimSpace(number) == r.gbps() {
				return r, nil
			}
		}
	}
	return 0, fmt.Errorf("invalid rate %q: want an InfiniBand rate with its unit, such as 100G, or a code from %d to %d",
		s, Rate2_5, Rate1200)
}

// Mbps returns the nominal rate in megabits a second, or 0 for a code that has none.
func (r Rate) Mbps() int {
	if int(r) >= len(rateMbps) {
		return 0
	}
	return rateMbps[r]
}

// Gbps is [Rate.Mbps] in Gb/s.
func (r Rate) Gbps() float64 { return float64(r.Mbps()) / 1000 }

func (r Rate) gbps() string { return strconv.FormatFloat(r.Gbps(), 'f', -1, 64) }

// String gives the rate in Gb/s.
func (r Rate) String() string {
	if r.Mbps() == 0 {
		return fmt.Sprintf("Rate(%d)", uint8(r))
	}
	return r.gbps() + " Gb/s"
}

// Lifetime is a time on InfiniBand's scale of 4.096 µs × 2^n.
type Lifetime uint8

// Duration returns the time that l stands for. Codes above 31 count as 31.
func (l Lifetime) Duration() time.Duration { return 4096 << min(l, 31) }

// VLCount is the wire code of a number of data lanes. A larger code is more lanes.
type VLCount uint8

// The lane counts.
const (
	VLs1 VLCount = iota + 1
	VLs2
	VLs4
	VLs8
	VLs15
)

// Lanes returns the number of data lanes, or 0 for a code that has none.
func (c VLCount) Lanes() int {
	if c < VLs1 || c > VLs15 {
		return 0
	}
	return min(1<<(c-1), 15)
}

// String gives the range of lanes, such as "VL0-7".
func (c VLCount) String() string {
	switch c.Lanes() {
	case 0:
		return fmt.Sprintf("VLCount(%d)", uint8(c))
	case 1:
		return "VL0"
	}
	return fmt.Sprintf("VL0-%d", c.Lanes()-1)
}

// Width is a link width, or a set of them, with PortInfo's bits.
type Width uint8

// The link widths.
const (
	Width1x Width = 1 << iota
	Width4x
	Width8x
	Width12x
	Width2x
)

var (
	widthNames = []string{"1x", "4x", "8x", "12x", "2x"}
	widthLanes = []int{1, 4, 8, 12, 2}
)

// ParseWidth reads a width such as "4x", or a set such as "1x|4x".
func ParseWidth(s string) (Width, error) { return parseSet[Width]("link width", s, widthNames) }

// Best returns the widest member of the set.
func (w Width) Best() Width {
	for _, one := range [...]Width{Width12x, Width8x, Width4x, Width2x, Width1x} {
		if w&one != 0 {
			return one
		}
	}
	return 0
}

// Lanes returns the lane count of the widest member, or 0 for the empty set.
func (w Width) Lanes() int { return highest(uint(w.Best()), widthLanes) }

// String gives "4x", or "1x|4x" for a set.
func (w Width) String() string { return formatSet(uint(w), widthNames) }

// MarshalText writes what String gives.
func (w Width) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads what [ParseWidth] reads.
func (w *Width) UnmarshalText(text []byte) error { return unmarshal(w, text, ParseWidth) }

// Speed is a lane speed, or a set of them. The wire spreads speeds over four
// fields; this type joins them, and a larger single Speed is a faster one.
type Speed uint16

// The lane speeds.
const (
	SDR Speed = 1 << iota
	DDR
	QDR
	FDR10
	FDR
	EDR
	HDR
	NDR
	XDR
)

var (
	speedNames = []string{"SDR", "DDR", "QDR", "FDR10", "FDR", "EDR", "HDR", "NDR", "XDR"}
	laneMbps   = []int{2_500, 5_000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000, 200_000}
)

// ParseSpeed reads a speed such as "HDR", or a set such as "EDR|HDR".
func ParseSpeed(s string) (Speed, error) { return parseSet[Speed]("link speed", s, speedNames) }

// Best returns the fastest member of the set.
func (s Speed) Best() Speed { return Speed(uint(1) << bits.Len(uint(s)) >> 1) }

// LaneMbps returns the nominal rate of one lane at the fastest member, or 0 for the empty set.
func (s Speed) LaneMbps() int { return highest(uint(s), laneMbps) }

// String gives "HDR", or "EDR|HDR" for a set.
func (s Speed) String() string { return formatSet(uint(s), speedNames) }

// MarshalText writes what String gives.
func (s Speed) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what [ParseSpeed] reads.
func (s *Speed) UnmarshalText(text []byte) error { return unmarshal(s, text, ParseSpeed) }

func highest(set uint, values []int) int {
	if i := bits.Len(set) - 1; i >= 0 && i < len(values) {
		return values[i]
	}
	return 0
}
