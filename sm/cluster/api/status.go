package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// statusRoutes tell how the manager is, and take its commands.
type statusRoutes struct{ *backend }

type statusView struct {
	Self       mad.GUID      `json:"self"`
	Role       mad.SMState   `json:"role"`
	Reason     string        `json:"reason"`
	Master     mad.GUID      `json:"master,omitzero"`
	MasterURL  string        `json:"master_url,omitzero"`
	Managers   []managerView `json:"managers"`
	Configured bool          `json:"configured"`
	Up         bool          `json:"up"`
	Engine     string        `json:"engine,omitzero"`
	Nodes      int           `json:"nodes"`
	Problems   int           `json:"problems"`
	Warnings   int           `json:"warnings"`
	Policy     policyView    `json:"policy"`
	LastEvent  string        `json:"last_event"`
}

type managerView struct {
	GUID     mad.GUID     `json:"guid"`
	Role     mad.SMState  `json:"role"`
	Priority mad.Priority `json:"priority"`
}

func isMaster(s *sm.Snapshot) bool { return s.Role() == mad.SMMaster }

func (h statusRoutes) status(w http.ResponseWriter, r *http.Request) error {
	last, s := h.manager.LastRecorded(), h.manager.Snapshot()
	if r.URL.Query().Get("of") == "master" && !isMaster(s) {
		return &sm.NotMasterError{Master: s.Master()}
	}
	view := statusView{
		Self: s.Self(), Role: s.Role(), Reason: string(s.Reason()), Master: s.Master(), MasterURL: h.relay.urlOf(r.Context(), s.Master()),
		Managers:   viewAll(s.Managers(), func(m mad.SMInfo) managerView { return managerView{m.GUID, m.State, m.Priority} }),
		Configured: s.Configured(), Up: s.Up(), Engine: s.Engine(),
		Problems: len(s.Problems()), Warnings: len(s.Warnings()), Policy: viewPolicy(s.Policy()), LastEvent: formatEventID(last),
	}
	if fabric := s.Fabric(); fabric != nil {
		view.Nodes = len(fabric.Nodes())
	}
	return reply(w, http.StatusOK, view)
}

// probeView says little, since it is given without a credential.
type probeView struct {
	Role mad.SMState `json:"role"`
}

func (h statusRoutes) health(w http.ResponseWriter, _ *http.Request) error {
	if err := h.manager.Health(); err != nil {
		return unavailable.errorf("%v", err)
	}
	return reply(w, http.StatusOK, probeView{h.manager.Snapshot().Role()})
}

func (h statusRoutes) readiness(w http.ResponseWriter, r *http.Request) error {
	s, role := h.manager.Snapshot(), r.URL.Query().Get("role")
	switch {
	case role != "" && role != "master":
		return invalid.errorf(`the parameter "role" can only be "master"`)
	case !s.Configured() && (role == "master" || s.Role() != mad.SMStandby || !s.Warm()):
		return unavailable.errorf("not ready: the role is %v", s.Role())
	}
	return h.health(w, r)
}

type problemView struct {
	Message string   `json:"message"`
	Port    *portRef `json:"port,omitzero"`
}

func viewProblem(p sm.Problem) problemView { return problemView{p.Error(), referTo(p.Port)} }

func (h statusRoutes) problems(w http.ResponseWriter, r *http.Request) error {
	s := h.manager.Snapshot()
	switch r.URL.Query().Get("kind") {
	case "", "problem":
		return replyPage(w, r, s.Problems(), byPosition, viewProblem)
	case "warning":
		return replyPage(w, r, s.Warnings(), byPosition, viewProblem)
	}
	return invalid.errorf(`the parameter "kind" must be "problem" or "warning"`)
}

// outcome is the answer to a change that was accepted.
type outcome struct {
	Confirmed bool          `json:"confirmed"`
	Problems  []problemView `json:"problems"`
	Absent    []mad.GUID    `json:"absent,omitempty"`
}

// conclude answers a change that ended with err, with the status if all ports hold it.
func conclude(w http.ResponseWriter, status int, absent []mad.GUID, err error) error {
	var problems []sm.Problem
	if degraded, ok := errors.AsType[*sm.DegradedError](err); ok {
		status, problems = http.StatusAccepted, degraded.Problems
	} else if err != nil {
		w.Header().Del("ETag")
		return err
	}
	return reply(w, status, outcome{
		Confirmed: err == nil,
		Problems:  viewAll(problems[:min(len(problems), defaultPage)], viewProblem),
		Absent:    absent[:min(len(absent), defaultPage)],
	})
}

func (h statusRoutes) handover(w http.ResponseWriter, r *http.Request) (err error) {
	var to mad.GUID
	if r.URL.Query().Has("to") {
		if to, err = parameter(r, "to", mad.ParseGUID); err != nil {
			return err
		}
	}
	return h.command(func(ctx context.Context) error { return h.manager.Handover(ctx, to) })(w, r)
}
