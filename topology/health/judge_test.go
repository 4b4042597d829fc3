package health_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/health"
)

// watch scans n times, a minute apart, and calls between before each pause.
func (r *rig) watch(n int, between func(i int)) (scans []*health.Scan) {
	for i := range n {
		scans = append(scans, r.scan())
		between(i)
		time.Sleep(time.Minute)
	}
	return scans
}

func TestEachSymptom(t *testing.T) {
	once := func(do func(*rig)) func(*rig, int) {
		return func(r *rig, i int) {
			if i == 3 {
				do(r)
			}
		}
	}
	decay := func(rate health.BER, tenfold time.Duration) func(*rig, int) {
		return func(r *rig, i int) {
			if i == 0 {
				r.Decay(r.trunk, rate, tenfold)
			}
		}
	}
	flap := func(r *rig) {
		r.Cut(r.trunk)
		r.Restore(r.trunk)
		r.Configure(r.fabric.Local)
	}
	standardOnly := vendor(func(v *testfabric.Vendor) { v.Class = false })
	for name, c := range map[string]struct {
		options testfabric.Options
		between func(r *rig, i int)
		want    string
	}{
		"sound":      {between: func(*rig, int) {}, want: "healthy"},
		"one reboot": {between: once(func(r *rig) { r.Reboot(r.trunk.Peer.Node); r.Configure(r.fabric.Local) }), want: "healthy"},
		"one burst":  {between: once(func(r *rig) { r.Count(r.trunk, counters.SymbolErrors, 5000) }), want: "degraded symbol-errors"},
		"a jump":     {between: once(func(r *rig) { r.Decay(r.trunk, 1e-5, 0) }), want: "healthy"},
		"bad":        {between: decay(1e-3, 0), want: "failing symbol-errors raw-errors effective-errors"},
		"no margin":  {between: decay(5e-5, 0), want: "degraded near-limit"},
		"rising":     {between: decay(1e-9, 4*time.Minute), want: "degraded rising-errors"},
		"rising far": {between: decay(1e-8, 2*time.Minute), want: "failing rising-errors"},
		"flaps":      {between: func(r *rig, _ int) { flap(r) }, want: "degraded flapping"},
		"flaps more": {between: func(r *rig, _ int) { flap(r); flap(r) }, want: "failing flapping"},
		"pulled":     {between: once(func(r *rig) { r.Cut(r.trunk); r.Configure(r.fabric.Local) }), want: "degraded link-down"},
		"retrained": {want: "degraded below-ability", between: once(func(r *rig) {
			r.Degrade(r.trunk, mad.Width1x, mad.SDR)
			r.Configure(r.fabric.Local)
			r.fabric = r.Topology()
		})},
		"dim and hot": {want: "degraded hot-module low-light", between: once(func(r *rig) {
			cable := r.read(r.trunk).Cable
			cable.RxPower[2], *cable.Temperature = 40, 85
			r.SetCable(r.trunk, *cable)
		})},
		"replaced": {want: "healthy", between: func(r *rig, i int) {
			decay(1e-3, 0)(r, i)
			if i == 5 {
				r.Cable(r.trunk, r.trunk.Peer)
				r.Configure(r.fabric.Local)
			}
		}},
		"rising, by standard counters": {standardOnly, decay(1e-8, 2*time.Minute), "failing rising-errors"},
		"bad, by standard counters":    {standardOnly, func(r *rig, _ int) { r.Count(r.trunk, counters.RcvErrors, 100) }, "failing symbol-errors"},
		"stopped":                      {standardOnly, once(func(r *rig) { r.Count(r.trunk, counters.SymbolErrors, 1e6) }), "degraded symbol-errors stopped-counter"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, "ft2-16", c.options, func(t *testing.T, r *rig) {
				verdicts := health.Judge(r.watch(8, func(i int) { c.between(r, i) })...)
				got := verdicts[0].State.String()
				for _, e := range verdicts[0].Evidence {
					got += " " + string(e.Symptom)
				}
				assert.Equal(t, c.want, got, verdicts[0].String())
				assert.Equal(t, health.Healthy, verdicts[1].State)
				if verdicts[0].State != health.Healthy {
					assert.Equal(t, r.trunk.String(), verdicts[0].Ends[0].Port.String())
				}
			})
		})
	}
}

