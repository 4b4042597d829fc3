package role

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
)

// listen has SMInfo and traps answered, and then tells the fabric that a manager runs here.
func (d *Driver) listen() (release func(), err error) {
	var held []io.Closer
	release = func() {
		for _, closer := range slices.Backward(held) {
			_ = closer.Close() // the port may have failed
		}
	}
	for _, service := range []umad.Service{
		{Class: mad.ClassSMP, Methods: []mad.Method{mad.MethodGet, mad.MethodSet, mad.MethodTrap}},
		{Class: mad.ClassSMPDirected, Methods: []mad.Method{mad.MethodGet, mad.MethodSet}},
	} {
		listener, err := d.conn.Handle(service, d.handleSMP)
		if err != nil {
			release()
			return nil, fmt.Errorf("listening for SMPs, which another subnet manager on this port prevents: %w", err)
		}
		held = append(held, listener)
	}
	claim, err := d.conn.ClaimSM()
	if err != nil {
		release()
		return nil, fmt.Errorf("claiming the port: %w", err)
	}
	held = append(held, claim)
	return release, nil
}

// handleSMP answers in either class: a directed SMP keeps its paths in what is reserved in the other.
func (d *Driver) handleSMP(request *umad.Packet) {
	var packet mad.SMP
	if packet.Decode(mad.Pad(request.Data)) != nil {
		return
	}
	answer := true
	switch {
	case packet.Method == mad.MethodTrap:
		answer = d.takeTrap(&packet)
	case link.Carries(&packet.Header) && d.config.Callee != nil:
		d.config.Callee.Serve(d.conn, request.Addr, packet)
		return
	case packet.AttributeID == mad.AttrSMInfo:
		answer = d.answerSMInfo(&packet)
	default:
		packet.Header = packet.Reply(mad.StatusUnsupportedAttribute)
	}
	if !answer {
		return
	}
	to := request.Addr
	// A trap of the local port can come with no source.
	if packet.Method == mad.MethodTrapRepress && to.LID == 0 {
		if port, err := d.conn.Info(); err == nil {
			to.LID = port.LID
		}
	}
	_ = d.conn.Send(to, packet.Append(nil)) // the requester asks again
}

// answerSMInfo turns a request into its response, and reports whether to send that.
func (d *Driver) answerSMInfo(packet *mad.SMP) bool {
	keys := d.config.Keys()
	// An earlier key lets a standby that has yet to be given the new one see that the master lives.
	// Peers send the key that the port has, which is none until a master has given it one.
	trusted := keys.M == 0 || d.peers.open.Load() || slices.Contains(keys.Candidates, packet.MKey)
	if !trusted && (packet.Method == mad.MethodSet || keys.Protection >= 2) {
		return false
	}
	var info, sender mad.SMInfo
	status := mad.StatusOK
	if sender.Decode(packet.Data[:]) != nil {
		return false
	}
	running := d.elect(func(machine *election.Machine, now time.Time) {
		if packet.Method == mad.MethodSet {
			info, status = machine.Set(now, mad.SMControl(packet.Modifier), sender)
		} else {
			info = machine.Get(now)
		}
		if d.keyless && machine.Role() != mad.SMMaster {
			info.Key = 0 // so as not to be handed a subnet that it cannot write to
		}
	})
	// A successor that looks around while this manager lingers must not have to wait for a timeout.
	if !running {
		info = mad.SMInfo{GUID: d.config.Election.GUID, Key: keys.SM, State: mad.SMNotActive}
		if packet.Method == mad.MethodSet {
			status = mad.StatusInvalidValue
		}
	}
	if !trusted && keys.Protection == 1 {
		info.Key = 0
	}
	packet.Header, packet.Data = packet.Reply(status), [64]byte{}
	info.Append(packet.Data[:0])
	return true
}

