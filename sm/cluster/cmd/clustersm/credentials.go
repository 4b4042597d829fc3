package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/sm/cluster/api"
)

const maxTokenFile = 1 << 20

// clientFiles names the files with the credentials of one kind of client.
type clientFiles struct{ tokens, authorities string }

// pairFiles names the PEM files of a certificate and of its key.
type pairFiles struct{ cert, key string }

// credentials holds the tokens and certificates as their files were last read.
type credentials struct {
	full, readOnly clientFiles
	server, etcd   pairFiles
	// localReads is set if the operator has given no credential for clients.
	localReads bool
	loaded     atomic.Pointer[loadedCredentials]
}

type loadedCredentials struct {
	clients      api.Credentials
	server, etcd *tls.Certificate
}

// load reads all the files. If one is bad, nothing changes.
func (c *credentials) load() error {
	next := &loadedCredentials{clients: api.Credentials{LocalReads: c.localReads}}
	var errs [4]error
	next.clients.Full, errs[0] = c.full.load()
	next.clients.ReadOnly, errs[1] = c.readOnly.load()
	next.server, errs[2] = c.server.load()
	next.etcd, errs[3] = c.etcd.load()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	c.loaded.Store(next)
	return nil
}

// reloadOn reads the files again at each signal, until ctx ends.
func (c *credentials) reloadOn(ctx context.Context, signals <-chan os.Signal, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if err := c.load(); err != nil {
			log.Error("the tokens and certificates stay as they were", "error", err)
		} else {
			log.Info("the tokens and certificates were read again")
		}
	}
}

func (c *credentials) clients() api.Credentials { return c.loaded.Load().clients }

// serverTLS returns nil if the API is served without TLS.
func (c *credentials) serverTLS() *tls.Config {
	if c.server.cert == "" {
		return nil
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.loaded.Load().server, nil }}
}

// peerTLS shows the master this server's certificate, in the place of a client's.
func (c *credentials) peerTLS(authorities string) (*tls.Config, error) {
	pool, err := readAuthorities(authorities)
	return &tls.Config{RootCAs: pool, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return cmp.Or(c.loaded.Load().server, &tls.Certificate{}), nil
	}}, err
}

// etcdTLS returns nil if no file is named for it.
func (c *credentials) etcdTLS(authorities string) (*tls.Config, error) {
	if authorities == "" && c.etcd.cert == "" {
		return nil, nil
	}
	config := &tls.Config{}
	if c.etcd.cert != "" {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.loaded.Load().etcd, nil }
	}
	var err error
	config.RootCAs, err = readAuthorities(authorities)
	return config, err
}

// useOwnToken admits clients with the token in a file, which it makes if there is none.
func (c *credentials) useOwnToken(path string) error {
	if err := makeToken(path); err != nil {
		return fmt.Errorf("make a token for the API: %w; give one with --token-file", err)
	}
	c.full.tokens = path
	return c.load()
}

func makeToken(path string) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("others can use %s: delete it to get a new one", path)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// The file appears whole, and of two managers that share its directory the first one's stays.
	file, err := os.CreateTemp(filepath.Dir(path), ".token")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = fmt.Fprintln(file, rand.Text())
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Link(file.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (f clientFiles) load() (clients api.Clients, err error) {
	clients, err = readTokens(f.tokens)
	if err == nil {
		clients.Authorities, err = readAuthorities(f.authorities)
	}
	return clients, err
}

var tokenPattern = regexp.MustCompile(`^([!-~]{16,})(?:\s+#\s*(.*))?$`)

// readTokens takes one token a line, and skips empty lines and comments. A comment after a token is its name. The errors never quote the file.
func readTokens(path string) (api.Clients, error) {
	clients := api.Clients{Names: map[string]string{}}
	if path == "" {
		return clients, nil
	}
	file, err := textfile.Open(path, maxTokenFile)
	if err != nil {
		return clients, fmt.Errorf("read the tokens: %w", err)
	}
	for number, line := range file.Lines() {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		match := tokenPattern.FindStringSubmatch(line)
		if match == nil {
			return clients, fmt.Errorf("%s:%d: a token must be one word of 16 or more ASCII characters, which \"# NAME\" may follow", path, number)
		}
		clients.Tokens, clients.Names[match[1]] = append(clients.Tokens, match[1]), textfile.Printable(match[2])
	}
	if len(clients.Tokens) == 0 {
		return clients, fmt.Errorf("%s holds no token; a line that starts with # is a comment", path)
	}
	return clients, nil
}

func readAuthorities(path string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the authorities: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

func (f pairFiles) load() (*tls.Certificate, error) {
	if f.cert == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", f.cert, f.key, err)
	}
	return &pair, nil
}
