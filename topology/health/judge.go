package health

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ibkit/ibkit/topology"
)

// Limits says what makes a link degraded or failing. A field that is zero has its default.
type Limits struct {
	// Symbol and Effective are the highest rates of a healthy link. Both are 1e-12 by default,
	// which is the threshold that NVIDIA's manual gives for the bit error test of ibdiagnet.
	Symbol, Effective BER
	// Raw is the highest raw rate. By default it is the rate at which the link's code would
	// leave about 1e-15 if errors were independent: see [FECMode.RawLimit].
	Raw BER
	// Horizon is how far ahead a rising raw rate is extrapolated: 24 hours. A link is failing if the
	// rate would pass its limit within that time, and has already reached a hundredth of it.
	Horizon time.Duration
	// A link that goes down Flaps times within FlapPeriod is degraded, and one that does so three times
	// as often is failing. The defaults are 3 and an hour, so that a host's restart counts for nothing.
	Flaps      int
	FlapPeriod time.Duration
	// Widespread is the share of all links, from 0 to 1, above which a symptom
	// makes no link failing: 0.1. Up to 16 links are never widespread.
	Widespread float64
}

// RawLimit returns the default of [Limits.Raw] for a link with this code. Without a
// Reed-Solomon code the effective rate decides, so it is then that of the strongest code.
func (m FECMode) RawLimit() BER {
	switch m {
	case RS528:
		return 2e-5
	case RS271:
		return 4e-5
	default:
		return 2e-4
	}
}

const (
	// confirmations is in how many of the recent intervals a rate must be too high before the link is failing.
	confirmations = 3
	// fewestOverLimit is how many errors an interval needs to count as above a limit. In a short one, a single error would be.
	fewestOverLimit = 3
	// The shares of the raw limit from which a link is near it, a rise can make it failing, and a rise is worth telling.
	nearShare, failingShare, risingShare = 1e-1, 1e-2, 1e-5
	fewestWidespread                     = 16
)

var errNoCounters = errors.New("no sample has its counters")

// Judge is [Limits.Judge] with the default limits.
func Judge(scans ...*Scan) []Verdict { return Limits{}.Judge(scans...) }

// Judge returns a verdict for each link of the last scan's fabric, worst first. The scans must be in
// the order in which they were made. It is a pure function of them.
func (l Limits) Judge(scans ...*Scan) []Verdict {
	if len(scans) == 0 {
		return nil
	}
	var history History
	for _, scan := range scans {
		history.Add(scan.Samples...)
	}
	return l.JudgeHistory(&history, scans[len(scans)-1].Fabric)
}

// JudgeHistory returns a verdict for each link of fabric, worst first, and changes nothing.
//
// A rate that was above its limit in one of the last five intervals between samples makes a link
// degraded. In three of them it makes the link failing, so a single burst of errors condemns no cable.
func (l Limits) JudgeHistory(history *History, fabric *topology.Fabric) []Verdict {
	l.Symbol, l.Effective = cmp.Or(l.Symbol, 1e-12), cmp.Or(l.Effective, 1e-12)
	l.Horizon, l.Widespread = cmp.Or(l.Horizon, 24*time.Hour), cmp.Or(l.Widespread, 0.1)
	l.Flaps, l.FlapPeriod = cmp.Or(max(l.Flaps, 0), 3), cmp.Or(l.FlapPeriod, time.Hour)
	var verdicts []Verdict
	for a, b := range fabric.Links() {
		var v Verdict
		if enabled, _ := a.Ability(); enabled.Exceeds(a) {
			v.Evidence = append(v.Evidence, newEvidence(BelowAbility, Degraded, a, "runs at %v %v, and both ends can do %v", a.Width, a.Speed, enabled))
		}
		for i, port := range [...]*topology.Port{a, b} {
			j := judgement{Limits: l, port: port, record: history.ports[keyOf(port)], verdict: &v}
			v.Ends[i] = j.judge()
		}
		verdicts = append(verdicts, v)
	}
	l.spareWidespread(verdicts)
	for i := range verdicts {
		verdicts[i].conclude()
	}
	slices.SortStableFunc(verdicts, worstFirst)
	return verdicts
}

// spareWidespread keeps a cause that many links share, such as failed cooling, from condemning them all.
func (l Limits) spareWidespread(verdicts []Verdict) {
	threshold := max(fewestWidespread, int(l.Widespread*float64(len(verdicts))))
	for _, symptom := range []Symptom{SymbolErrors, EffectiveErrors, RawErrors, RisingErrors, Flapping} {
		var affected []*Verdict
		for i := range verdicts {
			if verdicts[i].Has(symptom) {
				affected = append(affected, &verdicts[i])
			}
		}
		if len(affected) <= threshold {
			continue
		}
		for _, v := range affected {
			for i := range v.Evidence {
				if e := &v.Evidence[i]; e.Symptom == symptom {
					e.State, e.Widespread = min(e.State, Degraded), true
					e.Text += fmt.Sprintf("; %d links have this, so look for a common cause", len(affected))
				}
			}
		}
	}
}

// judgement gathers the evidence at one end of a link.
type judgement struct {
	Limits
	port    *topology.Port
	record  *record
	verdict *Verdict
}

func (j *judgement) note(symptom Symptom, state State, format string, args ...any) *Evidence {
	j.verdict.Evidence = append(j.verdict.Evidence, newEvidence(symptom, state, j.port, format, args...))
	return &j.verdict.Evidence[len(j.verdict.Evidence)-1]
}

