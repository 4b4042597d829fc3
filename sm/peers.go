package sm

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// directedPaths is how many ways to another manager are kept, besides its LID.
const directedPaths = 3

// peerBook holds the addresses of the other managers. An entry outlives a walk that misses its port.
type peerBook struct {
	mu      sync.Mutex
	entries map[mad.GUID]peerAddress
	// protected is set if the local port keeps its M_Key from requests that lack it.
	protected atomic.Bool
	// open is set if it was last seen to have no M_Key.
	open atomic.Bool
}

func (b *peerBook) noteKey(local *mad.PortInfo) {
	b.open.Store(local.MKey == 0 && local.MKeyProtectBits == 0)
}

type peerAddress struct {
	lid    mad.LID
	routes []smp.Route
}

func (b *peerBook) find(guid mad.GUID) peerAddress {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[guid]
}

// enter records the managers of a fabric.
func (b *peerBook) enter(fabric *topology.Fabric) []election.Found {
	b.protected.Store(fabric.Local.Info.MKeyProtectBits > 0)
	b.noteKey(&fabric.Local.Info)
	var found []election.Found
	for end := range fabric.EndPorts() {
		if end == fabric.Local || !end.Info.CapabilityMask.Has(mad.CapIsSM) {
			continue
		}
		address := peerAddress{lid: end.LID(), routes: routesTo(fabric, end)}
		found = append(found, election.Found{GUID: end.GUID, Paths: len(address.routes)})
		b.mu.Lock()
		if b.entries == nil {
			b.entries = map[mad.GUID]peerAddress{}
		}
		b.entries[end.GUID] = address
		b.mu.Unlock()
	}
	return found
}

// routesTo returns ways to an end port that share as few cables as they can, so that a lost cable is not taken for a dead manager.
func routesTo(fabric *topology.Fabric, end *topology.Port) []smp.Route {
	routes := []smp.Route{end.Route()}
	if end.LID().IsUnicast() && fabric.Local.LID().IsUnicast() {
		routes = append(routes, smp.ToLID(end.LID()).WithKey(end.Info.MKey))
	}
	used := map[*topology.Port]bool{}
	for range directedPaths {
		path, ok := pathAround(fabric, end, used)
		if !ok {
			break
		}
		if route := smp.Along(path).WithKey(end.Info.MKey); !slices.Contains(routes, route) {
			routes = append(routes, route)
		}
	}
	return routes
}

// pathAround finds the shortest path that takes none of the used cables between switches, and adds its own to them.
func pathAround(fabric *topology.Fabric, end *topology.Port, used map[*topology.Port]bool) (mad.Path, bool) {
	local := fabric.Local
	entered := map[*topology.Node]*topology.Port{local.Node: nil} // by which port of the node before
	for queue := []*topology.Node{local.Node}; len(queue) > 0; queue = queue[1:] {
		for port, peer := range queue[0].Links() {
			if used[port] || !port.Node.IsSwitch() && port != local {
				continue
			}
			if peer.EndPort() == end {
				var hops []mad.PortNumber
				for ; port != nil; port = entered[port.Node] {
					hops, used[port] = append(hops, port.Number), isTrunk(port)
				}
				slices.Reverse(hops)
				return mad.NewPath(hops...), true
			}
			if _, seen := entered[peer.Node]; !seen && peer.Node.IsSwitch() {
				entered[peer.Node], queue = port, append(queue, peer.Node)
			}
		}
	}
	return mad.Path{}, false
}

// reportManagers tells the election of the managers that a walk found.
func (m *Manager) reportManagers(duty context.Context, fabric *topology.Fabric) []election.Found {
	found := m.peers.enter(fabric)
	m.inform(duty, func(machine *election.Machine, now time.Time) { machine.Discovered(now, found) })
	return found
}

// poll sends one SMInfo packet. It has a window of its own, so that no sweep delays it.
func (m *Manager) poll(ctx context.Context, request election.Request) {
	routes := m.peers.find(request.Peer).routes
	if len(routes) == 0 {
		return
	}
	ask := func(keys ...mad.Key) (mad.SMInfo, error) {
		client := smp.Options{Window: 1, Attempts: 1, Timeout: request.Timeout, MKeys: keys}.NewClient(m.conn)
		send, info := client.Get, request.Info
		if request.Control != 0 {
			send = client.Set
		}
		err := send(ctx, routes[request.Path%len(routes)], uint32(request.Control), &info)
		return info, err
	}
	keys := m.mkeys()
	info, err := ask(keys...)
	// At protection level 1 a manager answers any M_Key, but hides its SM_Key from a wrong one.
	hidden := func() bool { return err == nil && info.Key == 0 && request.Control == 0 && m.peers.protected.Load() }
	for i := 1; i < len(keys) && hidden(); i++ {
		info, err = ask(keys[i])
	}
	m.elect(func(machine *election.Machine, now time.Time) {
		if err == nil && info.State == mad.SMMaster && machine.Role() != mad.SMMaster {
			if m.elector.keyless = hidden(); hidden() {
				info.Key = machine.Info().Key // to disregard it would make two masters, one of which cannot write
			}
		}
		machine.Responded(now, request, info, err)
	})
}

// remind sends a master the trap that makes it compare priorities.
func (m *Manager) remind(master mad.GUID) {
	port, err := m.conn.Info()
	fabric, to := m.Snapshot().fabric, m.peers.find(master).lid
	if err != nil || fabric == nil || !to.IsUnicast() {
		return
	}
	notice := mad.NewLocalChangesNotice(fabric.Local.Node.Info.NodeType, mad.LocalChanges{
		LID: port.LID, CapabilityMask: fabric.Local.Info.CapabilityMask | mad.CapIsSM, Other: true, SMPriorityChanged: true,
	})
	packet := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodTrap, mad.AttrNotice, 0), MKey: m.config.Load().Keys.M}
	packet.TransactionID = uint64(rand.Uint32())
	notice.Append(packet.Data[:0])
	_ = m.conn.Send(umad.Address{LID: to}, packet.Append(nil)) // the election repeats it
}
