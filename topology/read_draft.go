package topology

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// draft is a fabric that is being read: its nodes are known by the names that the
// file gives them, and its cables wait until both ends have been seen.
type draft struct {
	file   *textfile.File
	fabric *Fabric
	byName map[string]*Node
	// ports and switches count towards the limits.
	ports, switches int
	ends            []cableEnd
	listed          map[*Port]int // index into ends
}

// cableEnd is what one line says of a cable.
type cableEnd struct {
	line     int
	port     *Port
	peerName string
	peerPort mad.PortNumber
}

func newDraft(file *textfile.File) *draft {
	return &draft{file: file, fabric: new(Fabric), byName: map[string]*Node{}, listed: map[*Port]int{}}
}

func (d *draft) addNode(name string, info mad.NodeInfo, description string) (*Node, error) {
	if d.byName[name] != nil {
		return nil, fmt.Errorf("node %s is listed twice: does the file hold two scans?", textfile.Quote(name))
	}
	if err := checkDescription(description); err != nil {
		return nil, err
	}
	d.ports += int(info.NumPorts) + 1
	if info.NodeType == mad.NodeSwitch {
		d.switches++
	}
	switch {
	case len(d.fabric.nodes) == maxFileNodes:
		return nil, fmt.Errorf("the fabric has more than %d nodes", maxFileNodes)
	case d.switches > maxFileSwitches:
		return nil, fmt.Errorf("the fabric has more than %d switches", maxFileSwitches)
	case d.ports > maxFilePorts:
		return nil, fmt.Errorf("the fabric has more than %d ports", maxFilePorts)
	}
	// The copy lets the file's text be collected.
	node, err := d.fabric.Add(info, strings.Clone(description))
	d.byName[name] = node
	return node, err
}

func checkDescription(description string) error {
	if len(description) > maxDescriptionSize {
		return fmt.Errorf("the description %s is longer than %d bytes", textfile.Quote(description), maxDescriptionSize)
	}
	return nil
}

func (d *draft) addEnd(end cableEnd) error {
	if first, twice := d.listed[end.port]; twice {
		return fmt.Errorf("%v is already listed on line %d: does the file hold two scans?", end.port, d.ends[first].line)
	}
	d.listed[end.port] = len(d.ends)
	d.ends = append(d.ends, end)
	return nil
}

// connect lays the cables, each of which must be listed at both ends.
func (d *draft) connect() error {
	for _, end := range d.ends {
		node := d.byName[end.peerName]
		if node == nil {
			return d.cutShort(end.line, "port %d leads to %s, which is not in the file", end.port.Number, textfile.Quote(end.peerName))
		}
		peer := node.Port(end.peerPort)
		i, listed := d.listed[peer]
		if !listed {
			return d.cutShort(end.line, "port %d leads to port %d of %v, which does not list that cable", end.port.Number, end.peerPort, node)
		}
		if back := d.ends[i]; d.byName[back.peerName] != end.port.Node || back.peerPort != end.port.Number {
			return d.file.Errorf(end.line, 0, "port %d leads to %v, but line %d cables that to port %d of %s",
				end.port.Number, peer, back.line, back.peerPort, textfile.Quote(back.peerName))
		}
		end.port.Peer = peer
	}
	return nil
}

// finish connects a fabric that was read from text, in which having no cable means that the rest is missing.
func (d *draft) finish() error {
	if len(d.ends) == 0 {
		return d.file.Errorf(lastLine(d.file), 0, "no cable found: %w?", errNotWhole)
	}
	if err := d.connect(); err != nil {
		return err
	}
	for _, node := range d.fabric.nodes {
		completeInfo(node)
	}
	return nil
}

// completeInfo makes a host's NodeInfo the one that its first cabled port would give.
func completeInfo(node *Node) {
	if node.IsSwitch() {
		return
	}
	for port := range node.Links() {
		node.Info.PortGUID = cmp.Or(port.GUID, node.Info.PortGUID)
		return
	}
}

// errNotWhole is in the errors for a file that refers to what it does not hold.
var errNotWhole = errors.New("is the file cut short")

func (d *draft) cutShort(line int, format string, args ...any) error {
	return d.file.Errorf(line, 0, "%s: %w at line %d?", fmt.Sprintf(format, args...), errNotWhole, lastLine(d.file))
}
