package api

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/ibkit/ibkit/sm"
)

// DefaultAddress is where [Listen] listens if it is given no address.
const DefaultAddress = "127.0.0.1:9470"

// Server serves the API on an address of its own.
type Server struct {
	// Logger gets failed handshakes and the like. With nil nothing is logged.
	Logger *slog.Logger
	// Routes starts as [Options.Routes]. It may be replaced before Serve, by handlers that need the manager.
	Routes map[string]http.Handler

	listener net.Listener
	options  Options
}

// Listen opens a TCP address. It refuses any but a loopback one unless options has TLS and a kind of credential.
func Listen(address string, options Options) (*Server, error) {
	address = cmp.Or(address, DefaultAddress)
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, err)
	}
	credentials := options.credentials()
	if !resolved.IP.IsLoopback() && (options.TLS == nil || credentials.isEmpty() && options.Authorize == nil) {
		return nil, fmt.Errorf("listen on %q: an address other than loopback needs TLS, and a token or client certificates", address)
	}
	var listener net.Listener
	if listener, err = net.ListenTCP("tcp", resolved); err != nil {
		return nil, err
	}
	if options.TLS != nil {
		config := options.TLS.Clone()
		if config.ClientCAs != nil || credentials.Full.Authorities != nil || credentials.ReadOnly.Authorities != nil {
			// Health probes have no certificate, so it is the handler that insists.
			config.ClientAuth = cmp.Or(config.ClientAuth, tls.RequestClientCert)
		}
		listener = tls.NewListener(listener, config)
	}
	return &Server{Routes: options.Routes, listener: listener, options: options}, nil
}

// URL returns the server's base URL, with the port that it got.
func (s *Server) URL() string {
	if s.options.TLS != nil {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Close frees the address of a server that will not be served.
func (s *Server) Close() error { return s.listener.Close() }

// Serve answers for manager until ctx ends, and then closes the server and returns nil.
func (s *Server) Serve(ctx context.Context, manager *sm.Manager) error {
	options := s.options
	options.Routes = s.Routes
	server := &http.Server{
		Handler:           NewHandler(manager, options),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(cmp.Or(s.Logger, slog.New(slog.DiscardHandler)).Handler(), slog.LevelWarn),
		MaxHeaderBytes:    maxHeader,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       transferTime,
		IdleTimeout:       2 * time.Minute,
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// The requests' contexts have ended, so this only lets their last words out.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = server.Shutdown(grace)
	<-failed
	return nil
}
