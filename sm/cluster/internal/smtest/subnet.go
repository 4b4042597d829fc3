// Package smtest runs managers on simulated fabrics, and calls their API, for this module's tests.
package smtest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Patience is how long a test waits for anything.
const Patience = 5 * time.Minute

// Subnet is a simulated fabric.
type Subnet struct {
	*testfabric.Fabric
	// Hosts holds the end ports that are not switches'.
	Hosts []*topology.Port
}

// Small is a fat tree of 16 hosts.
const Small topology.Named = "ft2-16"

// Design returns a fabric and its hosts' ports.
func Design(t testing.TB, shape topology.Shape) (design *topology.Fabric, hosts []*topology.Port) {
	design, err := topology.Generate(shape, topology.GenerateOptions{})
	require.NoError(t, err)
	for port := range design.EndPorts() {
		if !port.Node.IsSwitch() {
			hosts = append(hosts, port)
		}
	}
	return design, hosts
}

// NewSubnet powers a fabric up.
func NewSubnet(t testing.TB, shape topology.Shape) *Subnet {
	design, hosts := Design(t, shape)
	s := &Subnet{testfabric.New(design, testfabric.Options{}), hosts}
	t.Cleanup(s.Close)
	return s
}

// Manager runs until its test ends.
type Manager struct {
	*sm.Manager
	Conn *umad.Conn
	// Crash ends the manager as SIGKILL would.
	Crash func()

	t testing.TB
}

// Start runs a manager on a host.
func (s *Subnet) Start(t testing.TB, host int, config sm.Config) *Manager {
	port, done := s.Attach(s.Hosts[host]), make(chan struct{})
	m := &Manager{Conn: umad.NewConn(port), Crash: func() { port.Crash(); <-done }, t: t}
	var err error
	m.Manager, err = sm.New(m.Conn, config)
	require.NoError(t, err)
	go func() {
		defer close(done)
		defer m.Conn.Close()
		_ = m.Run(t.Context()) // shows in Until
	}()
	t.Cleanup(func() { <-done })
	return m
}

// Until waits for a state.
func (m *Manager) Until(ready func(*sm.Snapshot) bool) *Manager {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), Patience)
	defer cancel()
	s, err := m.Await(ctx, ready)
	require.NoError(m.t, err, "the manager is %v, with the problems %v and the warnings %v", s.Role(), s.Problems(), s.Warnings())
	return m
}
