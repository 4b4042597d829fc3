package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/sm"
)

// Credentials says who may use the API. A token is sent as "Authorization: Bearer TOKEN", or as the password of
// basic authentication, and from another host only over TLS.
type Credentials struct {
	// Full admits to every route, and ReadOnly to those that change nothing, such as /metrics.
	Full, ReadOnly Clients
	// LocalReads lets any user of this host read without a credential.
	LocalReads bool
}

// Clients holds the credentials of one kind of client. Any one of them is enough.
type Clients struct {
	Tokens []string
	// Names holds what the history calls each token. One with no name goes by the first eight digits of its SHA-256.
	Names map[string]string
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

// caller is a client that has been admitted.
type caller struct {
	// name tells which credential it has shown, and gives away no secret. It is "" after [Options.Authorize].
	name string
	// needsVoucher is set if that credential cannot be passed on to the master.
	needsVoucher bool
}

type callerKey struct{}

func callerOf(r *http.Request) caller {
	client, _ := r.Context().Value(callerKey{}).(caller)
	return client
}

func (o *Options) guarded(act action) action {
	return func(w http.ResponseWriter, r *http.Request) error {
		client, err := o.admit(r)
		if err != nil {
			return err
		}
		// Any client could send the header, so the credential that was really shown is named too.
		if first, _ := url.QueryUnescape(r.Header.Get(headerFor)); first != "" && client.name != "" {
			client.name = fmt.Sprintf("%.100s through %s", first, client.name)
		}
		ctx := context.WithValue(r.Context(), callerKey{}, client)
		if client.name != "" {
			ctx = sm.WithActor(ctx, client.name)
		}
		return act(w, r.WithContext(ctx))
	}
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func (o *Options) admit(r *http.Request) (caller, error) {
	if o.Authorize != nil {
		if err := o.Authorize(r); err != nil {
			return caller{}, forbidden.errorf("%v", err)
		}
		return caller{needsVoucher: true}, nil
	}
	// A browser sends its certificate, and reaches loopback, for any page that asks it to.
	if err := new(http.CrossOriginProtection).Check(r); err != nil {
		return caller{}, forbidden.errorf("%v", err)
	}
	c, local := o.credentials(), isLoopback(r.RemoteAddr)
	if !local && (r.TLS == nil || c.isEmpty()) {
		return caller{}, forbidden.errorf("a request from another host needs TLS, and a token or a client certificate")
	}
	if client, known := c.Full.identify(r); known {
		return client, nil
	}
	reader, isReader := c.ReadOnly.identify(r)
	needsNone := local && (o.LocalChanges || isRead(r) && c.LocalReads)
	switch {
	case isRead(r) && isReader:
		return reader, nil
	case needsNone && isLoopback(r.Host):
		return caller{name: "local user"}, nil
	case needsNone:
		// Else a web page could point a name of its own at this host.
		return caller{}, forbidden.errorf("without a credential, the server must be addressed as localhost or by a loopback address")
	case c.isEmpty():
		return caller{}, forbidden.errorf("this route needs a credential, and the server has been given none")
	case isReader:
		return caller{}, forbidden.errorf("this credential may only read")
	}
	return caller{}, unauthorized.errorf("this route needs a valid bearer token or client certificate")
}

// stillAdmits reports whether the credential of a stream has not been withdrawn.
func (o *Options) stillAdmits(r *http.Request) bool {
	if o.Authorize != nil {
		return true
	}
	_, err := o.admit(r)
	return err == nil
}

// isLoopback takes a host with or without a port.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (c *Clients) identify(r *http.Request) (caller, bool) {
	token := tokenOf(r)
	// Comparing digests hides the length too.
	got := sha256.Sum256([]byte(token))
	isToken := func(valid string) bool {
		want := sha256.Sum256([]byte(valid))
		return valid != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
	switch {
	case slices.ContainsFunc(c.Tokens, isToken):
		return caller{name: "token " + cmp.Or(c.Names[token], hex.EncodeToString(got[:4]))}, true
	case c.hasCertificate(r):
		leaf := r.TLS.PeerCertificates[0]
		return caller{name: "certificate " + cmp.Or(leaf.Subject.CommonName, "number "+leaf.SerialNumber.Text(16)), needsVoucher: true}, true
	}
	return caller{}, false
}

// tokenOf returns the bearer token, or the password of a client that knows only basic authentication.
func tokenOf(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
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
