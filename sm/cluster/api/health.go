package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/doctor"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/topology/plaintext"
)

// healthRoutes serve the links' health and the doctor's findings.
type healthRoutes struct {
	*backend
	examiner *examiner
}

type healthView struct {
	State    health.State   `json:"state"`
	Evidence []evidenceView `json:"evidence"`
}

type evidenceView struct {
	Symptom health.Symptom `json:"symptom"`
	State   health.State   `json:"state"`
	Port    *portRef       `json:"port,omitzero"`
	Text    string         `json:"text"`
}

func viewHealth(verdict *health.Verdict) healthView {
	return healthView{verdict.State, viewAll(verdict.Evidence, func(e health.Evidence) evidenceView {
		return evidenceView{e.Symptom, e.State, referTo(e.Port), e.Text}
	})}
}

type verdictView struct {
	Time time.Time `json:"time"`
	healthView
	Ends []judgedEndView `json:"ends"`
}

type judgedEndView struct {
	Port      sm.LinkEnd  `json:"port"`
	Serial    string      `json:"serial,omitzero"`
	Raw       *health.BER `json:"raw_rate,omitzero"`
	Effective *health.BER `json:"effective_rate,omitzero"`
	Symbol    *health.BER `json:"symbol_rate,omitzero"`
}

func endOf(inventory *sm.Inventory, port *topology.Port) sm.LinkEnd {
	return inventory.End(port.Node.GUID(), port.Number)
}

func parseHealth(text string) (*health.State, error) {
	for state := health.Healthy; state <= health.Failing; state++ {
		if text == state.String() {
			return &state, nil
		}
	}
	return nil, errors.New("want healthy, unknown, degraded or failing")
}

func (h healthRoutes) linkHealth(w http.ResponseWriter, r *http.Request) error {
	var state *health.State
	var name string
	if err := errors.Join(optional(r, "state", &state, parseHealth), optional(r, "host", &name, asText)); err != nil {
		return err
	}
	round, err := h.manager.LinkHealth()
	if err != nil {
		return err
	}
	inventory, err := h.inventory()
	if err != nil {
		return err
	}
	host, err := inventory.Host(name)
	if err != nil && name != "" {
		return err
	}
	isHosts := func(end health.End) bool { return inventory.HostOf(end.Port.GUID) == host.Name }
	verdicts := slices.DeleteFunc(slices.Clone(round.Verdicts), func(v health.Verdict) bool {
		return state != nil && v.State != *state || name != "" && !slices.ContainsFunc(v.Ends[:], isHosts)
	})
	key := func(_ int, v health.Verdict) string {
		return fmt.Sprintf("%d-%v-%03d", health.Failing-v.State, v.Ends[0].Port.Node.GUID(), v.Ends[0].Port.Number)
	}
	return replyPage(w, r, verdicts, key, func(v health.Verdict) verdictView {
		return verdictView{round.Time, viewHealth(&v), viewAll(v.Ends[:], func(end health.End) judgedEndView {
			return judgedEndView{endOf(inventory, end.Port), plaintext.Printable(end.Serial), end.Raw, end.Effective, end.Symbol}
		})}
	})
}

const (
	// An examination reads the whole fabric, so one serves all who ask for a while, and for at least minFindingsAge.
	defaultFindingsAge, minFindingsAge = 5 * time.Minute, 10 * time.Second
	examinationLimit                   = 30 * time.Minute
)

// examiner runs one examination at a time, which goes on when its clients have gone.
type examiner struct {
	mu     sync.Mutex
	latest *examination
}

type examination struct {
	done   chan struct{}
	ended  time.Time
	report *doctor.Report
	err    error
}

func (e *examiner) notOlderThan(age time.Duration, manager *sm.Manager) *examination {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last := e.latest; last != nil {
		select {
		case <-last.done:
			if last.err == nil && time.Since(last.ended) <= max(age, minFindingsAge) {
				return last
			}
		default:
			return last
		}
	}
	next := &examination{done: make(chan struct{})}
	e.latest = next
	go func() {
		defer close(next.done)
		ctx, cancel := context.WithTimeout(context.Background(), examinationLimit)
		defer cancel()
		next.report, next.err = manager.Examine(ctx)
		next.ended = time.Now()
	}()
	return next
}

type findingsView struct {
	Time     time.Time     `json:"time"`
	Healthy  bool          `json:"healthy"`
	Findings []findingView `json:"findings"`
}

type findingView struct {
	Check   doctor.Check  `json:"check"`
	Fault   bool          `json:"fault"`
	Summary string        `json:"summary"`
	Remedy  string        `json:"remedy"`
	Details []problemView `json:"details"`
	Total   int           `json:"total"`
}

func (h healthRoutes) findings(w http.ResponseWriter, r *http.Request) error {
	age := defaultFindingsAge
	err := optional(r, "max_age_seconds", &age, func(text string) (time.Duration, error) {
		seconds, err := strconv.ParseUint(text, 10, 32)
		return time.Duration(seconds) * time.Second, err
	})
	if err != nil {
		return err
	}
	found := h.examiner.notOlderThan(age, h.manager)
	select {
	case <-found.done:
	case <-time.After(h.options.Timeout):
		return timedOut.errorf("the examination goes on: ask again for its findings")
	case <-r.Context().Done():
		return r.Context().Err()
	}
	if found.err != nil {
		return found.err
	}
	return reply(w, http.StatusOK, findingsView{found.ended, found.report.Healthy(), viewAll(found.report.Findings, func(f doctor.Finding) findingView {
		details := viewAll(f.Details[:min(len(f.Details), defaultPage)], func(d doctor.Detail) problemView {
			return problemView{cmp.Or(d.String(), f.Summary), referTo(d.Port)}
		})
		return findingView{f.Check, f.Fault, f.Summary, f.Remedy, details, len(f.Details)}
	})})
}
