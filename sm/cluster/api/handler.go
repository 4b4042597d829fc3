// Package api serves a subnet manager over HTTP: its status, hosts, topology, paths, partitions,
// multicast groups, drains, health and history. The file openapi.yaml describes every
// route and limit, and is served as /openapi.yaml.
//
// [Listen] gives a server of its own. [NewHandler] is for one that you already have.
package api

import (
	"cmp"
	"context"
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
	// URLs holds the other managers' base URLs by port GUID. A standby passes requests on to the master's,
	// with the client's token. So one on another host must use TLS.
	URLs map[mad.GUID]string
	// Locate, if set, returns the base URL of a manager that URLs lacks, or "". It must be as trustworthy as the credentials are secret.
	Locate func(ctx context.Context, port mad.GUID) string
	// PeerTLS holds the authorities that vouch for the other managers; with nil they are the system's. A client's
	// certificate cannot be passed on, so a standby shows the one in PeerTLS in its place, which the master must admit.
	PeerTLS *tls.Config
	// Routes holds further handlers by their pattern of [http.ServeMux], such as "GET /mine". They need the
	// same credentials as the API's own, and a standby passes them on to the master. They must be safe to repeat.
	Routes map[string]http.Handler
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

// handler admits requests, finds their routes and turns errors into answers.
type handler struct{ *backend }

// action answers a request, unless it returns an error.
type action func(http.ResponseWriter, *http.Request) error

// NewHandler returns the API of a manager. It checks credentials itself, whatever it is served by.
func NewHandler(manager *sm.Manager, options Options) http.Handler {
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	h := &handler{&backend{manager, &options, newRelay(manager, &options)}}
	mux, methods := http.NewServeMux(), map[string][]string{}
	for pattern, further := range options.Routes {
		mux.Handle(pattern, h.serve(options.guarded(h.relay.answering(byMaster, func(w http.ResponseWriter, r *http.Request) error {
			further.ServeHTTP(w, r)
			return nil
		}))))
	}
	for pattern, route := range h.routes() {
		mux.Handle(pattern, h.serve(options.guarded(taking(route.query, h.relay.answering(route.answer, route.act)))))
		method, path, _ := strings.Cut(pattern, " ")
		methods[path] = append(methods[path], method)
	}
	for path, allowed := range methods {
		mux.Handle(path, h.serve(options.guarded(wrongMethod(allowed))))
	}
	mux.Handle("/", h.serve(options.guarded(unknownRoute)))
	mux.Handle("GET /healthz", h.serve(taking("", statusRoutes{h.backend}.health)))
	mux.Handle("GET /readyz", h.serve(taking("role", statusRoutes{h.backend}.readiness)))
	return mux
}

func (h *handler) serve(act action) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		if err := act(w, r); err != nil {
			h.fail(w, r, err)
		}
	})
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
