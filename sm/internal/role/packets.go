package role

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/ports"
	"github.com/ibkit/ibkit/sm/internal/status"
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
		d.callee.Wait()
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
		d.takeTrap(request.Addr, packet)
		return
	case link.Carries(&packet.Header) && d.config.Handler != nil:
		d.callee.Serve(d.conn, request.Addr, packet)
		return
	case packet.AttributeID == mad.AttrSMInfo:
		answer = d.answerSMInfo(&packet, func() mad.GUID { return d.asker(request) })
	default:
		packet.Header = packet.Reply(mad.StatusUnsupportedAttribute)
	}
	if answer {
		_ = d.conn.Send(request.Addr, packet.Append(nil)) // the requester asks again
	}
}

// asker returns the port to which the answer to an SMP will go, or 0 if that is not known to be a manager's.
func (d *Driver) asker(request *umad.Packet) mad.GUID {
	var packet mad.DirectedSMP
	if packet.Decode(mad.Pad(request.Data)) != nil {
		return 0
	}
	if packet.Class == mad.ClassSMP {
		return d.peers.at(request.Addr.LID)
	}
	fabric := d.config.Fabric()
	if fabric == nil || packet.DrSLID != mad.PermissiveLID {
		return 0
	}
	if end := ports.Sender(fabric.Local, packet.Back()); end != nil {
		return end.GUID
	}
	return 0
}

// answerSMInfo turns a request into its response, and reports whether to send that.
func (d *Driver) answerSMInfo(packet *mad.SMP, asker func() mad.GUID) bool {
	rights := d.admission.rightsOf(packet.MKey, asker)
	if !rights.mayRead || packet.Method == mad.MethodSet && !rights.mayCommand {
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
			info.Key = min(info.Key, rights.shown) // either may have hidden it
		} else {
			info = machine.Get(now)
			info.Key = rights.shown
		}
		if d.keyless && machine.Role() != mad.SMMaster {
			info.Key = 0 // so as not to be handed a subnet that it cannot write to
		}
	})
	// A successor that looks around while this manager lingers must not have to wait for a timeout.
	if !running {
		info = mad.SMInfo{GUID: d.config.Election.GUID, Key: rights.shown, State: mad.SMNotActive}
		if packet.Method == mad.MethodSet {
			status = mad.StatusInvalidValue
		}
	}
	packet.Header, packet.Data = packet.Reply(status), [64]byte{}
	info.Append(packet.Data[:0])
	return true
}

// takeTrap passes a trap on, and sees to its repression. A standby lets a device repeat its trap, which may then reach the master.
func (d *Driver) takeTrap(from umad.Address, packet mad.SMP) {
	var notice mad.Notice
	if packet.AttributeID != mad.AttrNotice || notice.Decode(packet.Data[:]) != nil {
		return
	}
	d.meters.Traps.Add(1)
	changes := notice.Generic && notice.Trap == mad.TrapLocalChanges
	if changes {
		d.elect((*election.Machine).Trapped)
	}
	// A trap of the local port can come with no source.
	if from.LID == 0 {
		port, _ := d.conn.Info()
		from.LID = port.LID
	}
	repress := func(key mad.Key) {
		packet.Header, packet.MKey = packet.Reply(mad.StatusOK), key
		_ = d.conn.Send(from, packet.Append(nil)) // the device repeats its trap
	}
	// A repression with a wrong key is a violation, which raises another trap.
	t, keys := d.Term(), d.config.Keys()
	keyless := keys.IsEmpty() && notice.Trap != mad.TrapBadMKey
	switch {
	case t != nil && keyless:
		t.Trap(notice, from.LID, nil)
		repress(0)
	case t != nil:
		t.Trap(notice, from.LID, repress)
	case changes && !keys.PerPort():
		repress(keys.Config.M)
	case changes && d.admission.IsMember(d.peers.at(from.LID)):
		repress(keys.M(d.peers.at(from.LID)))
	}
}

// poll sends one SMInfo packet. It has a window of its own, so that no sweep delays it.
func (d *Driver) poll(ctx context.Context, request election.Request) {
	routes := d.peers.find(request.Peer).routes
	if len(routes) == 0 {
		return
	}
	keys, route := d.config.Keys(), routes[request.Path%len(routes)]
	candidates := keys.Given()
	// A manager shows its derived SM_Key to the derived M_Key of its port, so that is sent only if it is of the present secret.
	if keys.PerPort() || keys.Config.M == 0 && request.Control == 0 {
		route, candidates = route.WithKey(0), slices.Concat([]mad.Key{keys.M(request.Peer)}, candidates[1:])
	}
	ask := func(keys ...mad.Key) (mad.SMInfo, error) {
		client := smp.Options{Window: 1, Attempts: 1, Timeout: request.Timeout, MKeys: keys}.NewClient(d.conn)
		send, info := client.Get, request.Info
		if request.Control != 0 {
			send = client.Set
		}
		err := send(ctx, route, uint32(request.Control), &info)
		return info, err
	}
	info, err := ask(candidates...)
	// At protection level 1 a manager answers any M_Key, but hides its SM_Key from a wrong one.
	hidden := func() bool { return err == nil && info.Key == 0 && request.Control == 0 && d.admission.isProtected() }
	for i := 1; i < len(candidates) && hidden(); i++ {
		info, err = ask(candidates[i])
	}
	if err == nil && request.Control == 0 && info.GUID == request.Peer {
		err = d.vet(keys, &info)
	}
	d.elect(func(machine *election.Machine, now time.Time) {
		isMaster, locked := err == nil && info.State == mad.SMMaster, d.admission.IsLockedOut()
		if isMaster && (machine.Role() != mad.SMMaster || locked) {
			d.keyless = hidden()
			if d.keyless {
				info.Key = machine.Info().Key // to disregard it would make two masters, one of which cannot write
			}
		}
		machine.Responded(now, request, info, err)
		if isMaster && locked && request.Control == 0 {
			_ = machine.Resign(now, election.Resignation{To: request.Peer}) // a master that cannot write gives way, whatever its rank
		}
	})
}

// vet turns another manager's answer into what the election is to see. That of one which has no right to be there becomes a refusal.
func (d *Driver) vet(keys *keyring.Keys, info *mad.SMInfo) error {
	if d.admission.hear(keys, info, d.peers.find(info.GUID).lid) {
		return nil
	}
	if d.Term() != nil && d.admission.isNews(info.GUID) {
		event := status.Event{Level: slog.LevelWarn, Kind: status.EventManagerIgnored, Message: fmt.Sprintf(
			"ignoring the manager on port %v, which has priority %d and lacks the secret; if it is yours, add its port to allowed_sm_guids here and reload", info.GUID, info.Priority)}
		event.Where = d.peers.find(info.GUID).place
		d.audience.Emit(event)
	}
	return mad.StatusUnsupportedAttribute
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
	packet := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodTrap, mad.AttrNotice, 0), MKey: d.config.Keys().Config.M}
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
	route := nearest(own)
	var info mad.PortInfo
	err := smp.Options{Window: 1, MKeys: d.config.Keys().Given()}.NewClient(d.conn).Get(ctx, route, 0, &info)
	return info.MasterSMLID, err
}

// nearest returns the route to the local switch, or else to the node at the far end of the cable.
func nearest(own *umad.PortInfo) smp.Route {
	if own.Number == 0 {
		return smp.Directed()
	}
	return smp.Directed(own.Number)
}
