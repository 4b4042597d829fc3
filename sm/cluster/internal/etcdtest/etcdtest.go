// Package etcdtest runs real etcd servers on loopback, with etcd's default limits.
package etcdtest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
)

// Cluster lasts until its test ends.
type Cluster struct {
	Endpoints []string

	t        testing.TB
	security *tls.Config
	dir      string
	commands []interop.Command
	members  []*interop.Process
}

// Start returns a cluster that has a leader. With an identity, it speaks TLS and demands that certificate.
func Start(t testing.TB, members int, identity *testcert.Identity, flags ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, dir: t.TempDir(), members: make([]*interop.Process, members)}
	scheme := "http://"
	flags = append(flags, "--heartbeat-interval=50", "--election-timeout=500", "--logger=zap")
	if identity != nil {
		scheme, c.security = "https://", identity.TLS
		flags = append(flags, "--client-cert-auth", "--trusted-ca-file", identity.CertFile, "--cert-file", identity.CertFile, "--key-file", identity.KeyFile)
	}
	addresses := reserveAddresses(t, 2*members)
	var peers []string
	for i := range members {
		peers = append(peers, fmt.Sprintf("m%d=http://%s", i, addresses[members+i]))
	}
	for i := range members {
		name, peer, _ := strings.Cut(peers[i], "=")
		endpoint := scheme + addresses[i]
		c.Endpoints = append(c.Endpoints, endpoint)
		c.commands = append(c.commands, interop.Command{Name: "etcd", Args: append([]string{
			"--name", name, "--data-dir", filepath.Join(c.dir, name), "--initial-cluster", strings.Join(peers, ","),
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--listen-client-urls", endpoint, "--advertise-client-urls", endpoint,
		}, flags...)})
		c.members[i] = interop.Start(t, c.commands[i])
	}
	for _, member := range c.members {
		member.Await("serving client traffic")
	}
	return c
}

// reserveAddresses keeps a connection open on each port. A server may still listen there,
// but Linux gives the port to nobody else, even while a member is down.
func reserveAddresses(t testing.TB, n int) (addresses []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		near, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		far, err := listener.Accept()
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		t.Cleanup(func() { _, _ = near.Close(), far.Close() })
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

// Client returns a new client of all the members.
func (c *Cluster) Client() *clientv3.Client {
	client, err := etcdstore.Dial(c.Endpoints, c.security)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Leader waits for a member that says that it leads, and returns its number.
func (c *Cluster) Leader() (leader int) {
	client := c.Client()
	defer client.Close()
	require.Eventually(c.t, func() bool {
		leader = (leader + 1) % len(c.members)
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		status, err := client.Status(ctx, c.Endpoints[leader])
		return err == nil && status.Leader == status.Header.MemberId
	}, time.Minute, time.Millisecond)
	return leader
}

// Backup copies the data of a cluster of one member. Each call of restore takes it back to that state.
func (c *Cluster) Backup() (restore func()) {
	backup := c.t.TempDir()
	replace := func(dir, with string) {
		c.Kill(0)
		require.NoError(c.t, os.RemoveAll(dir))
		require.NoError(c.t, os.Mkdir(dir, 0o700))
		interop.Run(c.t, "cp", "-a", with+"/.", dir).OK()
		c.Restart(0)
	}
	replace(backup, c.dir)
	return func() { replace(c.dir, backup) }
}

// Kill sends a member SIGKILL.
func (c *Cluster) Kill(member int) { c.members[member].Kill() }

// Restart starts a killed member on its data, and waits until it serves.
func (c *Cluster) Restart(member int) {
	c.members[member] = interop.Start(c.t, c.commands[member])
	c.members[member].Await("serving client traffic")
}
