package sm_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
)

// Edits change the members of sharedKey, and each version of the file takes one more host out of fileKey.
// Either also takes a GUID of its own out of markKey, so that any copy of the policy shows which changes it has.
const (
	fileKey mad.PKey = 0x11
	markKey mad.PKey = 0x12

	// Version n of the file removes the mark n. The marks of edits follow those.
	firstEditMark mad.GUID = chaosEvents + 1
	lastMark      mad.GUID = 2 * chaosEvents
)

// marks has a bit for each change that a copy of the policy has.
type marks uint64

func marksOf(p *partition.Policy) marks {
	part := p.Partition(markKey)
	if part == nil {
		return 0
	}
	removed := marks(1)<<(lastMark+1) - 2
	for _, member := range part.Members {
		removed &^= 1 << member.GUID
	}
	return removed
}

func (m marks) has(c *change) bool { return m>>c.mark&1 != 0 }

// change admits a host to a partition, or revokes it.
type change struct {
	mark   mad.GUID
	host   *topology.Port
	key    mad.PKey
	admits bool
	by     *manager
	// saw holds the changes that it was made on top of.
	saw marks
	// acknowledged is set by a plain success, and reached if the host's switch was in the master's part all the while.
	acknowledged, reached bool
	// lostBy holds the Stores that may have lost it, and unknownTo those whose managers have no way to learn that it may exist.
	lostBy, unknownTo []*disk
	// destroyed is set once no copy is left, and hidden once the host's table may not show it to a new master.
	destroyed, hidden bool
}

func (c *change) String() string {
	return fmt.Sprintf("change %d (%v in %v: %v)", uint64(c.mark), c.host.GUID, c.key, c.admits)
}

// binds reports whether the master with a Store has the means to know of the change: from its
// own copy, from another manager that it can wait for, or else from the host's table.
func (c *change) binds(store *disk) bool {
	return c.acknowledged && c.reached && (!c.hidden || !c.destroyed && !slices.Contains(c.unknownTo, store))
}

// history holds the changes of policy, and judges the fabric and the managers by them.
type history struct {
	chaos *chaos
	hosts []*topology.Port

	mu      sync.Mutex
	changes []*change
	edits   mad.GUID
	running map[*topology.Port]*manager
	// damaged is set once a Store may have lost anything, emptied once one has lost all, and rebooted once a tenant's host has.
	damaged, emptied, rebooted bool
	// cut is set once a file has been cut short.
	cut bool
	// held has the keys of each host after its latest Set, and linked the changes whose host could then reach another.
	held   map[*topology.Port][]mad.PKey
	linked map[*change]bool
	// staleLeft counts the Sets that a resumed manager may have been in the middle of sending.
	staleLeft map[*topology.Port]int
}

func newHistory(c *chaos, hosts []*topology.Port) *history {
	return &history{
		chaos: c, hosts: hosts, running: map[*topology.Port]*manager{},
		held: map[*topology.Port][]mad.PKey{}, linked: map[*change]bool{}, staleLeft: map[*topology.Port]int{},
	}
}

// file returns a version of the partitions file. One that is cut short lacks the partition that edits change.
func (h *history) file(version int, cut bool) *partition.Policy {
	marked, filed := partition.Partition{Key: markKey}, together(h.hosts[min(version, len(h.hosts)):]...).Partitions[0]
	for mark := mad.GUID(version) + 1; mark <= lastMark; mark++ {
		marked.Members = append(marked.Members, partition.Member{GUID: mark})
	}
	filed.Key = fileKey
	file := &partition.Policy{Partitions: []partition.Partition{marked, filed}}
	if !cut {
		file.Partitions = append(file.Partitions, together(h.hosts[1:]...).Partitions[0])
	}
	return file
}

func (h *history) isTogether(host *topology.Port, m *manager) bool {
	parts := h.chaos.parts()
	return parts[host.Peer.Node] == parts[m.port.Node]
}

