package health_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

// follow feeds one link the raw rates that decades gives, a minute apart, until stop returns true.
func follow(t *testing.T, decades func(minute int) float64, stop func(minute int, v health.Verdict) bool) {
	fabric, err := topology.Generate(topology.TwoLevel{Leaves: 1, Hosts: 1}, topology.GenerateOptions{})
	require.NoError(t, err)
	var history health.History
	var bits health.BitErrors
	for minute := 0; ; minute++ {
		const perMinute = 60 * 400e9
		bits.Received += perMinute
		bits.Raw += uint64(perMinute * math.Pow(10, decades(minute)))
		at := time.Unix(60*int64(minute), 0)
		history.Add(health.Sample{Port: fabric.Local, Time: at, Link: &health.LinkErrors{}, Bits: new(bits)},
			health.Sample{Port: fabric.Local.Peer, Time: at, Link: &health.LinkErrors{}})
		if stop(minute, health.Limits{}.JudgeHistory(&history, fabric)[0]) {
			return
		}
	}
}

func TestADecayOfAnySpeedIsFailingBeforeItsLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for tenfold := 2.0; tenfold < 4000; tenfold *= 1.4 {
		start := 20 + random.IntN(100)
		rate := func(minute int) float64 { return -8 + float64(max(minute-start, 0))/tenfold }
		follow(t, func(minute int) float64 { return rate(minute) + 0.15*random.NormFloat64() }, func(minute int, v health.Verdict) bool {
			require.Less(t, rate(minute), math.Log10(2e-4), "tenfold in %.0f samples", tenfold)
			return v.State == health.Failing
		})
	}
}

func TestABurstDoesNotHideTheDecayThatItInterrupts(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for tenfold := 6.0; tenfold < 15; tenfold += 0.25 {
		const burstFrom, burstTo = 8, 13
		rate := func(minute int) float64 { return -8 + float64(minute)/tenfold }
		follow(t, func(minute int) float64 {
			if minute >= burstFrom && minute < burstTo {
				return -3
			}
			return rate(minute) + 0.1*random.NormFloat64()
		}, func(minute int, v health.Verdict) bool {
			require.Less(t, rate(minute), math.Log10(2e-5), "tenfold in %.2f samples", tenfold)
			return minute >= burstTo+5 && v.State == health.Failing
		})
	}
}

func TestARateThatOnlyWandersNearItsLimitIsNotFailing(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	follow(t, func(int) float64 { return math.Log10(4e-5) + 0.1*random.NormFloat64() }, func(minute int, v health.Verdict) bool {
		require.NotEqual(t, health.Failing, v.State, "minute %d: %v", minute, v)
		return minute == 1000
	})
}

func TestNoiseBurstsAndJumpsAreNoRise(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	level, until := -8.0, 0
	follow(t, func(minute int) float64 {
		if minute >= until { // the rate keeps leaving its usual value for another, and coming back
			until = minute + 1 + random.IntN(40)
			level = map[bool]float64{true: -8 + 2.5*random.Float64(), false: -8}[level == -8]
		}
		return level + 0.1*random.NormFloat64()
	}, func(minute int, v health.Verdict) bool {
		assert.NotEqual(t, health.Failing, v.State, "minute %d: %v", minute, v)
		return minute == 50_000 || t.Failed()
	})
}
