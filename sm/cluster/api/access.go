package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Credentials says who may use the API. A token is sent as "Authorization: Bearer TOKEN",
// and from another host only over TLS.
type Credentials struct {
	// Full admits to every route, and ReadOnly to those that change nothing, such as /metrics.
	Full, ReadOnly Clients
	// LocalReads lets any user of this host read without a credential.
	LocalReads bool
}

// Clients holds the credentials of one kind of client. Any one of them is enough.
type Clients struct {
	Tokens []string
	// Authorities have signed the clients' certificates.
	Authorities *x509.CertPool
}

func (c *Clients) isEmpty() bool { return len(c.Tokens) == 0 && c.Authorities == nil }

func (c *Credentials) isEmpty() bool { return c.Full.isEmpty() && c.ReadOnly.isEmpty() }

// credentials returns those in force.
func (o *Options) credentials() (c Credentials) {
	if o.Credentials != nil {
		return o.Credentials()
	}
	if o.Token != "" {
		c.Full.Tokens = []string{o.Token}
	}
	if o.TLS != nil {
		c.Full.Authorities = o.TLS.ClientCAs
	}
	c.LocalReads = c.isEmpty()
	return c
}

func (h *handler) guarded(act action) action {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := h.options.admit(r); err != nil {
			return err
		}
		return act(w, r)
	}
}

func (o *Options) admit(r *http.Request) error {
	if o.Authorize != nil {
		if err := o.Authorize(r); err != nil {
			return forbidden.errorf("%v", err)
		}
		return nil
	}
	// A browser sends its certificate, and reaches loopback, for any page that asks it to.
	if err := new(http.CrossOriginProtection).Check(r); err != nil {
		return forbidden.errorf("%v", err)
	}
	c, local, reads := o.credentials(), isLoopback(r.RemoteAddr), r.Method == http.MethodGet || r.Method == http.MethodHead
	needsNone := local && (o.LocalChanges || reads && c.LocalReads)
	switch {
	case !local && (r.TLS == nil || c.isEmpty()):
		return forbidden.errorf("a request from another host needs TLS, and a token or a client certificate")
	case needsNone && isLoopback(r.Host), c.Full.admits(r), reads && c.ReadOnly.admits(r):
		return nil
	case needsNone:
		// Else a web page could point a name of its own at this host.
		return forbidden.errorf("without a credential, the server must be addressed as localhost or by a loopback address")
	case c.isEmpty():
		return forbidden.errorf("this route needs a credential, and the server has been given none")
	case c.ReadOnly.admits(r):
		return forbidden.errorf("this credential may only read")
	}
	return unauthorized.errorf("this route needs a valid bearer token or client certificate")
}

// isLoopback takes a host with or without a port.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (c *Clients) admits(r *http.Request) bool { return c.hasToken(r) || c.hasCertificate(r) }

func (c *Clients) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing digests hides the length too.
	got := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return strings.EqualFold(scheme, "Bearer") && slices.ContainsFunc(c.Tokens, func(valid string) bool {
		want := sha256.Sum256([]byte(valid))
		return valid != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
	})
}

// hasCertificate does not rely on the server's verdict, since an embedder's may trust other authorities.
func (c *Clients) hasCertificate(r *http.Request) bool {
	if c.Authorities == nil || r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return false
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range r.TLS.PeerCertificates[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := r.TLS.PeerCertificates[0].Verify(x509.VerifyOptions{
		Roots: c.Authorities, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return err == nil
}
