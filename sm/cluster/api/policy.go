package api

import (
	"context"
	"net/http"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
)

// policyRoutes tell where the policy comes from, and end a hold.
type policyRoutes struct{ *backend }

type policyView struct {
	Revision uint64   `json:"revision"`
	Held     bool     `json:"held"`
	Edited   int      `json:"edited"`
	Warnings []string `json:"warnings"`
}

func viewPolicy(s *sm.PolicyStatus) policyView {
	return policyView{s.Revision(), s.Held(), len(s.Edited()), viewAll(s.Warnings(), error.Error)}
}

func (h policyRoutes) policyStatus(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, viewPolicy(h.manager.Snapshot().Policy()))
}

type originView struct {
	Key     mad.PKey     `json:"key"`
	InFile  bool         `json:"in_file"`
	Created bool         `json:"created"`
	Removed bool         `json:"removed"`
	Changed bool         `json:"changed"`
	Written []memberView `json:"written"`
	Dropped []portName   `json:"dropped"`
}

func (h policyRoutes) policyEdits(w http.ResponseWriter, r *http.Request) error {
	policy := h.manager.Snapshot().Policy()
	return replyPage(w, r, policy.Edited(), func(_ int, key mad.PKey) string { return key.String() }, func(key mad.PKey) originView {
		o := policy.Origin(key)
		return originView{key, o.InFile, o.Created, o.Removed, o.Changed, viewAll(o.Written, viewMember), viewAll(o.Dropped, nameOf)}
	})
}

type accessView struct {
	Partition  mad.PKey             `json:"partition"`
	Port       portName             `json:"port"`
	Host       string               `json:"host,omitzero"`
	Membership partition.Membership `json:"membership"`
	Absent     bool                 `json:"absent"`
}

type proposalView struct {
	ID       string       `json:"id"`
	Admitted []accessView `json:"admitted"`
	CutOff   []accessView `json:"cut_off"`
}

// namedRemedy returns the remedy that a request names.
func namedRemedy(r *http.Request) (sm.Remedy, error) {
	name, limited := r.PathValue("remedy"), r.URL.Query().Has("key")
	switch {
	case name == "drop" && limited:
		key, err := parameter(r, "key", parseKey)
		return sm.DropEdits(key), err
	case limited:
		return sm.Remedy{}, invalid.errorf(`the parameter "key" goes only with the remedy "drop"`)
	case name == "drop":
		return sm.DropEdits(), nil
	case name == "adopt":
		return sm.AdoptPorts(), nil
	case name == "apply":
		return sm.ApplyPolicy(), nil
	}
	return sm.Remedy{}, notFound.errorf(`the remedies are "adopt", "apply" and "drop"`)
}

func (h policyRoutes) proposeRemedy(w http.ResponseWriter, r *http.Request) error {
	remedy, err := namedRemedy(r)
	if err != nil {
		return err
	}
	return h.wait(r, func(ctx context.Context) error {
		proposal, err := h.manager.Propose(ctx, remedy)
		if err != nil {
			return err
		}
		return reply(w, http.StatusOK, h.viewProposal(proposal))
	})
}

func (h policyRoutes) acceptRemedy(w http.ResponseWriter, r *http.Request) error {
	remedy, err := namedRemedy(r)
	if err != nil {
		return err
	}
	id := r.URL.Query().Get("id")
	if id == "" {
		return invalid.errorf(`the parameter "id" is missing: GET this path to see whom the remedy would admit and cut off, and pass the id of that answer`)
	}
	return h.command(func(ctx context.Context) error { return h.manager.Accept(ctx, remedy, id) })(w, r)
}
