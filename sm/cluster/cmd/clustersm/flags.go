package main

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/daemon"
	"github.com/ibkit/ibkit/topology/counters"
)

type flags struct {
	set                *pflag.FlagSet
	subnet, etcdPrefix string
	etcd, peers        []string
	listen, etcdCA     string
	advertise, peerCA  string
	credentials        credentials
	portCounters       time.Duration
	counterNames       []string
	counters           []counters.Counter
}

func addFlags(set *pflag.FlagSet) *flags {
	f := &flags{set: set}
	c := &f.credentials
	set.StringVar(&f.subnet, "subnet", "default", "the subnet's `NAME` in etcd and in metrics; the same on all its managers; --etcd needs it")
	set.StringSliceVar(&f.etcd, "etcd", nil, "keep the state in the etcd at these `URLS`, not in a directory")
	set.StringVar(&f.etcdPrefix, "etcd-prefix", "/ibkit", "keep it under `PREFIX`/NAME")
	set.StringVar(&f.etcdCA, "etcd-ca", "", "trust the authorities in `FILE` to vouch for etcd")
	set.StringVar(&c.etcd.cert, "etcd-cert", "", "show etcd the certificate in `FILE`")
	set.StringVar(&c.etcd.key, "etcd-key", "", "the `FILE` with its key")
	set.StringVar(&f.listen, "listen", api.DefaultAddress, "serve the API and metrics on `ADDRESS`; beyond loopback it needs TLS and a credential")
	set.StringVar(&c.server.cert, "tls-cert", "", "serve with the certificate in `FILE`")
	set.StringVar(&c.server.key, "tls-key", "", "the `FILE` with its key")
	set.StringVar(&c.full.authorities, "client-ca", "", "admit clients with a certificate from the authorities in `FILE`")
	set.StringVar(&c.full.tokens, "token-file", "", "admit clients with a bearer token from `FILE`, which has one a line (default: make one, and log where)")
	set.StringVar(&c.readOnly.authorities, "read-client-ca", "", "let clients with a certificate from the authorities in `FILE` only read")
	set.StringVar(&c.readOnly.tokens, "read-token-file", "", "let clients with a bearer token from `FILE` only read")
	set.StringArrayVar(&f.peers, "peer", nil, "another manager, as `GUID=URL`, to pass requests on to; may be repeated; with --etcd they find each other")
	set.StringVar(&f.advertise, "advertise", "", "the `URL` at which the other managers on etcd reach this one (default: from --listen and the host's name)")
	set.StringVar(&f.peerCA, "peer-ca", "", "trust the authorities in `FILE` to vouch for the other managers (default: the system's)")
	set.DurationVar(&f.portCounters, "port-counters", 0, "export the ports' counters, read at this `INTERVAL`")
	set.StringSliceVar(&f.counterNames, "counters", nil, "export the counters with these `NAMES`, or \"all\" (default xmit_bytes,xmit_wait,symbol_errors)")
	return f
}

// prefix is the same with or without a slash after --etcd-prefix, or two managers would each take their own state for shared.
func (f *flags) prefix() string { return strings.TrimRight(f.etcdPrefix, "/") + "/" + f.subnet }

func (f *flags) check() error {
	if f.set.Changed("sim") && !f.set.Changed("subnet") {
		f.subnet = "sim" // so that a trial does not take a real subnet's state
	}
	// An unset variable in a script must not pass for "no credential" or "no etcd".
	for _, name := range strings.Fields("etcd etcd-prefix etcd-ca etcd-cert etcd-key tls-cert tls-key client-ca token-file read-client-ca read-token-file advertise peer-ca") {
		flag := f.set.Lookup(name)
		switch value := flag.Value.String(); {
		case flag.Changed && (value == "" || value == "[]"):
			return daemon.Usagef("--%s is empty", name)
		case flag.Changed && (strings.HasPrefix(name, "etcd-") || name == "advertise") && len(f.etcd) == 0:
			return daemon.Usagef("--%s needs --etcd", name)
		}
	}
	switch c := &f.credentials; {
	case !regexp.MustCompile(`^[\w.-]+$`).MatchString(f.subnet):
		return daemon.Usagef("--subnet wants a name of letters, digits and . _ -")
	case len(f.etcd) > 0 && !f.set.Changed("subnet") && !f.set.Changed("sim"):
		return daemon.Usagef("--etcd needs --subnet, with a name that no other fabric has: two with one name would share their partitions")
	case len(f.etcd) > 0 && f.set.Changed("state-dir"):
		return daemon.Usagef("the state is kept in one place: give --etcd or --state-dir")
	case (c.etcd.cert == "") != (c.etcd.key == ""):
		return daemon.Usagef("--etcd-cert and --etcd-key go together")
	case (c.server.cert == "") != (c.server.key == ""):
		return daemon.Usagef("--tls-cert and --tls-key go together")
	case c.full.authorities != "" && c.server.cert == "":
		return daemon.Usagef("--client-ca needs --tls-cert")
	case c.readOnly.authorities != "" && c.server.cert == "":
		return daemon.Usagef("--read-client-ca needs --tls-cert")
	case f.advertise != "" && !isBaseURL(f.advertise):
		return daemon.Usagef("--advertise wants a URL such as https://sm1:9470")
	case f.portCounters != 0 && f.portCounters < time.Second:
		return daemon.Usagef("--port-counters wants 1s or more")
	case f.set.Changed("counters") && (f.portCounters == 0 || len(f.counterNames) == 0):
		return daemon.Usagef("--counters wants names, and needs --port-counters")
	}
	return f.chooseCounters()
}

func (f *flags) chooseCounters() error {
	for _, name := range f.counterNames {
		name = strings.TrimSpace(name)
		if strings.EqualFold(name, "all") {
			f.counters = slices.AppendSeq(f.counters, counters.All())
			continue
		}
		counter, err := counters.ParseCounter(name)
		if err != nil {
			return daemon.Usagef("--counters: %w", err)
		}
		f.counters = append(f.counters, counter)
	}
	return nil
}

func isBaseURL(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

func (f *flags) apiOptions() (options api.Options, err error) {
	options.URLs = map[mad.GUID]string{}
	for _, peer := range f.peers {
		port, base, _ := strings.Cut(peer, "=")
		guid, guidErr := mad.ParseGUID(port)
		if guidErr != nil || !isBaseURL(base) {
			return options, daemon.Usagef("--peer wants a port GUID and a URL, such as 0x0002c90300a1b2c3=https://sm2:9470")
		}
		options.URLs[guid] = base
	}
	c := &f.credentials
	c.localReads = c.full == clientFiles{} && c.readOnly == clientFiles{}
	options.Credentials, options.TLS, options.LocalChanges = c.clients, c.serverTLS(), c.localReads && f.set.Changed("sim")
	options.PeerTLS, err = c.peerTLS(f.peerCA)
	return options, errors.Join(err, c.load())
}

// ownTokenFile returns where the token is kept that the program makes if it is given no credential for changes.
func (f *flags) ownTokenFile() (string, error) {
	dir, name := f.set.Lookup("state-dir").Value.String(), f.subnet+".token"
	switch {
	case dir != "":
		return filepath.Join(dir, name), nil
	case f.set.Changed("sim") || f.set.Changed("ibsim"):
		dir, err := os.UserConfigDir()
		return filepath.Join(dir, "ibkit", name), err
	}
	return filepath.Join("/var/lib/ibkit", name), nil
}
