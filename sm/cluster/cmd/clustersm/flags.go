package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/internal/cli"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/cluster/api"
)

type flags struct {
	set                *pflag.FlagSet
	subnet, etcdPrefix string
	etcd, peers        []string
	listen, tokenFile  string
	etcdTLS, apiTLS    tlsFiles
	portCounters       time.Duration
}

func addFlags(set *pflag.FlagSet) *flags {
	f := &flags{set: set}
	set.StringVar(&f.subnet, "subnet", "default", "the subnet's `NAME` in etcd and in metrics; the same on all its managers; --etcd needs it")
	set.StringSliceVar(&f.etcd, "etcd", nil, "keep the state in the etcd at these `URLS`, not in a directory")
	set.StringVar(&f.etcdPrefix, "etcd-prefix", "/ibkit", "keep it under `PREFIX`/NAME")
	set.StringVar(&f.etcdTLS.ca, "etcd-ca", "", "trust the authorities in `FILE` to vouch for etcd")
	set.StringVar(&f.etcdTLS.cert, "etcd-cert", "", "show etcd the certificate in `FILE`")
	set.StringVar(&f.etcdTLS.key, "etcd-key", "", "the `FILE` with its key")
	set.StringVar(&f.listen, "listen", api.DefaultAddress, "serve the API and metrics on `ADDRESS`; beyond loopback it needs TLS and a credential")
	set.StringVar(&f.apiTLS.cert, "tls-cert", "", "serve with the certificate in `FILE`")
	set.StringVar(&f.apiTLS.key, "tls-key", "", "the `FILE` with its key")
	set.StringVar(&f.apiTLS.ca, "client-ca", "", "admit clients with a certificate from the authorities in `FILE`")
	set.StringVar(&f.tokenFile, "token-file", "", "admit clients with the bearer token in `FILE`")
	set.StringArrayVar(&f.peers, "peer", nil, "another manager, as `GUID=URL`, for a standby to name; may be repeated")
	set.DurationVar(&f.portCounters, "port-counters", 0, "export the ports' counters, read at this `INTERVAL`")
	return f
}

// prefix is the same with or without a slash after --etcd-prefix, or two managers would each take their own state for shared.
func (f *flags) prefix() string { return strings.TrimRight(f.etcdPrefix, "/") + "/" + f.subnet }

func (f *flags) check() error {
	if f.set.Changed("sim") && !f.set.Changed("subnet") {
		f.subnet = "sim" // so that a trial does not take a real subnet's state
	}
	// An unset variable in a script must not pass for "no credential" or "no etcd".
	for _, name := range strings.Fields("etcd etcd-prefix etcd-ca etcd-cert etcd-key tls-cert tls-key client-ca token-file") {
		flag := f.set.Lookup(name)
		switch value := flag.Value.String(); {
		case flag.Changed && (value == "" || value == "[]"):
			return cli.Usagef("--%s is empty", name)
		case flag.Changed && strings.HasPrefix(name, "etcd-") && len(f.etcd) == 0:
			return cli.Usagef("--%s needs --etcd", name)
		}
	}
	switch {
	case !regexp.MustCompile(`^[\w.-]+$`).MatchString(f.subnet):
		return cli.Usagef("--subnet wants a name of letters, digits and . _ -")
	case len(f.etcd) > 0 && !f.set.Changed("subnet") && !f.set.Changed("sim"):
		return cli.Usagef("--etcd needs --subnet, with a name that no other fabric has: two with one name would share their partitions")
	case len(f.etcd) > 0 && f.set.Changed("state-dir"):
		return cli.Usagef("the state is kept in one place: give --etcd or --state-dir")
	case (f.etcdTLS.cert == "") != (f.etcdTLS.key == ""):
		return cli.Usagef("--etcd-cert and --etcd-key go together")
	case (f.apiTLS.cert == "") != (f.apiTLS.key == ""):
		return cli.Usagef("--tls-cert and --tls-key go together")
	case f.apiTLS.ca != "" && f.apiTLS.cert == "":
		return cli.Usagef("--client-ca needs --tls-cert")
	case f.portCounters != 0 && f.portCounters < time.Second:
		return cli.Usagef("--port-counters wants 1s or more")
	}
	return nil
}

func (f *flags) apiOptions() (options api.Options, err error) {
	options.URLs = map[mad.GUID]string{}
	for _, peer := range f.peers {
		port, base, _ := strings.Cut(peer, "=")
		guid, guidErr := mad.ParseGUID(port)
		if parsed, err := url.Parse(base); guidErr != nil || err != nil || parsed.Host == "" {
			return options, cli.Usagef("--peer wants a port GUID and a URL, such as 0x0002c90300a1b2c3=https://sm2:9470")
		}
		options.URLs[guid] = base
	}
	if f.tokenFile != "" {
		if options.Token, err = readToken(f.tokenFile); err != nil {
			return options, err
		}
	}
	if options.TLS, err = f.apiTLS.load(); options.TLS != nil {
		options.TLS.ClientCAs, options.TLS.RootCAs = options.TLS.RootCAs, nil
	}
	return options, err
}

func readToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if !regexp.MustCompile(`^[!-~]{16,}$`).MatchString(token) {
		return "", fmt.Errorf("%s: the token must be one word of 16 or more ASCII characters", path)
	}
	return token, nil
}

// tlsFiles names the PEM files of one end of a connection.
type tlsFiles struct{ ca, cert, key string }

// load returns nil if no file is named.
func (t tlsFiles) load() (*tls.Config, error) {
	if t == (tlsFiles{}) {
		return nil, nil
	}
	config := &tls.Config{}
	if t.cert != "" {
		pair, err := tls.LoadX509KeyPair(t.cert, t.key)
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", t.cert, t.key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if t.ca != "" {
		text, err := os.ReadFile(t.ca)
		if err != nil {
			return nil, fmt.Errorf("read the authorities: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.ca)
		}
	}
	return config, nil
}
