package main

import (
	"context"
	"encoding/json"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ibkit/ibkit/mad"
)

const (
	// peerRefresh is the time between two looks at the managers' URLs, and peerMiss the least between two for one that is not there.
	peerRefresh = 2 * time.Second
	peerMiss    = 200 * time.Millisecond
)

// peers lets the managers of a subnet find each other's API through etcd, which only they may write to.
// What it has read stays in use while etcd is down.
type peers struct {
	kv     clientv3.KV
	prefix string
	missed chan struct{}

	mu    sync.Mutex
	known map[mad.GUID]peer
}

// peer is the value of PREFIX/@api/GUID.
type peer struct {
	URL string `json:"url"`
	// Host is set if the URL is of use on that machine alone.
	Host string `json:"host,omitzero"`
}

// advertised returns the URL of a server as others should write it, since its certificate is likely to have a name and no address.
func advertised(listen, serving string) string {
	host, _, _ := net.SplitHostPort(listen)
	if address, err := netip.ParseAddr(host); host == "" || err == nil && address.IsUnspecified() {
		host, _ = os.Hostname()
	}
	scheme, address, _ := strings.Cut(serving, "://")
	_, port, _ := net.SplitHostPort(address)
	return scheme + "://" + net.JoinHostPort(host, port)
}

func isLocal(base string) bool {
	parsed, err := url.Parse(base)
	if err != nil {
		return false
	}
	address, err := netip.ParseAddr(parsed.Hostname())
	return strings.EqualFold(parsed.Hostname(), "localhost") || err == nil && address.IsLoopback()
}

// run keeps this manager's URL in etcd, and reads those of the others, until ctx ends.
func (p *peers) run(ctx context.Context, self mad.GUID, base string) {
	own := peer{URL: base}
	if isLocal(base) {
		own.Host, _ = os.Hostname()
	}
	for ctx.Err() == nil {
		p.refresh(ctx, self, own)
		select {
		case <-time.After(peerRefresh):
		case <-p.missed:
			time.Sleep(peerMiss)
		case <-ctx.Done():
		}
	}
}

// refresh reports no error, since the Store tells when etcd is down.
func (p *peers) refresh(ctx context.Context, self mad.GUID, own peer) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	response, err := p.kv.Get(ctx, p.prefix, clientv3.WithPrefix())
	if err != nil {
		return
	}
	known := map[mad.GUID]peer{}
	for _, entry := range response.Kvs {
		var found peer
		port, err := mad.ParseGUID(strings.TrimPrefix(string(entry.Key), p.prefix))
		if err == nil && json.Unmarshal(entry.Value, &found) == nil {
			known[port] = found
		}
	}
	p.mu.Lock()
	p.known = known
	p.mu.Unlock()
	if known[self] != own {
		value, _ := json.Marshal(own) // which always encodes
		_, _ = p.kv.Put(ctx, p.prefix+self.String(), string(value))
	}
}

// locate implements api.Options.Locate.
func (p *peers) locate(_ context.Context, port mad.GUID) string {
	p.mu.Lock()
	found := p.known[port]
	p.mu.Unlock()
	if found.URL == "" {
		select {
		case p.missed <- struct{}{}:
		default:
		}
	}
	// On another machine, that address may belong to anyone.
	if here, _ := os.Hostname(); isLocal(found.URL) && found.Host != here {
		return ""
	}
	return found.URL
}