func TestLimitsCanBeSetAndTheCrossingIsExtrapolated(t *testing.T) {
	simulate(t, "ft2-16", testfabric.Options{}, func(t *testing.T, r *rig) {
		r.Decay(r.trunk, 1e-8, 5*time.Minute)
		crossing := time.Now().Add(15 * time.Minute)
		scans := r.watch(9, func(int) {})
		verdict := health.Limits{Raw: 1e-5}.Judge(scans...)[0]
		assert.Equal(t, health.Failing, verdict.State)
		assert.WithinDuration(t, crossing, verdict.Evidence[0].Extrapolated, 10*time.Second)
		assert.Contains(t, verdict.String(), "rising tenfold every 5 minutes; by extrapolation it passes the limit of 1.0e-05 in about 7 minutes")
		assert.Contains(t, verdict.String(), fmt.Sprintf("(serial %q)", r.read(r.trunk).Cable.Serial))
		assert.Equal(t, health.Degraded, health.Limits{Raw: 1e-5, Horizon: time.Minute}.Judge(scans...)[0].State)
		assert.Equal(t, health.Degraded, health.Judge(scans...)[0].State)

		r.Decay(r.trunk, 1e-3, 0)
		time.Sleep(time.Minute)
		verdict = health.Judge(r.scan())[0]
		assert.Equal(t, health.Degraded, verdict.State, "one scan cannot tell when the errors were")
		assert.Contains(t, verdict.String(), "since the counters were cleared")
	})
}

// The limits are where a code with independent errors leaves about 1e-15.
func TestRawLimitsFollowFromTheCodes(t *testing.T) {
	for mode, code := range map[health.FECMode]struct{ symbols, correctable int }{health.RS528: {528, 7}, health.RS271: {271, 7}, health.RS544: {544, 15}} {
		wrong := 1 - math.Pow(1-float64(mode.RawLimit()), 10)
		chance, left := math.Pow(1-wrong, float64(code.symbols)), 0.0
		for k := 1; k <= code.symbols; k++ {
			chance *= float64(code.symbols-k+1) / float64(k) * wrong / (1 - wrong)
			if k > code.correctable {
				left += chance * float64(k) / float64(10*code.symbols)
			}
		}
		assert.InDelta(t, -15, math.Log10(left), 1, mode)
	}
}

// Scans are half an hour apart. The cables rise tenfold in 1.5 to 6 hours, and midway every link has a burst of two hours.
func TestTenDecayingCablesAmongThoseOf1024Hosts(t *testing.T) {
	skipUnlessLarge(t)
	seed, _ := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	simulate(t, "ft2-1k", testfabric.Options{Seed: seed}, func(t *testing.T, r *rig) {
		const pause, burstFrom, burstTo = 30 * time.Minute, 16, 20
		noise := testfabric.Noise{Wander: 0.1}
		r.SetNoise(noise)
		decaying := r.decayTen(seed)
		var history health.History
		named := map[*topology.Port]bool{}
		for round := 0; len(named) < len(decaying); round++ {
			require.Less(t, round, 100)
			history.Add(r.scan().Samples...)
			for _, v := range (health.Limits{}).JudgeHistory(&history, r.fabric) {
				port := v.Ends[0].Port
				if !decaying[port] {
					port = port.Peer
				}
				if disturbed := round > burstFrom && round <= burstTo+5; !decaying[port] && v.State != health.Healthy && (!disturbed || v.State == health.Failing) {
					require.Fail(t, "a sound cable is blamed", "round %d: %v", round, v)
				}
				if v.State == health.Failing && !named[port] {
					named[port] = true
					t.Log("round", round, "at", r.RawRate(port))
					assert.Less(t, r.RawRate(port), health.RS544.RawLimit(), v.String())
				}
			}
			if round == burstFrom || round == burstTo {
				noise.Interference = 1e-3 - noise.Interference
				r.SetNoise(noise)
			}
			time.Sleep(pause)
		}
	})
}

func (r *rig) decayTen(seed uint64) map[*topology.Port]bool {
	var ports []*topology.Port
	for a, b := range r.fabric.Links() {
		ports = append(ports, a, b)
	}
	random, decaying := rand.New(rand.NewPCG(seed, 0)), map[*topology.Port]bool{}
	for len(decaying) < 10 {
		if port := ports[random.IntN(len(ports))]; !decaying[port] && !decaying[port.Peer] {
			r.Decay(port, 1e-8, time.Duration(3+len(decaying))*30*time.Minute)
			decaying[port] = true
		}
	}
	return decaying
}
