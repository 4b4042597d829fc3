// Package api serves a subnet manager over HTTP: its status, topology, paths,
// partitions, multicast groups and events. The file openapi.yaml describes every
// route and limit, and is served as /openapi.yaml.
//
// [Listen] gives a server of its own. [NewHandler] is for one that you already have.
package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	_ "embed" // for the description
	"net/http"
	"strings"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// Options sets the API up. With the zero value any user of this host can read, and nobody can change anything.
// Once a kind of credential is set, every route but /healthz and /readyz needs one, on loopback too.
type Options struct {
	// Token is a secret that clients send as "Authorization: Bearer TOKEN".
	// From another host it is accepted only over TLS.
	Token string
	// TLS holds the server's certificate. If it has ClientCAs, a client certificate
	// that they have signed is a credential.
	TLS *tls.Config
	// Credentials, if set, takes the place of Token and of TLS.ClientCAs. It is
	// called for each request, so what it returns can change while the server runs.
	Credentials func() Credentials
	// LocalChanges lets any user of this host read and change everything without a credential. It is for trials on a simulator.
	LocalChanges bool
	// Authorize, if set, decides instead of all other checks. Its error is sent with status 403.
	Authorize func(*http.Request) error
	// URLs holds the other managers' base URLs by port GUID, so that a standby can give the master's.
	URLs map[mad.GUID]string
	// Timeout is how long a request waits for the fabric; 0 means 30 seconds.
	Timeout time.Duration
	// Metrics, if set, is served as /metrics.
	Metrics http.Handler
}

// The limits that openapi.yaml states.
const (
	maxBody      = 4 << 20
	maxHeader    = 16 << 10
	transferTime = 30 * time.Second // to read a request, and again to write a response
)

//go:embed openapi.yaml
var description []byte

type handler struct {
	manager *sm.Manager
	options Options
	// run tells this handler's event IDs from those of another process.
	run     string
	streams chan struct{}
}

// action answers a request, unless it returns an error.
type action func(http.ResponseWriter, *http.Request) error

// NewHandler returns the API of a manager. It checks credentials itself, whatever it is served by.
func NewHandler(manager *sm.Manager, options Options) http.Handler {
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	h := &handler{manager: manager, options: options, run: strings.ToLower(rand.Text()[:10]), streams: make(chan struct{}, maxStreams)}
	mux, methods := http.NewServeMux(), map[string][]string{}
	for pattern, act := range h.routes() {
		mux.Handle(pattern, h.serve(h.guarded(act)))
		method, path, _ := strings.Cut(pattern, " ")
		methods[path] = append(methods[path], method)
	}
	for path, allowed := range methods {
		mux.Handle(path, h.serve(h.guarded(wrongMethod(allowed))))
	}
	mux.Handle("/", h.serve(h.guarded(unknownRoute)))
	mux.Handle("GET /healthz", h.serve(h.health))
	mux.Handle("GET /readyz", h.serve(h.readiness))
	return mux
}

// routes returns those that need a credential.
func (h *handler) routes() map[string]action {
	return map[string]action{
		"GET /openapi.yaml":                          serveDescription,
		"GET /metrics":                               h.metrics,
		"GET /v1/status":                             h.status,
		"GET /v1/problems":                           h.problems,
		"GET /v1/events":                             h.events,
		"GET /v1/nodes":                              h.nodes,
		"GET /v1/nodes/{guid}":                       h.node,
		"GET /v1/paths":                              h.paths,
		"GET /v1/groups":                             h.groups,
		"GET /v1/groups/{mgid}/members":              h.groupMembers,
		"GET /v1/partitions":                         h.partitions,
		"GET /v1/partitions/{key}":                   h.partition,
		"PUT /v1/partitions/{key}":                   h.putPartition,
		"DELETE /v1/partitions/{key}":                h.deletePartition,
		"GET /v1/partitions/{key}/members":           h.members,
		"PUT /v1/partitions/{key}/members/{port}":    h.putMember,
		"DELETE /v1/partitions/{key}/members/{port}": h.deleteMember,
		"GET /v1/policy":                             h.policyStatus,
		"GET /v1/policy/edits":                       h.policyEdits,
		"GET /v1/policy/remedies/{remedy}":           h.proposeRemedy,
		"POST /v1/policy/remedies/{remedy}":          h.acceptRemedy,
		"POST /v1/handover":                          h.handover,
		"POST /v1/sweep":                             h.command(h.manager.Sweep),
		"POST /v1/rebalance":                         h.command(h.manager.Rebalance),
	}
}

func (h *handler) serve(act action) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		if err := act(w, r); err != nil {
			h.fail(w, err)
		}
	})
}

// wait runs something that waits for the fabric, within the time limit.
func (h *handler) wait(r *http.Request, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(r.Context(), h.options.Timeout)
	defer cancel()
	return work(ctx)
}

func serveDescription(w http.ResponseWriter, _ *http.Request) error {
	send(w, http.StatusOK, "application/yaml", description)
	return nil
}

func (h *handler) metrics(w http.ResponseWriter, r *http.Request) error {
	if h.options.Metrics == nil {
		return unknownRoute(w, r)
	}
	allowWrite(w)
	h.options.Metrics.ServeHTTP(w, r)
	return nil
}
