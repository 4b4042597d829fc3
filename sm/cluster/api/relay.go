package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

const (
	// headerMaster marks a request that a standby has passed on, with the port of the manager that it is meant for.
	headerMaster = "Ibkit-Master"
	// headerFor names the client's certificate, which cannot be passed on.
	headerFor = "Ibkit-For"

	// takeoverPatience is how long a request waits for a master that answers.
	takeoverPatience = 10 * time.Second
	locatePatience   = 500 * time.Millisecond
	relayPause       = 50 * time.Millisecond
	// formerMasterGrace is how long a master's answer is awaited once it has been replaced. That to a handover comes within it.
	formerMasterGrace = time.Second
)

// The ways in which passing a request on can fail. After any other, trying again would not help.
var (
	errNotSent    = errors.New("it cannot be reached")
	errUnanswered = errors.New("it has not answered")
)

// relay passes requests on to the master.
type relay struct {
	manager *sm.Manager
	options *Options
	// vouching shows this manager's certificate, and plain shows none.
	vouching, plain http.RoundTripper
}

func newRelay(manager *sm.Manager, options *Options) *relay {
	transport := func(config *tls.Config) http.RoundTripper {
		// It has no proxy, since credentials go to the master alone.
		return &http.Transport{
			DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: 3 * time.Second,
			MaxIdleConnsPerHost: 32, IdleConnTimeout: time.Minute,
		}
	}
	anonymous := options.PeerTLS.Clone()
	if anonymous != nil {
		anonymous.Certificates, anonymous.GetClientCertificate = nil, nil
	}
	return &relay{manager, options, transport(options.PeerTLS), transport(anonymous)}
}

// urlOf returns the base URL of the manager on a port, or "". The fabric tells only the port, so it cannot direct credentials anywhere.
func (y *relay) urlOf(ctx context.Context, port mad.GUID) string {
	if base := y.options.URLs[port]; base != "" || port == 0 || y.options.Locate == nil {
		return base
	}
	return y.options.Locate(ctx, port)
}

func (y *relay) hasPeers() bool { return len(y.options.URLs) > 0 || y.options.Locate != nil }

// answering has the master answer a route. If that cannot be done, this manager answers as well as it can.
func (y *relay) answering(usual answerer, act action) action {
	return func(w http.ResponseWriter, r *http.Request) error {
		by, err := answererOf(r, usual)
		if err != nil {
			return err
		}
		if meant := r.Header.Get(headerMaster); meant != "" {
			return y.answerPassed(w, r, meant, by, act)
		}
		if by == bySelf || !y.hasPeers() {
			return act(w, r)
		}
		body, err := readAll(r)
		if err != nil {
			return err
		}
		return y.answer(w, r, body, by, func(w http.ResponseWriter, r *http.Request) error {
			r.Body = io.NopCloser(bytes.NewReader(body))
			return act(w, r)
		})
	}
}

// answerPassed answers a request that a standby has passed on. That goes no further, so there can be no loop.
func (y *relay) answerPassed(w http.ResponseWriter, r *http.Request, meant string, by answerer, act action) error {
	s := y.awaitConfigured(r.Context(), by)
	if !isMaster(s) || meant != s.Self().String() {
		return &sm.NotMasterError{Master: s.Master()}
	}
	err := act(w, r)
	if by == byMasterOnce && errors.Is(err, sm.ErrNotMaster) {
		return unavailable.errorf("the master has changed meanwhile, so the request may or may not have taken effect")
	}
	return err
}

// awaitConfigured gives a new master time to go over the subnet.
func (y *relay) awaitConfigured(ctx context.Context, by answerer) *sm.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, takeoverPatience)
	defer cancel()
	s, _ := y.manager.Await(ctx, func(s *sm.Snapshot) bool {
		return by == byMasterAtOnce || !isMaster(s) || s.Configured() || len(s.Problems()) > 0
	})
	return s
}

