package nvidia

import (
	"context"
	"encoding/hex"
	"fmt"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// AdaptiveScan is the adaptive routing of a fabric.
type AdaptiveScan struct {
	Verdict Verdict `json:"verdict"`
	// Switches holds all switches, since a route may lead through any.
	Switches []Switch `json:"switches"`
}

// Switch is the adaptive routing of one switch.
type Switch struct {
	Device
	// Info is nil if the switch has no adaptive routing.
	Info *mad.AdaptiveRoutingInfo `json:"info,omitempty"`
	// Routes is by LID. Without adaptive routing it holds the linear table, and only if another switch has that on.
	Routes []mad.AdaptiveRoute `json:"-"`
	// Groups holds the first port set of each group that a route uses.
	Groups map[uint16]mad.PortSet `json:"-"`
	// Samples holds some answers in hexadecimal, from which a wrong layout can be put right.
	Samples map[string]string `json:"samples,omitempty"`
}

// Enabled reports whether the switch routes adaptively.
func (s *Switch) Enabled() bool { return s.Info != nil && s.Info.Enabled }

// String gives a summary, and a further line for each fault. It is safe to print.
func (s Switch) String() string {
	switch {
	case s.Info == nil:
		return s.describe("no adaptive routing")
	case !s.Enabled():
		return s.describe("adaptive routing is off")
	}
	adaptive := 0
	for _, route := range s.Routes {
		if usesGroup(route) {
			adaptive++
		}
	}
	return s.describe(fmt.Sprintf("%d LIDs are adaptive, in %d of %d groups; static transports: %v", adaptive, len(s.Groups), s.Info.GroupCap, s.Info.StaticTransports))
}

func usesGroup(route mad.AdaptiveRoute) bool {
	return route.Mode != mad.AdaptiveStatic && route.Port != mad.NoPort
}

// ScanAdaptive reads the adaptive routing of a fabric that was discovered. It checks that from each switch with
// hosts, every choice among the groups leads to its destination. It fails only if ctx ends or the local port fails.
func ScanAdaptive(ctx context.Context, client *smp.Client, fabric *topology.Fabric) (*AdaptiveScan, error) {
	if err := checkDiscovered(fabric); err != nil {
		return nil, err
	}
	scan := &AdaptiveScan{Verdict: Untested, Switches: []Switch{}}
	for node := range fabric.Switches() {
		scan.Switches = append(scan.Switches, Switch{Device: deviceAt(&node.Ports[0])})
	}
	each := func(step func(*switchReader) error) error {
		return client.Each(ctx, len(scan.Switches), func(i int) {
			if s := &scan.Switches[i]; s.Unread == "" {
				s.noteUnread(step(&switchReader{s, ctx, client}))
			}
		})
	}
	if err := each((*switchReader).readInfo); err != nil {
		return nil, err
	}
	inUse := false
	for i := range scan.Switches {
		inUse = inUse || scan.Switches[i].Enabled()
	}
	if inUse {
		if err := each((*switchReader).readTables); err != nil {
			return nil, err
		}
		followChoices(fabric, scan.Switches)
	}
	for i := range scan.Switches {
		scan.Verdict = scan.Verdict.with(&scan.Switches[i].Device, len(scan.Switches[i].Groups) > 0)
	}
	return scan, nil
}

func (s *Switch) noteUnread(err error) {
	switch {
	case err == nil:
		return
	case isRefusal(err):
		s.fault("it refuses a Get: %v", err)
	default:
		s.Unread = err.Error()
	}
	s.Routes = nil
}

type switchReader struct {
	*Switch
	ctx    context.Context
	client *smp.Client
}

func (r *switchReader) get(modifier int, into mad.Attribute) error {
	const sampled = 2 // blocks of each table
	err := r.client.Get(r.ctx, r.Port.Route(), uint32(modifier), into)
	if id := into.AttributeID(); err == nil && r.Samples != nil && modifier < sampled {
		r.Samples[fmt.Sprintf("%s %d", id.Name(mad.ClassSMP), modifier)] = hex.EncodeToString(into.Append(nil))
	}
	return err
}

func (r *switchReader) readInfo() error {
	if !r.Port.Node.Info.HasMellanoxCapabilities() {
		return nil
	}
	var capabilities mad.MellanoxCapabilities
	if err := r.get(int(mad.MellanoxCapabilitiesModifier), &capabilities); err != nil && !isRefusal(err) {
		return err
	}
	if !capabilities.Has(mad.MellanoxCapAdaptiveRouting) && !capabilities.Has(mad.MellanoxCapAdaptiveRevision1) {
		return nil
	}
	info := new(mad.AdaptiveRoutingInfo)
	r.Samples = map[string]string{"capabilities": hex.EncodeToString(capabilities.Append(nil))}
	err := r.get(0, info)
	if err == nil {
		r.Info = info
	}
	return err
}

func (r *switchReader) readTables() error {
	top := int(r.Port.Node.Switch.LinearFDBTop)
	if !mad.LID(top).IsUnicast() {
		return nil
	}
	for len(r.Routes) <= top {
		if err := r.readRoutes(); err != nil {
			return err
		}
	}
	r.Routes = r.Routes[:top+1]
	if !r.Enabled() {
		return nil
	}
	if err := r.readGroups(); err != nil {
		return err
	}
	return r.checkBound()
}

func (r *switchReader) readRoutes() error {
	if r.Enabled() {
		var block mad.AdaptiveForwardingTable
		err := r.get(len(r.Routes)/len(block.Routes), &block)
		r.Routes = append(r.Routes, block.Routes[:]...)
		return err
	}
	var block mad.LinearForwardingTable
	err := r.get(len(r.Routes)/len(block.Ports), &block)
	for _, port := range block.Ports {
		r.Routes = append(r.Routes, mad.AdaptiveRoute{Mode: mad.AdaptiveStatic, Port: mad.PortNumber(port)})
	}
	return err
}

func (r *switchReader) setsPerGroup() int { return int(r.Info.Subgroups) + 1 }

func (r *switchReader) readGroups() error {
	r.Groups = map[uint16]mad.PortSet{}
	for _, route := range r.Routes {
		if _, known := r.Groups[route.Group]; known || !usesGroup(route) {
			continue
		}
		var block mad.AdaptiveGroupTable
		set := int(route.Group) * r.setsPerGroup()
		if err := r.get(set/len(block.Sets), &block); err != nil {
			return err
		}
		r.Groups[route.Group] = block.Sets[set%len(block.Sets)]
	}
	return nil
}

// checkBound makes the test without which the manager writes no group.
func (r *switchReader) checkBound() error {
	beyond := (int(r.Info.GroupCap)*r.setsPerGroup() + mad.PortSetsPerBlock - 1) / mad.PortSetsPerBlock
	for block := max(beyond-1, 0); block <= beyond; block++ {
		err := r.get(block, new(mad.AdaptiveGroupTable))
		if err != nil && !isRefusal(err) {
			return err
		}
		if (err != nil) != (block == beyond) {
			r.fault("its table of %d groups does not end where it should, so it reads the modifier in another way", r.Info.GroupCap)
		}
	}
	return nil
}

// follower follows every way to one LID at a time.
type follower struct {
	switches []*Switch // by node index
	// entered and left hold the last LID for which each switch was, so that they need no clearing.
	entered, left []mad.LID
	lid           mad.LID
	to            *topology.Port
}

func followChoices(fabric *topology.Fabric, switches []Switch) {
	count := len(fabric.Nodes())
	f := follower{switches: make([]*Switch, count), entered: make([]mad.LID, count), left: make([]mad.LID, count)}
	var leaves []*topology.Node
	for i := range switches {
		node := switches[i].Port.Node
		f.switches[node.Index()] = &switches[i]
		for _, peer := range node.Links() {
			if isHost(peer) {
				leaves = append(leaves, node)
				break
			}
		}
	}
	index := fabric.Index()
	for f.lid = 1; f.lid <= index.TopLID(); f.lid++ {
		f.to = index.ByLID(f.lid)
		for i := 0; f.to != nil && isHost(f.to) && i < len(leaves); i++ {
			f.visit(leaves[i])
		}
	}
}

func isHost(port *topology.Port) bool {
	return !port.Node.IsSwitch() && !port.Node.IsAggregationNode() && port.Info.State == mad.PortActive
}

func (f *follower) visit(node *topology.Node) {
	at, s := node.Index(), f.switches[node.Index()]
	switch {
	case s.Routes == nil || f.left[at] == f.lid:
		return
	case f.entered[at] == f.lid:
		s.fault("packets for LID %v can come back to it", f.lid)
		return
	}
	f.entered[at] = f.lid
	defer func() { f.left[at] = f.lid }()
	if int(f.lid) >= len(s.Routes) || s.Routes[f.lid].Port == mad.NoPort {
		s.fault("it has no route to LID %v", f.lid)
		return
	}
	route := s.Routes[f.lid]
	f.leave(s, route.Port)
	if !usesGroup(route) {
		return
	}
	group := s.Groups[route.Group]
	if group == (mad.PortSet{}) {
		s.fault("group %d, of LID %v, is empty", route.Group, f.lid)
	}
	for _, port := range group.Ports() {
		f.leave(s, port)
	}
}

func (f *follower) leave(s *Switch, number mad.PortNumber) {
	switch port := s.Port.Node.Port(number); {
	case port == nil || port.Peer == nil:
		s.fault("it sends LID %v to port %d, which has no cable", f.lid, number)
	case port.Peer.Node.IsSwitch():
		f.visit(port.Peer.Node)
	case port.Peer != f.to:
		s.fault("it sends LID %v to port %d, where another host is", f.lid, number)
	}
}