func (j *judgement) judge() End {
	end, r := End{Port: j.port}, j.record
	if r == nil || r.last.Link != nil && r.peer != keyOf(j.port.Peer) {
		j.note(Unread, Unknown, "not read yet")
		return end
	}
	if r.err != nil {
		j.note(Unread, Unknown, "not read: %v", r.err)
	}
	if r.last.Link == nil {
		return end
	}
	if j.Raw == 0 {
		j.Raw = cmp.Or(r.fec, &FEC{}).Mode.RawLimit()
	}
	j.judgeRates()
	j.judgeRise()
	j.judgeFlaps()
	if r.cable != nil {
		end.Serial = r.cable.Serial
		j.judgeModule(r.cable)
	}
	if len(r.recent) == 0 {
		return end
	}
	for i, rate := range [rateCount]**BER{raw: &end.Raw, effective: &end.Effective, symbol: &end.Symbol} {
		if c := r.recent[len(r.recent)-1].counts[i]; c.bits > 0 {
			*rate = new(c.rate())
		}
	}
	return end
}

// above returns in how many of the recent intervals a rate was above a limit, and its highest value.
func (j *judgement) above(rate int, limit BER) (intervals int, highest BER) {
	for _, interval := range j.record.recent {
		if c := interval.counts[rate]; c.bits > 0 && c.errors >= fewestOverLimit && c.rate() > limit {
			intervals, highest = intervals+1, max(highest, c.rate())
		}
	}
	return intervals, highest
}

func (j *judgement) judgeRates() {
	recent := j.record.recent
	for _, check := range [...]struct {
		rate    int
		name    string
		limit   BER
		symptom Symptom
		worst   State
	}{
		{symbol, "symbol", j.Symbol, SymbolErrors, Failing},
		// Retransmission may yet hide these errors. If it does not, they are symbol errors too.
		{effective, "effective", j.Effective, EffectiveErrors, Degraded},
		{raw, "raw", j.Raw, RawErrors, Failing},
	} {
		switch n, highest := j.above(check.rate, check.limit); {
		case n == 0:
		case recent[0].sinceCleared:
			j.note(check.symptom, Degraded, "%s error rate %v since the counters were cleared; the limit is %v", check.name, highest, check.limit)
		default:
			e := j.note(check.symptom, Degraded, "%s error rate up to %v, above the limit of %v in %d of the last %d intervals",
				check.name, highest, check.limit, n, len(recent))
			if n >= confirmations {
				e.State = check.worst
			}
		}
	}
	if n, highest := j.above(raw, nearShare*j.Raw); n > 0 && n >= min(confirmations, len(recent)) && highest <= j.Raw {
		j.note(NearLimit, Degraded, "raw error rate up to %v, near the limit of %v", highest, j.Raw)
	}
	// The physical layer's own counters stand in for all but the count of link downs.
	if last := &j.record.last; last.Link.Stopped && (last.Bits == nil || last.Link.Downs == math.MaxUint8) {
		j.note(StoppedCounter, Degraded, "an error counter has stopped at its highest value: reset the port's counters")
	}
}

func (j *judgement) judgeRise() {
	rise, rising := j.record.trend.rise(nearShare * j.Raw)
	if !rising || rise.rate < risingShare*j.Raw || rise.rate > j.Raw {
		return
	}
	now, crossing := j.record.last.Time, rise.at.Add(rise.timeFor(float64(j.Raw/rise.rate)))
	state := Degraded
	if crossing.Sub(now) <= j.Horizon && rise.rateAt(now) >= failingShare*j.Raw {
		state = Failing
	}
	when := "about now"
	if left := crossing.Sub(now); left >= time.Second {
		when = "in about " + roughly(left)
	}
	j.note(RisingErrors, state, "raw error rate %v, rising tenfold every %s; by extrapolation it passes the limit of %v %s",
		rise.rate, roughly(rise.timeFor(10)), j.Raw, when).Extrapolated = crossing
}

// roughly gives a duration with no more precision than an estimate has.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d.Round(day)/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%.0f hours", d.Hours())
	case d >= 2*time.Minute:
		return fmt.Sprintf("%.0f minutes", d.Minutes())
	default:
		return fmt.Sprintf("%.0f s", d.Seconds())
	}
}

func (j *judgement) judgeFlaps() {
	if j.record.dark && !j.verdict.Has(LinkDown) {
		j.note(LinkDown, Degraded, "the link went down, and has received nothing since")
	}
	var downs uint64
	for _, f := range j.record.flaps {
		if j.record.last.Time.Sub(f.time) < j.FlapPeriod {
			downs += f.downs
		}
	}
	// Both ends count each time that the link goes down, so one of them speaks for it.
	if downs < uint64(j.Flaps) || j.verdict.Has(Flapping) {
		return
	}
	e := j.note(Flapping, Degraded, "the link went down %d times within %s", downs, roughly(j.FlapPeriod))
	if downs >= 3*uint64(j.Flaps) {
		e.State = Failing
	}
}

func (j *judgement) judgeModule(cable *Cable) {
	if cable.Temperature != nil && cable.MaxTemperature != nil && *cable.Temperature > *cable.MaxTemperature {
		j.note(HotModule, Degraded, "the module is at %v, above its limit of %v", *cable.Temperature, *cable.MaxTemperature)
	}
	for lane, power := range cable.RxPower {
		if cable.MinRxPower != nil && power < *cable.MinRxPower {
			j.note(LowLight, Degraded, "lane %d receives %v, below the module's limit of %v", lane, power, *cable.MinRxPower)
		}
	}
}
