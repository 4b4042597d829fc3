package testfabric

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/health"
)

// receiver is what a port's physical layer gets and counts. A port has none until it is first read
// or disturbed, and it is brought up to date only then, so time costs nothing.
type receiver struct {
	// The raw error rate is base at since, and from then on rises tenfold in each tenfold, unless that is 0.
	base    float64
	since   time.Time
	tenfold time.Duration
	sound   bool          // base is that of a new cable
	cable   *health.Cable // nil for the default
	random  rand.PCG

	updated, cleared time.Time
	// registers and standard are cleared apart, as their attributes are.
	registers, standard bitTally
}

type bitTally struct{ bits, raw, effective, lostBlocks float64 }

func (t *bitTally) add(more bitTally) {
	*t = bitTally{t.bits + more.bits, t.raw + more.raw, t.effective + more.effective, t.lostBlocks + more.lostBlocks}
}

// Noise is what disturbs every link.
type Noise struct {
	// Wander is the standard deviation, in decades, by which each raw error rate varies between two readings.
	Wander float64
	// Interference is added to every raw error rate.
	Interference health.BER
}

// SetNoise replaces the noise on all links.
func (f *Fabric) SetNoise(noise Noise) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i := range f.nodes {
		for j := range f.nodes[i].ports[1:] {
			f.receiver(&f.nodes[i].ports[j+1])
		}
	}
	f.noise = noise
}

// Decay sets the raw error rate at which p receives, and has it rise tenfold in each period from now on. With
// a period of 0 it stays as it is. A new cable ends that. Errors that the link's code cannot correct follow from the rate.
func (f *Fabric) Decay(p *topology.Port, rate health.BER, tenfold time.Duration) {
	f.changePort(p, func(p *port) {
		r := f.receiver(p)
		r.base, r.since, r.tenfold, r.sound = float64(rate), time.Now(), tenfold, false
	})
}

// RawRate returns the raw error rate at which p receives now, without the noise.
func (f *Fabric) RawRate(p *topology.Port) (rate health.BER) {
	f.changePort(p, func(p *port) { rate = health.BER(f.receiver(p).rateAt(time.Now())) })
	return rate
}

func (r *receiver) rateAt(t time.Time) float64 {
	const worst = 1e-2 // A real link would have gone down long before.
	if r.tenfold <= 0 || r.base == 0 {
		return min(r.base, worst)
	}
	return min(r.base*math.Pow(10, float64(t.Sub(r.since))/float64(r.tenfold)), worst)
}

// fec returns the code of p's link.
func (p *port) fec() health.FECMode {
	switch {
	case p.far() == nil || p.speed < mad.EDR:
		return health.NoFEC
	case p.speed == mad.EDR:
		return health.RS528
	default:
		return health.RS544
	}
}

// renew draws the raw error rate of a sound cable, which is higher at the speeds that have four signal levels.
func (r *receiver) renew(p *port) {
	lowest := 1e-11
	if p.speeds >= mad.HDR {
		lowest = 1e-9
	}
	r.base, r.tenfold, r.sound, r.cable = lowest*math.Pow(100, rand.New(&r.random).Float64()), 0, true, nil
}

// receiver returns p's receiver, up to date.
func (f *Fabric) receiver(p *port) *receiver {
	if p.receiver == nil {
		r := &receiver{updated: p.node.booted, cleared: p.node.booted}
		r.random.Seed(f.options.Seed, uint64(p.node.source.Index())<<8|uint64(p.number))
		r.renew(p)
		p.receiver = r
	}
	f.advance(p)
	return p.receiver
}

// advance counts what p has received since its last update.
func (f *Fabric) advance(p *port) {
	r := p.receiver
	if r == nil {
		return
	}
	from, elapsed := r.updated, time.Since(r.updated)
	r.updated = from.Add(elapsed)
	if p.far() == nil || elapsed <= 0 {
		return
	}
	steps := 1
	if r.tenfold > 0 {
		steps = min(1+int(20*float64(elapsed)/float64(r.tenfold)), 200)
	}
	step, wander := elapsed/time.Duration(steps), math.Pow(10, f.noise.Wander*rand.New(&r.random).NormFloat64())
	bits := 1e6 * float64(mad.LinkRate(p.info.LinkWidthActive, p.speed).Mbps()) * step.Seconds()
	before := r.registers.effective
	for i := range steps {
		rate := r.rateAt(from.Add(step*time.Duration(i)+step/2))*wander + float64(f.noise.Interference)
		if p.fec() == health.NoFEC && r.sound {
			rate = float64(f.noise.Interference) // At the speeds that need no code, a sound cable has no errors.
		}
		got := receive(p.fec(), bits, min(rate, 0.5))
		r.registers.add(got)
		r.standard.add(got)
	}
	// Nothing is retransmitted, so what is left after correction are symbol errors.
	if n := whole(r.registers.effective) - whole(before); n > 0 {
		p.count(counters.SymbolErrors, n)
	}
}