// takeTrap turns a trap into its repression, and reports whether to send that. A
// standby lets a device repeat its trap, which may then reach the master.
func (d *Driver) takeTrap(packet *mad.SMP) bool {
	var notice mad.Notice
	if packet.AttributeID != mad.AttrNotice || notice.Decode(packet.Data[:]) != nil {
		return false
	}
	d.meters.Traps.Add(1)
	changes := notice.Generic && notice.Trap == mad.TrapLocalChanges
	if changes {
		d.elect((*election.Machine).Trapped)
	}
	t := d.Term()
	if t != nil {
		t.Trap(notice)
	}
	packet.Header, packet.MKey = packet.Reply(mad.StatusOK), d.config.Keys().M
	return t != nil || changes
}

// poll sends one SMInfo packet. It has a window of its own, so that no sweep delays it.
func (d *Driver) poll(ctx context.Context, request election.Request) {
	routes := d.peers.find(request.Peer).routes
	if len(routes) == 0 {
		return
	}
	ask := func(keys ...mad.Key) (mad.SMInfo, error) {
		client := smp.Options{Window: 1, Attempts: 1, Timeout: request.Timeout, MKeys: keys}.NewClient(d.conn)
		send, info := client.Get, request.Info
		if request.Control != 0 {
			send = client.Set
		}
		err := send(ctx, routes[request.Path%len(routes)], uint32(request.Control), &info)
		return info, err
	}
	keys := d.config.Keys().Candidates
	info, err := ask(keys...)
	// At protection level 1 a manager answers any M_Key, but hides its SM_Key from a wrong one.
	hidden := func() bool { return err == nil && info.Key == 0 && request.Control == 0 && d.peers.protected.Load() }
	for i := 1; i < len(keys) && hidden(); i++ {
		info, err = ask(keys[i])
	}
	d.elect(func(machine *election.Machine, now time.Time) {
		if err == nil && info.State == mad.SMMaster && machine.Role() != mad.SMMaster {
			d.keyless = hidden()
			if d.keyless {
				info.Key = machine.Info().Key // to disregard it would make two masters, one of which cannot write
			}
		}
		machine.Responded(now, request, info, err)
	})
}

// remind sends a master the trap that makes it compare priorities.
func (d *Driver) remind(master mad.GUID) {
	port, err := d.conn.Info()
	local, to := d.peers.local.Load(), d.peers.find(master).lid
	if err != nil || local == nil || !to.IsUnicast() {
		return
	}
	notice := mad.NewLocalChangesNotice(local.node, mad.LocalChanges{
		LID: port.LID, CapabilityMask: local.capabilities | mad.CapIsSM, Other: true, SMPriorityChanged: true,
	})
	packet := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodTrap, mad.AttrNotice, 0), MKey: d.config.Keys().M}
	packet.TransactionID = uint64(rand.Uint32())
	notice.Append(packet.Data[:0])
	_ = d.conn.Send(umad.Address{LID: to}, packet.Append(nil)) // the election repeats it
}

// askIdentity asks a master what it is, and reports whether it has said.
func (d *Driver) askIdentity(ctx context.Context, master mad.GUID) (*identity, bool) {
	lid := d.peers.find(master).lid
	if !lid.IsUnicast() {
		return nil, false
	}
	client := sa.Options{LID: lid, Timeout: ownMasterPoll, Attempts: 1}.NewClient(d.conn)
	record, err := client.Service(ctx, sa.ServiceQuery{Name: identityName})
	if err != nil {
		return &identity{master: master}, errors.Is(err, mad.StatusNoRecords)
	}
	return &identity{master: master, ours: true}, record.GID.GUID() == master
}

// nearestMaster returns the MasterSMLID of the local switch, or else of the node at the far end of the cable.
func (d *Driver) nearestMaster(ctx context.Context, own *umad.PortInfo) (mad.LID, error) {
	route := smp.Directed()
	if own.Number != 0 {
		route = smp.Directed(own.Number)
	}
	var info mad.PortInfo
	err := smp.Options{Window: 1, MKeys: d.config.Keys().Candidates}.NewClient(d.conn).Get(ctx, route, 0, &info)
	return info.MasterSMLID, err
}
