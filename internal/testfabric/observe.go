package testfabric

import (
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Packet is a MAD as filters and hooks see it.
type Packet struct {
	// From and To are end ports: port 0 for a switch.
	From, To *topology.Port
	mad.Header
	// Data is the whole MAD.
	Data []byte
}

func (p *flight) packet() Packet {
	return Packet{From: p.from.source(), To: p.to.end().source(), Header: p.header, Data: p.data}
}

func (p Packet) payload() []byte {
	offset := dataOffset
	switch p.Class {
	case mad.ClassSA:
		offset = saDataOffset
	case mad.ClassMellanox:
		offset = vendorDataOffset
	}
	return p.Data[min(offset, len(p.Data)):]
}

// Decode reads the attribute that the packet carries.
func (p Packet) Decode(attribute mad.Attribute) error { return attribute.Decode(p.payload()) }

// Encode overwrites the attribute that the packet carries.
func (p Packet) Encode(attribute mad.Attribute) { copy(p.payload(), attribute.Append(nil)) }

// OnSet calls hook after each Set that a node's agent applied, with the attribute as the node answered it;
// nil ends that. All traffic waits meanwhile. The hook may inspect the fabric and inject faults, but not send.
func (f *Fabric) OnSet(hook func(Packet)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.onSet = hook
}

func (f *Fabric) awaitHook() {
	for f.hooking {
		f.released.Wait()
	}
}

// runHook gives up the lock while the hook runs.
func (f *Fabric) runHook() {
	if len(f.applied) == 0 {
		return
	}
	applied, hook := f.applied, f.onSet
	f.applied, f.hooking = nil, true
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		f.hooking = false
		f.released.Broadcast()
	}()
	for _, set := range applied {
		hook(set)
	}
}

// Violation is something that a correct manager never sends. Most are also refused with a status.
// A change of state that fails because it is a retry, or because the link moved, is not one.
type Violation struct {
	// Port is the port that the request was about, or its sender if it was malformed.
	Port, Sender *topology.Port
	Header       mad.Header
	Problem      string
}

// String tells what was sent, to where, and what was wrong with it.
func (v Violation) String() string {
	return fmt.Sprintf("%v(%s, %#x) at %v: %s", v.Header.Method, v.Header.AttributeID.Name(v.Header.Class), v.Header.Modifier, v.Port, v.Problem)
}

// GoString is String, for the messages of assertions.
func (v Violation) GoString() string { return v.String() }

const maxViolations = 1000

func (f *Fabric) violate(at *port, p *flight, format string, args ...any) {
	if len(f.violations) < maxViolations {
		f.violations = append(f.violations, Violation{at.source(), p.from.source(), p.header, fmt.Sprintf(format, args...)})
	}
}

// Violations returns the first thousand violations.
func (f *Fabric) Violations() []Violation {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.violations)
}

// Overruns returns how many SMPs were dropped for want of [Faults.VL15Buffers].
func (f *Fabric) Overruns() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.overruns
}

type countKey struct {
	node      int32
	attribute mad.AttributeID
	port      mad.PortNumber
	class     mad.Class
	method    mad.Method
}

// Kind is what packets are counted by. Directed SMPs count as [mad.ClassSMP].
type Kind struct {
	From      *topology.Port
	Class     mad.Class
	Method    mad.Method
	Attribute mad.AttributeID
}

// Counts holds how many packets were sent, whether they arrived or not. It leaves out the agents' responses.
type Counts map[Kind]int

// Counts returns what was sent since the last ResetCounts.
func (f *Fabric) Counts() Counts {
	f.mu.Lock()
	defer f.mu.Unlock()
	counts := Counts{}
	for key, n := range f.counts {
		if key.class == mad.ClassSMPDirected {
			key.class = mad.ClassSMP
		}
		counts[Kind{f.nodes[key.node].ports[key.port].source(), key.class, key.method, key.attribute}] += n
	}
	return counts
}

// ResetCounts starts counting afresh.
func (f *Fabric) ResetCounts() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.counts)
}

// From returns the counts of one sender.
func (c Counts) From(sender *topology.Port) Counts {
	own := Counts{}
	for kind, n := range c {
		if kind.From.Node.GUID() == sender.Node.GUID() && kind.From.Number == sender.EndPort().Number {
			own[kind] = n
		}
	}
	return own
}

// Gets returns the number of SMP Gets of the given attributes, or of all if none is given.
func (c Counts) Gets(attributes ...mad.AttributeID) int {
	return c.Sum(mad.ClassSMP, mad.MethodGet, attributes...)
}

// Sets is Gets for Sets.
func (c Counts) Sets(attributes ...mad.AttributeID) int {
	return c.Sum(mad.ClassSMP, mad.MethodSet, attributes...)
}

// Sum is Gets for any class and method.
func (c Counts) Sum(class mad.Class, method mad.Method, attributes ...mad.AttributeID) int {
	sum := 0
	for kind, n := range c {
		if kind.Class == class && kind.Method == method && (len(attributes) == 0 || slices.Contains(attributes, kind.Attribute)) {
			sum += n
		}
	}
	return sum
}