// whole returns the whole part of n, or the highest value that it can.
func whole(n float64) uint64 { return uint64(min(n, 1<<63)) }

const bitsPerSymbol = 10

// reedSolomon returns the number of symbols in a block of a code, and how many of them it can correct.
func reedSolomon(mode health.FECMode) (symbols, correctable float64) {
	if mode == health.RS528 {
		return 528, 7
	}
	return 544, 15
}

// receive returns the expected counts for bits that arrive with independent errors.
func receive(mode health.FECMode, bits, rate float64) bitTally {
	switch {
	case rate <= 0:
		return bitTally{bits: bits}
	case mode == health.NoFEC:
		return bitTally{bits: bits, raw: bits * rate, effective: bits * rate}
	}
	n, t := reedSolomon(mode)
	wrong := -math.Expm1(bitsPerSymbol * math.Log1p(-rate)) // the chance that a symbol is wrong
	lgamma := func(x float64) float64 { value, _ := math.Lgamma(x); return value }
	got, blocks := bitTally{bits: bits, raw: bits * rate}, bits/(n*bitsPerSymbol)
	for k := t + 1; k <= n; k++ {
		share := math.Exp(lgamma(n+1) - lgamma(k+1) - lgamma(n-k+1) + k*math.Log(wrong) + (n-k)*math.Log1p(-wrong))
		got.lostBlocks, got.effective = got.lostBlocks+share*blocks, got.effective+k*share*blocks
		if k > n*wrong && share*blocks < 1e-6*max(got.lostBlocks, 1) {
			break
		}
	}
	return got
}

// clear starts the counts afresh, as after a restart. The cable stays as it is.
func (r *receiver) clear() {
	if r != nil {
		r.registers, r.standard, r.updated, r.cleared = bitTally{}, bitTally{}, time.Now(), time.Now()
	}
}

func (r *request) fecCounters() mad.Status {
	var c mad.PortExtendedSpeedsCounters
	_ = c.Decode(r.payload)
	p := r.node.port(c.PortSelect)
	switch {
	case !r.to.end().info.CapabilityMask.Has(mad.CapExtendedSpeeds):
		return mad.StatusUnsupportedAttribute
	case p == nil || p.number == 0:
		return mad.StatusInvalidValue
	}
	tally := &r.fabric.receiver(p).standard
	if r.set && c.CounterSelect != 0 {
		*tally = bitTally{}
	}
	c = mad.PortExtendedSpeedsCounters{PortSelect: c.PortSelect, CounterSelect: c.CounterSelect}
	if p.fec() != health.NoFEC && r.node.device.PerformanceCaps&mad.PerfCapRSFEC != 0 {
		corrected := max(tally.raw-tally.effective, 0)
		for lane, n := range spreadOverLanes(corrected, p.info.LinkWidthActive) {
			c.Correctable[lane] = saturate[uint32](n)
		}
		c.CorrectedSymbols, c.UncorrectableBlocks = saturate[uint32](whole(corrected)), saturate[uint32](whole(tally.lostBlocks))
		c.CorrectableBlocks = saturate[uint32](whole(0.9 * corrected)) // Some blocks have several errors.
	}
	c.Append(r.blank())
	return mad.StatusOK
}

// spreadOverLanes gives each lane a different share, so that a reader which mixes them up is found out.
func spreadOverLanes(total float64, width mad.Width) []uint64 {
	lanes := make([]uint64, width.Lanes())
	for i := range lanes {
		lanes[i] = whole(total * float64(2*(i+1)) / float64(len(lanes)*(len(lanes)+1)))
	}
	return lanes
}