func (h *history) begin(c *change) {
	c.reached = h.isTogether(c.host, c.by)
	for _, s := range h.chaos.seats {
		if !h.isAcquainted(s.disk) {
			c.unknownTo = append(c.unknownTo, s.disk)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes = append(h.changes, c)
}

func (h *history) finish(c *change, err error) {
	h.chaos.note("%v makes %v; error: %v", c.by.port.GUID, c, err)
	holds, fabric := slices.Contains(h.chaos.PKeys(c.host), c.key.Full()), c.by.Snapshot().Fabric()
	seen := fabric != nil && fabric.Node(c.host.Node.GUID()) != nil
	h.mu.Lock()
	defer h.mu.Unlock()
	degraded, inForce := errors.AsType[*sm.DegradedError](err)
	onlyUnstored := inForce && c.key == sharedKey && len(degraded.Problems) == 1 && degraded.Problems[0].Port == nil
	if !c.admits && errors.Is(err, sm.ErrStoreUnavailable) && (!inForce || onlyUnstored && holds && seen && c.reached && !h.isOpposed(c, c.by.port)) {
		h.fail("the store has stopped %v", c)
	}
	c.acknowledged, c.reached = err == nil, c.reached && (holds == c.admits || h.chaos.PortInfo(c.host).State == mad.PortDown)
	h.linked[c] = true
}

// edit revokes a host that is a member, and admits one that is not.
func (h *history) edit(ctx context.Context, m *manager, host *topology.Port) {
	var c *change
	err := m.UpdatePartitions(ctx, func(p *partition.Policy) error {
		if p.Partition(sharedKey) == nil {
			return partition.ErrNotFound
		}
		h.mu.Lock()
		c = &change{mark: firstEditMark + h.edits, host: host, key: sharedKey, admits: !lists(p, sharedKey, host), by: m, saw: marksOf(p)}
		h.edits++
		h.mu.Unlock()
		h.begin(c)
		if c.admits {
			return errors.Join(p.RemoveMember(markKey, c.mark), admit(host)(p))
		}
		return errors.Join(p.RemoveMember(markKey, c.mark), expel(host)(p))
	})
	if c != nil {
		h.finish(c, err)
	}
}

func lists(p *partition.Policy, key mad.PKey, host *topology.Port) bool {
	part := p.Partition(key)
	return part != nil && slices.ContainsFunc(part.Members, func(m partition.Member) bool { return m.GUID == host.GUID })
}

// reload counts as a change if it puts a version of the file in force that revokes a host.
func (h *history) reload(ctx context.Context, m *manager, config sm.Config) {
	before, roles := m.Snapshot(), m.Stats().RoleChanges
	var made []*change
	for i, host := range h.hosts {
		c := &change{mark: mad.GUID(i + 1), host: host, key: fileKey, by: m}
		if config.Partitions != nil && marksOf(config.Partitions).has(c) && !marksOf(before.Partitions()).has(c) {
			h.begin(c)
			made = append(made, c)
		}
	}
	err := m.Reload(ctx, config)
	for _, c := range made {
		if before.Configured() && m.Stats().RoleChanges == roles && marksOf(m.Snapshot().Partitions()).has(c) {
			h.finish(c, err)
		}
	}
}

// copies returns the changes that a running manager or a Store has.
func (h *history) copies() (all marks) {
	for _, s := range h.chaos.seats {
		if stored := s.disk.policy(); stored != nil {
			all |= marksOf(stored.Policy())
		}
		if s.runs() && s.stopped != s.manager {
			all |= recordedMarks(s.Snapshot())
		}
	}
	return all
}

// recordedMarks leaves out a file that a manager shows for want of a stored one. Nothing tells whether that was ever in force.
func recordedMarks(s *sm.Snapshot) marks {
	shown := marksOf(s.Partitions())
	if status := s.Policy(); status != nil && !status.HasFile() {
		return shown &^ (1<<firstEditMark - 1)
	}
	return shown
}

// destroy notes which changes lose their last copy by a fault. That excuses nothing unless a Store has been damaged.
// The one that this fault damages may be nil.
func (h *history) destroy(damaged *disk, fault func()) {
	before := h.copies()
	fault()
	gone := before &^ h.copies()
	blind := damaged != nil && !h.waitsForAll(damaged)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.damaged = h.damaged || damaged != nil
	h.emptied = h.emptied || damaged != nil && !damaged.policy().HasFile()
	for _, c := range h.changes {
		if damaged != nil {
			c.lostBy = append(c.lostBy, damaged)
		}
		if blind {
			c.unknownTo = append(c.unknownTo, damaged)
		}
		c.destroyed = c.destroyed || h.damaged && gone.has(c)
	}
}

func (h *history) isDamaged() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.damaged
}

func (h *history) noteReboot(host *topology.Port) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rebooted = true
	delete(h.held, host)
	for _, c := range h.changes {
		c.hidden = c.hidden || c.host == host
	}
}

