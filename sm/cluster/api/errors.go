package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
)

// failureKind is what a client's program can act on.
type failureKind struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
}

var (
	invalid          = failureKind{http.StatusBadRequest, "invalid"}
	unauthorized     = failureKind{http.StatusUnauthorized, "unauthorized"}
	forbidden        = failureKind{http.StatusForbidden, "forbidden"}
	notFound         = failureKind{http.StatusNotFound, "not-found"}
	methodNotAllowed = failureKind{http.StatusMethodNotAllowed, "method-not-allowed"}
	conflict         = failureKind{http.StatusConflict, "conflict"}
	changed          = failureKind{http.StatusPreconditionFailed, "changed"}
	tooLarge         = failureKind{http.StatusRequestEntityTooLarge, "too-large"}
	notMaster        = failureKind{http.StatusMisdirectedRequest, "not-master"}
	needsCondition   = failureKind{http.StatusPreconditionRequired, "needs-if-match"}
	internal         = failureKind{http.StatusInternalServerError, "internal"}
	unavailable      = failureKind{http.StatusServiceUnavailable, "unavailable"}
	storeUnavailable = failureKind{http.StatusServiceUnavailable, "store-unavailable"}
	timedOut         = failureKind{http.StatusGatewayTimeout, "timeout"}
)

// failure is the body of an error response, after RFC 9457.
type failure struct {
	failureKind
	Title     string   `json:"title"`
	Detail    string   `json:"detail"`
	Master    mad.GUID `json:"master,omitzero"`
	MasterURL string   `json:"master_url,omitzero"`
}

func (f *failure) Error() string { return f.Detail }

func (k failureKind) errorf(format string, args ...any) *failure {
	return &failure{failureKind: k, Title: http.StatusText(k.Status), Detail: fmt.Sprintf(format, args...)}
}

func (h *handler) classify(ctx context.Context, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if standby, ok := errors.AsType[*sm.NotMasterError](err); ok {
		f := notMaster.errorf("%v", err)
		f.Master, f.MasterURL = standby.Master, h.relay.urlOf(ctx, standby.Master)
		return f
	}
	kind := internal
	_, cutsOff := errors.AsType[*sm.CutOffError](err)
	is := func(causes ...error) bool {
		return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	}
	switch {
	case is(sm.ErrInvalidBatch, sm.ErrInvalidDrain):
		kind = invalid
	case is(sm.ErrUnknown, sm.ErrNoSuchTarget, sm.ErrNotDrained, sm.ErrNotDisabled):
		kind = notFound
	case cutsOff, is(sm.ErrHostInDoubt, partition.ErrExclusive, partition.ErrIndex0):
		kind = conflict
	case errors.Is(err, sm.ErrStoreUnavailable), errors.Is(err, sm.ErrPolicyUnconfirmed):
		kind = storeUnavailable
	case errors.Is(err, sm.ErrProposalOutdated):
		kind = changed
	case errors.Is(err, partition.ErrTooLarge):
		kind = invalid
	case errors.Is(err, partition.ErrNotFound):
		kind = notFound
	case errors.Is(err, sm.ErrNoStandby), errors.Is(err, election.ErrHandingOver):
		kind = conflict
	case errors.Is(err, sm.ErrStopped), errors.Is(err, context.Canceled):
		kind = unavailable
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut.errorf("not confirmed within %v, and may yet take effect: %v", h.options.Timeout, err)
	}
	return kind.errorf("%v", err)
}

func (h *handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	f := h.classify(r.Context(), err)
	switch f.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	_ = sendJSON(w, f.Status, "application/problem+json", f) // which always encodes
}

func unknownRoute(_ http.ResponseWriter, r *http.Request) error {
	return notFound.errorf("there is no route %q: see /openapi.yaml", r.URL.Path)
}

func wrongMethod(methods []string) action {
	allowed := strings.Join(slices.Sorted(slices.Values(methods)), ", ")
	return func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Allow", allowed)
		return methodNotAllowed.errorf("this route takes %s", allowed)
	}
}
