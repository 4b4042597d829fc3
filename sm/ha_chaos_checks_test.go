package sm_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// watch checks the fabric after each Set.
func (c *chaos) watch(p testfabric.Packet) {
	for _, t := range c.tenants {
		if asked := c.Reregistrations(t.port); t.port == p.To && asked != t.asked {
			t.asked = asked
			c.note("%v asks %v to register again", p.From.GUID, t.port.GUID)
			t.register()
		}
	}
	c.history.watch(p)
}

// tenant is a host that registers again only when it is told to, or has been restarted.
type tenant struct {
	port  *topology.Port
	again chan struct{}
	asked int

	mu     sync.Mutex
	groups map[mad.GID]mad.LID // 0 until the join is acknowledged
}

func (c *chaos) newTenant(host *topology.Port) *tenant {
	t := &tenant{port: host, again: make(chan struct{}, 1), asked: c.Reregistrations(host), groups: map[mad.GID]mad.LID{}}
	ctx, conn := c.t.Context(), c.Connect(c.t, host)
	done := make(chan struct{})
	c.t.Cleanup(func() { <-done })
	t.register()
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			select {
			case <-t.again:
			case <-ctx.Done():
			}
			if t.registerAll(ctx, sa.NewClient(conn)) == nil {
				c.note("%v has registered", host.GUID)
			} else {
				time.Sleep(300 * time.Millisecond)
				t.register()
			}
		}
	}()
	return t
}

func (t *tenant) register() {
	select {
	case t.again <- struct{}{}:
	default:
	}
}

func (t *tenant) want(mgid mad.GID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups[mgid] = 0
	t.register()
}

func (t *tenant) wanted() map[mad.GID]mad.LID {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.groups)
}

func (t *tenant) registerAll(ctx context.Context, client *sa.Client) error {
	for _, mgid := range slices.SortedFunc(maps.Keys(t.wanted()), func(a, b mad.GID) int { return slices.Compare(a[:], b[:]) }) {
		record, err := client.Join(ctx, sa.JoinRequest{MGID: mgid, Create: &sa.GroupSettings{QKey: 0xb1b}})
		if err != nil {
			return err
		}
		t.mu.Lock()
		t.groups[mgid] = record.MLID
		t.mu.Unlock()
	}
	_, err := client.SetService(ctx, mad.ServiceRecord{ID: mad.ServiceID(t.port.GUID)})
	return err
}

// eventually waits until the checks pass twice in a row. A master that has lost the secret waits out
// a lease of a minute at each port, and reaches some ports only when that of another has ended.
func (c *chaos) eventually(checks ...func() error) {
	c.t.Helper()
	var err error
	for passed, deadline := 0, time.Now().Add(3*time.Minute); passed < 2; passed++ {
		time.Sleep(200 * time.Millisecond)
		if err != nil && time.Now().After(deadline) {
			c.t.Fatal(err)
		}
		for _, check := range checks {
			if err = check(); err != nil {
				passed = -1
				break
			}
		}
	}
}

// parts maps each node to the first of those that cables join it to.
func (c *chaos) parts() map[*topology.Node]*topology.Node {
	parts, nodes := map[*topology.Node]*topology.Node{}, c.design.Nodes()
	var visit func(node, first *topology.Node)
	visit = func(node, first *topology.Node) {
		if parts[nodes[node.Index()]] == nil {
			parts[nodes[node.Index()]] = first
			for _, peer := range node.Links() {
				visit(peer.Node, first)
			}
		}
	}
	for _, node := range slices.Backward(c.Topology().Nodes()) {
		visit(node, nodes[node.Index()])
	}
	return parts
}

// checkParts wants one master in each part that has a manager, and every port there to know it and to have its own LID.
func (c *chaos) checkParts() error {
	parts, masters := c.parts(), map[*topology.Node]*seat{}
	running := slices.DeleteFunc(slices.Clone(c.seats), func(s *seat) bool { return !s.runs() || !parts[s.port.Node].IsSwitch() })
	for _, s := range running {
		switch snapshot, part := s.Snapshot(), parts[s.port.Node]; {
		case snapshot.Configured() && masters[part] == nil:
			masters[part] = s
		case !snapshot.Warm():
			return fmt.Errorf("%v is %v, and neither the only master of its part nor warm: %v", s.port.GUID, snapshot.Role(), snapshot.Problems())
		}
	}
	for _, s := range running {
		if master := masters[parts[s.port.Node]]; master == nil || s.Snapshot().Master() != master.port.GUID {
			return fmt.Errorf("%v follows %v, which is not the master of its part", s.port.GUID, s.Snapshot().Master())
		}
	}
	for part, master := range masters {
		owners := map[mad.LID]*topology.Port{}
		for end := range c.design.EndPorts() {
			if info := c.PortInfo(end); parts[end.Node] != part {
				continue
			} else if info.MasterSMLID != c.LID(master.port) || info.LID == 0 || owners[info.LID] != nil {
				return fmt.Errorf("under %v, %v has SM LID %v and LID %v, as has %v", master.port.GUID, end, info.MasterSMLID, info.LID, owners[info.LID])
			}
			owners[c.LID(end)] = end
		}
	}
	return nil
}

func (c *chaos) master() *sm.Manager {
	return c.seats[slices.IndexFunc(c.seats, func(s *seat) bool { return s.runs() && s.Snapshot().Configured() })].Manager
}

func (c *chaos) checkRegistrations() error {
	groups, err := c.master().Groups()
	for _, t := range c.tenants {
		for mgid, mlid := range t.wanted() {
			if !slices.ContainsFunc(groups, func(g sm.Group) bool {
				return g.Record.MGID == mgid && g.Record.MLID == mlid &&
					slices.ContainsFunc(g.Members, func(m sm.GroupMember) bool { return m.Port == t.port.GUID }) &&
					(len(g.Members) == 1 || slices.Contains(c.MFT(t.port.Peer.Node, mlid), t.port.Peer.Number))
			}) {
				return errors.Join(fmt.Errorf("%v believes that it is in %v at %v", t.port.GUID, mgid, mlid), err)
			}
		}
		if _, err := c.saClient(t.port).Service(c.t.Context(), sa.ServiceQuery{ID: new(mad.ServiceID(t.port.GUID))}); err != nil {
			return fmt.Errorf("the service of %v: %w", t.port.GUID, err)
		}
	}
	return nil
}