// noteCutFile follows a file that takes sharedKey from hosts, which then look the same whether or not they were revoked.
func (h *history) noteCutFile() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cut = true
}

// noteCables finds the hosts that a manager cannot see.
func (h *history) noteCables() {
	parts := h.chaos.parts()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.changes {
		part := parts[c.host.Peer.Node]
		c.reached = c.reached && (c.acknowledged || part == parts[c.by.port.Node])
		c.hidden = c.hidden || h.cut && c.key == sharedKey || slices.ContainsFunc(h.chaos.seats, func(s *seat) bool { return parts[s.port.Node] != part })
		h.linked[c] = true
	}
}

func (h *history) allowStaleSet(manager *topology.Port) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.staleLeft[manager] = 1
}

// forget is for an operator's word, which overrules all that came before.
func (h *history) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changes, h.rebooted = nil, true
}

// stands reports whether none of some changes overrules c. Of two that have not seen each other, the revocation wins.
func (h *history) stands(c *change, among marks) bool {
	return !slices.ContainsFunc(h.changes, func(other *change) bool {
		opposes := among.has(other) && other.host == c.host && other.key == c.key && other.admits != c.admits
		return opposes && (other.saw.has(c) || c.admits && !c.saw.has(other))
	})
}

// isOpposed reports whether a master may have a reason to undo c: a change that c has not seen. While it holds
// its policy it also enforces a revocation from before c, and gives a host that it could not see at first no more than its own copy does.
func (h *history) isOpposed(c *change, master *topology.Port) bool {
	failsClosed := c.admits && h.running[master].Snapshot().Policy().Held()
	return failsClosed && c.hidden || slices.ContainsFunc(h.changes, func(other *change) bool {
		opposes := other.host == c.host && other.key == c.key && other.admits != c.admits
		// Two changes that cancel each other leave no trace on a port, and another copy may have only the first.
		return opposes && (!c.saw.has(other) || failsClosed || c.destroyed)
	})
}

func (h *history) noteStart(m *manager) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running[m.port] = m
}

// isAcquainted reports whether a Store knows of all managers. One that does not has nobody to wait for after a power cut.
func (h *history) isAcquainted(d *disk) bool {
	stored := d.policy()
	return stored != nil && len(stored.Managers()) >= len(h.chaos.seats)
}

// waitsForAll reports whether a manager that starts on a Store has a reason to wait for each of the others.
func (h *history) waitsForAll(d *disk) bool {
	state, _ := d.Load(context.Background())
	return !d.shared && h.isAcquainted(d) && state.Values["gone"] == nil
}

func (h *history) diskAt(port *topology.Port) *disk {
	return h.chaos.seats[slices.IndexFunc(h.chaos.seats, func(s *seat) bool { return s.port == port })].disk
}

func (h *history) checkAcquainted() error {
	for _, s := range h.chaos.seats {
		if !h.isAcquainted(s.disk) {
			return fmt.Errorf("the store of %v does not know all managers", s.port.GUID)
		}
	}
	return nil
}