// answer follows the master through a takeover.
func (y *relay) answer(w http.ResponseWriter, r *http.Request, body []byte, by answerer, act action) error {
	var cause error
	for deadline := time.Now().Add(takeoverPatience); time.Now().Before(deadline) && r.Context().Err() == nil; time.Sleep(relayPause) {
		s := y.awaitConfigured(r.Context(), by)
		if isMaster(s) {
			err := act(w, r)
			if !errors.Is(err, sm.ErrNotMaster) || by == byMasterOnce {
				return err
			}
			continue
		}
		if s.Master() == 0 && s.Role() != mad.SMNotActive {
			continue
		}
		base := y.urlOf(r.Context(), s.Master())
		// A master that has only just started may not have told its URL yet.
		if base == "" && (y.options.Locate == nil || time.Until(deadline) < takeoverPatience-locatePatience) {
			break
		}
		if base == "" {
			continue
		}
		cause = y.pass(w, r, body, s.Master(), base)
		switch {
		case cause == nil:
			return nil
		case errors.Is(cause, errUnanswered) && (by == byMasterOnce || errors.Is(cause, context.DeadlineExceeded)):
			return unavailable.errorf("the request was passed on to the master, and may or may not have taken effect: %v", cause)
		case errors.Is(cause, errUnanswered):
			deadline = time.Now().Add(takeoverPatience)
			by = byMasterOnce // so that a request which ends every master is not sent for ever
		case !errors.Is(cause, errNotSent):
			deadline = time.Time{}
		}
	}
	err := act(w, r)
	if cause != nil && errors.Is(err, sm.ErrNotMaster) {
		return fmt.Errorf("%w, and passing the request on has failed: %v", err, cause) //nolint:errorlint // the cause must not decide the status
	}
	return err
}

// pass sends a request to the master, and its answer to the client. After an error nothing has been written.
func (y *relay) pass(w http.ResponseWriter, r *http.Request, body []byte, master mad.GUID, base string) error {
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	go y.watch(ctx, master, cancel)
	limit := time.AfterFunc(y.options.Timeout+takeoverPatience, func() { cancel(context.DeadlineExceeded) })
	defer limit.Stop()
	var sent atomic.Bool
	out, err := outgoing(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}), r, body, master, base)
	if err != nil {
		return err
	}
	transport := y.plain
	if client := callerOf(r); client.needsVoucher {
		transport = y.vouching
		out.Header.Set(headerFor, url.QueryEscape(client.name))
	}
	response, err := transport.RoundTrip(out)
	if err != nil {
		return failureOf(ctx, err, sent.Load())
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusMisdirectedRequest:
		return fmt.Errorf("%w: %s is not the master", errNotSent, base)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s refuses the credential: give all managers the same ones", base)
	}
	if response.Header.Get("Content-Type") == eventStream {
		limit.Stop()
		y.copyStream(w, r, response.Body)
		return nil
	}
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return failureOf(ctx, err, true)
	}
	response.Header.Del("Connection")
	maps.Copy(w.Header(), response.Header)
	send(w, response.StatusCode, response.Header.Get("Content-Type"), answer)
	return nil
}

// watch ends the wait for a master that has been replaced. One that is frozen, or whose host has died, closes no connection.
func (y *relay) watch(ctx context.Context, master mad.GUID, cancel context.CancelCauseFunc) {
	_, _ = y.manager.Await(ctx, func(s *sm.Snapshot) bool { return s.Master() != master })
	select {
	case <-time.After(formerMasterGrace):
		cancel(errors.New("it is no longer the master"))
	case <-ctx.Done():
	}
}

func outgoing(ctx context.Context, r *http.Request, body []byte, master mad.GUID, base string) (*http.Request, error) {
	target, err := url.Parse(strings.TrimRight(base, "/") + r.URL.RequestURI())
	if err != nil {
		return nil, err
	}
	if target.Scheme != "https" && (target.Scheme != "http" || !isLoopback(target.Host)) {
		return nil, fmt.Errorf("%s is on another host, and does not use TLS", base)
	}
	out, err := http.NewRequestWithContext(ctx, r.Method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	out.Header = r.Header.Clone()
	// This manager has checked the origin, which the master would compare with its own name.
	for _, name := range []string{"Origin", "Connection", "Upgrade", "Te", "Expect", "Proxy-Authorization", "Accept-Encoding", headerFor} {
		out.Header.Del(name)
	}
	out.Header.Set(headerMaster, master.String())
	return out, nil
}

func failureOf(ctx context.Context, err error, sent bool) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return err
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if sent {
		return fmt.Errorf("%w: %w", errUnanswered, err)
	}
	return fmt.Errorf("%w: %w", errNotSent, err)
}

// copyStream ends with the master's stream, or soon after the client's credential has been withdrawn.
func (y *relay) copyStream(w http.ResponseWriter, r *http.Request, from io.Reader) {
	w.Header().Set("Content-Type", eventStream)
	buffer := make([]byte, 16<<10)
	for checked := time.Now(); ; {
		n, err := from.Read(buffer)
		if !writeStream(w, string(buffer[:n])) || err != nil {
			return
		}
		if time.Since(checked) >= keepAlive/2 {
			checked = time.Now()
			if !y.options.stillAdmits(r) {
				return
			}
		}
	}
}
