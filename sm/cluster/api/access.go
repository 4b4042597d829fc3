package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

func (o *Options) takesCertificates() bool { return o.TLS != nil && o.TLS.ClientCAs != nil }

func (o *Options) needsCredential() bool {
	return o.Token != "" || o.takesCertificates() || o.Authorize != nil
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
	local := isLoopback(r.RemoteAddr)
	switch {
	case !local && (r.TLS == nil || !o.needsCredential()):
		return forbidden.errorf("a request from another host needs TLS, and a token or a client certificate")
	case !o.needsCredential() && !isLoopback(r.Host):
		// Else a web page could point a name of its own at this host.
		return forbidden.errorf("with no credential set, the server must be addressed as localhost or by a loopback address")
	case !o.needsCredential() || o.hasToken(r) || o.hasCertificate(r):
		return nil
	}
	return unauthorized.errorf("this route needs a valid bearer token or client certificate")
}

// isLoopback takes a host with or without a port.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

func (o *Options) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing digests hides the length too.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(o.Token))
	return o.Token != "" && strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// hasCertificate does not rely on the server's verdict, since an embedder's may trust other authorities.
func (o *Options) hasCertificate(r *http.Request) bool {
	if !o.takesCertificates() || r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return false
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range r.TLS.PeerCertificates[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := r.TLS.PeerCertificates[0].Verify(x509.VerifyOptions{
		Roots: o.TLS.ClientCAs, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	return err == nil
}