// watch checks, after each Set, that no acknowledged change is undone on the ports.
func (h *history) watch(p testfabric.Packet) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.staleLeft[p.From]--
	switch joins := p.AttributeID == mad.AttrPortInfo || p.AttributeID == mad.AttrLinearForwardingTable; {
	case joins && p.To.Node.IsSwitch():
		h.watchCables(p.From)
	case p.AttributeID == mad.AttrPKeyTable && p.To == p.From:
		// A new master finds its own hosts as its predecessor has joined them.
		for _, c := range h.changes {
			h.linked[c] = true
		}
	}
	if p.AttributeID != mad.AttrPKeyTable || !slices.Contains(h.hosts, p.To) {
		return
	}
	was, now := h.held[p.To], h.chaos.PKeys(p.To)
	h.held[p.To] = now
	// Only a manager with neither a file nor a Store, on a fabric that has lost its keys, may take it for an open one.
	if slices.Contains(now, mad.DefaultPKey.Full()) && (!h.emptied || !h.rebooted) {
		h.fail("%v has opened the default partition to %v", p.From.GUID, p.To.GUID)
	}
	for _, c := range h.changes {
		had, has := slices.Contains(was, c.key.Full()), slices.Contains(now, c.key.Full())
		switch {
		case c.host != p.To || had == has || has == c.admits || !c.binds(h.diskAt(p.From)) || h.isOpposed(c, p.From):
		case h.staleLeft[p.From] >= 0:
			// InfiniBand cannot fence off a packet that is being sent.
			c.lostBy, c.unknownTo = append(c.lostBy, h.diskAt(p.From)), append(c.unknownTo, h.diskAt(p.From))
			c.hidden, h.damaged = true, true
		default:
			h.fail("%v has undone %v", p.From.GUID, c)
		}
	}
}

// watchCables checks that a master which has revoked a host that was cut off does not join it to its own hosts with the key.
func (h *history) watchCables(from *topology.Port) {
	for _, c := range h.changes {
		// Such a host looks like a member to a master that lacks the change, even if that waits for another.
		lacks := slices.Contains(slices.Concat(c.lostBy, c.unknownTo), h.diskAt(from))
		if !c.acknowledged || c.admits || c.reached || c.destroyed || lacks || h.isOpposed(c, from) {
			continue
		}
		linked := slices.ContainsFunc(h.hosts, func(other *topology.Port) bool {
			return other != c.host && h.chaos.Reaches(c.host, other, c.key) && h.chaos.Reaches(other, c.by.port, mad.DefaultPKey)
		})
		if linked && !h.linked[c] && from == c.by.port && h.staleLeft[from] < 0 {
			h.fail("%v has joined a host to its own in spite of %v", from.GUID, c)
		}
		h.linked[c] = linked
	}
}

func (h *history) fail(format string, args ...any) {
	h.chaos.note("FAULT: "+format, args...)
	h.chaos.t.Fail()
}

// checkKnown is for Stores that can be read. That one cannot be written is no reason for a hold.
func (h *history) checkKnown() error {
	for _, s := range h.chaos.seats {
		if s.runs() && s.Snapshot().Configured() && suffers(sm.ErrStoreUnavailable)(s.Snapshot()) {
			return fmt.Errorf("%v holds for its store: %v", s.port.GUID, s.Snapshot().Problems())
		}
	}
	return nil
}

// checkKept is for a whole fabric on which all managers run. The master must have every acknowledged change of which a copy was left.
func (h *history) checkKept() error {
	snapshot := h.chaos.master().Snapshot()
	inForce := snapshot.Partitions()
	kept := marksOf(inForce)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.changes {
		switch {
		case c.acknowledged && !c.destroyed && !kept.has(c):
			return fmt.Errorf("%v is lost", c)
		case kept.has(c) && h.stands(c, kept) && lists(inForce, c.key, c.host) != c.admits:
			return fmt.Errorf("%v has no effect", c)
		}
	}
	if snapshot.Policy().Held() && !h.damaged {
		return fmt.Errorf("the policy is held, though nothing is lost: %v %v", snapshot.Problems(), snapshot.Warnings())
	}
	return nil
}

// checkPorts wants the subnet to be up, and two hosts to talk just where the policy lets them.
func (h *history) checkPorts() error {
	snapshot := h.chaos.master().Snapshot()
	if !snapshot.Up() || snapshot.Policy().Held() {
		return fmt.Errorf("the subnet is not up: %v %v", snapshot.Problems(), snapshot.Warnings())
	}
	for _, key := range []mad.PKey{sharedKey, fileKey} {
		for i, a := range h.hosts {
			for _, b := range h.hosts[:i] {
				if may := lists(snapshot.Partitions(), key, a) && lists(snapshot.Partitions(), key, b); h.chaos.Reaches(a, b, key) != may {
					return fmt.Errorf("the policy lets %v and %v talk in %v: %v", a.GUID, b.GUID, key, may)
				}
			}
		}
	}
	return nil
}
