package testfabric

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Options shape a Fabric. The zero value gives strict, modern devices that have just been switched on.
type Options struct {
	// Seed drives the random [Faults].
	Seed uint64
	// KeepLIDs starts each port with the LID and LMC that the topology gives it.
	KeepLIDs bool
	// Device, if set, adjusts the model of each node.
	Device func(node *topology.Node, device *Device)
	// Window is what attached ports report as [umad.PortInfo.Window]; 0 is hardware's.
	// Devices whose queues can overflow always report 0.
	Window int
	// Timing makes the devices take time. [SlowDevices] is a model of real ones.
	Timing Timing
	// NoRMPP cuts each message to one MAD, as ibsim does.
	NoRMPP bool
	// Bounce returns a request that will get no answer to its sender at once, marked as lost, as ibsim does.
	Bounce bool
}

// Fabric is a simulated subnet. Its methods may be called concurrently.
type Fabric struct {
	source  *topology.Fabric
	options Options

	mu     sync.Mutex
	nodes  []node
	random *rand.Rand
	faults Faults
	noise  Noise
	filter func(Packet) bool
	closed bool

	firmware Firmware
	asked    [mad.Size]byte // the request's attribute, while the firmware looks at its answer

	onSet    func(Packet)
	applied  []Packet  // Sets that onSet has yet to see
	hooking  bool      // onSet is running, and traffic waits
	released sync.Cond // traffic may move again

	spare    []*flight
	delayed  flightHeap
	timer    *time.Timer
	sequence uint64

	cablesLaid uint16

	counts     map[countKey]int
	overruns   int
	dropped    int
	violations []Violation
}

type node struct {
	source      *topology.Node
	device      Device
	info        mad.NodeInfo
	description mad.NodeDescription
	ports       []port
	silent, off bool
	tamper      func(Packet)
	processor   processor
	booted      time.Time

	switchInfo mad.SwitchInfo
	lft        []byte              // grows as it is written; the rest has no route
	mft        map[uint32][64]byte // by modifier
	led        mad.LEDInfo
	adaptive   *adaptiveState // nil if the switch has no adaptive routing
}

func (n *node) isSwitch() bool { return n.info.NodeType == mad.NodeSwitch }

// port returns the port with the given number, or nil.
func (n *node) port(number mad.PortNumber) *port {
	if int(number) >= len(n.ports) || number == 0 && !n.isSwitch() {
		return nil
	}
	return &n.ports[number]
}

type port struct {
	node   *node
	number mad.PortNumber
	info   mad.PortInfo
	link

	// The tables are nil until they are written.
	pkeys       []mad.PKey
	arbitration *[2][2 * mad.VLArbitrationPerBlock]mad.VLWeight
	lanes       laneMap
	counters    *portCounters

	*endPort // nil for the outer ports of a switch
}

// endPort is what only a port with a LID has.
type endPort struct {
	guid            mad.GUID
	aliases         []mad.GUID
	leaseEnd        time.Time // of the M_Key; zero unless it is running out
	reregistrations int
	outOfOrderSLs   mad.SLMask
	virtual         *virtualization // nil if the port can have no virtual ports
	traps           []*trap

	attachments []*Attachment
	lastTag     uint16
	kernel      *Kernel
	smpsOnWire  int
}

func (p *port) source() *topology.Port { return &p.node.source.Ports[p.number] }

// end returns the port that holds p's addresses and keys.
func (p *port) end() *port {
	if p.endPort == nil {
		return &p.node.ports[0]
	}
	return p
}

func (p *port) owns(lid mad.LID) bool {
	return p.info.LID != 0 && lid>>p.info.LMC == p.info.LID>>p.info.LMC || slices.Contains(p.virtualLIDs(), lid)
}

// New powers up the devices and cables of source, which must not change afterwards.
// Every cabled port is in Init, and no switch has a route.
func New(source *topology.Fabric, options Options) *Fabric {
	if options.Timing.Queue > 0 {
		options.Window = 0
	}
	f := &Fabric{
		source: source, options: options, nodes: make([]node, len(source.Nodes())),
		random: rand.New(rand.NewPCG(options.Seed, 0)), counts: map[countKey]int{},
	}
	f.released.L = &f.mu
	for i, from := range source.Nodes() {
		f.nodes[i].build(from, options.Device)
	}
	for from, to := range source.Links() {
		a, b := f.port(from), f.port(to)
		a.peer, b.peer = b, a
		f.train(a)
	}
	for i := 0; options.KeepLIDs && i < len(f.nodes); i++ {
		for j := range f.nodes[i].ports {
			if p := &f.nodes[i].ports[j]; p.endPort != nil {
				p.info.LID, p.info.LMC = p.source().Info.LID, p.source().Info.LMC
			}
		}
	}
	return f
}

// Close stops the fabric's timers and closes every attached port. A Fabric that
// lives as long as its process or its synctest bubble needs no Close.
func (f *Fabric) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed, f.delayed = true, nil
	for i := range f.nodes {
		for j := range f.nodes[i].ports {
			if p := &f.nodes[i].ports[j]; p.endPort != nil {
				p.forgetTraps()
				for len(p.attachments) > 0 {
					p.attachments[0].detach()
				}
			}
		}
	}
}

func (f *Fabric) node(n *topology.Node) *node {
	own := f.source.Node(n.GUID())
	if own == nil {
		panic(fmt.Sprintf("testfabric: the simulation has no node %v", n))
	}
	return &f.nodes[own.Index()]
}

func (f *Fabric) port(p *topology.Port) *port {
	own := f.node(p.Node).port(p.Number)
	if own == nil {
		panic(fmt.Sprintf("testfabric: the simulation has no %v", p))
	}
	return own
}
