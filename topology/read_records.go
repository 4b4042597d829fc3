package topology

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// recordParser reads ibnetdiscover's plain and grouped output, and ibsim's net files. All
// three have a record for each node: settings, a header, and a line for each cable.
type recordParser struct {
	*draft
	line int
	// node is the one whose record is open.
	node *Node
	// bareLine is the latest cable's line, if that gave no width and speed.
	bareLine int
	next     nodeSettings
	sim      simSettings
	origin   origin
}

// nodeSettings holds the lines above a header.
type nodeSettings struct {
	line                   int
	vendor                 uint32
	device                 uint16
	system, guid, portGUID mad.GUID
}

// origin is the comment that names the port from which the scan was made.
type origin struct {
	line       int
	node, port mad.GUID
}

var recordKinds = map[string]mad.NodeType{"Switch": mad.NodeSwitch, "Ca": mad.NodeCA, "Hca": mad.NodeCA, "Rt": mad.NodeRouter}

// isRecordHeader also takes `Switch36 "name"`, which is what remains when a terminal drops the tabs.
func isRecordHeader(line string) bool {
	c := cursor{rest: line}
	return recordKinds[c.run(isLetter)] != 0 && c.run(isDigit) != "" && c.accept(`"`)
}

// isCableLine tells `[1] "name"` from a shell prompt or a time stamp.
func isCableLine(line string) bool {
	c := cursor{rest: line}
	return c.accept("[") && c.run(isDigit) != "" && c.accept("]") && (c.accept(`"`) || c.accept("(") || c.accept("[ext"))
}

func parseRecords(file *textfile.File) (*Fabric, error) {
	p := &recordParser{draft: newDraft(file), sim: defaultSimSettings()}
	for number, line := range file.Lines() {
		p.line = number
		if err := p.parseLine(line); err != nil {
			return nil, file.Errorf(number, 0, "%w", err)
		}
	}
	if p.next.line != 0 {
		return nil, p.cutShort(p.next.line, "no node follows this line")
	}
	if err := p.finish(); err != nil {
		return nil, err
	}
	if err := p.checkLastCable(); err != nil {
		return nil, err
	}
	p.sim.negotiate(p.fabric)
	if err := p.setLocal(); err != nil {
		return nil, err
	}
	return p.fabric, nil
}

// checkLastCable notices a last line that was cut at a place where it still parses:
// it then says less of the cable than the other end does.
func (p *recordParser) checkLastCable() error {
	last := p.ends[len(p.ends)-1]
	if strings.HasSuffix(p.file.Text, "\n") || last.line != p.line {
		return nil
	}
	_, peerIsBare := p.sim.enabled[last.port.Peer]
	if p.bareLine != 0 && !peerIsBare || last.port.Peer.Speed == mad.FDR10 && last.port.Speed == mad.FDR {
		return p.file.Errorf(last.line, 0, "the line ends before the link's speed does: is the file cut short?")
	}
	return nil
}

func (p *recordParser) parseLine(line string) error {
	c := &cursor{rest: line}
	switch {
	case isCableLine(line):
		p.parseCable(c)
	case isRecordHeader(line):
		p.parseHeader(c)
	case c.accept("# Initiated from node"):
		p.origin = origin{line: p.line, node: c.guid()}
		if c.accept("port") {
			p.origin.port = c.guid()
		}
	default:
		if key := c.word(); !p.parseSetting(key, c) {
			p.parseSimLine(key, c)
		}
	}
	return c.err
}

func (p *recordParser) parseSetting(key string, c *cursor) bool {
	if !c.peek("=") {
		return false
	}
	value := func(what string, high uint64) uint64 {
		c.expect("=")
		return c.number(what, 0, high)
	}
	switch key {
	case "vendid":
		p.next.vendor = uint32(value("a vendor ID", 1<<24-1))
	case "devid":
		p.next.device = uint16(value("a device ID", math.MaxUint16))
	case "sysimgguid":
		p.next.system = mad.GUID(value("a GUID", math.MaxUint64))
	default:
		kind := guidKeys[key]
		if kind == 0 {
			return false
		}
		p.sim.setGUIDBase(kind, mad.GUID(value("a GUID", math.MaxUint64)))
		p.next.portGUID = 0
		if c.accept("(") {
			p.next.portGUID = c.guid()
			c.expect(")")
		}
		p.next.guid = p.sim.nextGUID[kind]
	}
	p.next.line, p.node = p.line, nil
	return true
}

// parseHeader reads: Switch 36 "S-0002c903007b78b0" # "leaf" enhanced port 0 lid 19 lmc 0
func (p *recordParser) parseHeader(c *cursor) {
	kind := recordKinds[c.run(isLetter)]
	ports := uint8(c.number("a number of ports", 1, maxPorts))
	name := c.quoted()
	guid := p.sim.takeGUID(kind, ports)
	if named, ok := guidInName(name); ok && p.next.guid == 0 {
		guid = named
	}
	info := fileNodeInfo(kind, ports, guid)
	info.VendorID, info.DeviceID = p.next.vendor, p.next.device
	info.SystemImageGUID, info.PortGUID = cmp.Or(p.next.system, guid), cmp.Or(p.next.portGUID, guid)

	description := name
	if c.accept("#") && !c.atEnd() {
		description = headerDescription(c)
	}
	if c.err != nil {
		return
	}
	p.next = nodeSettings{}
	p.node, c.err = p.addNode(name, info, description)
	if c.err != nil || kind != mad.NodeSwitch {
		return
	}
	p.node.Switch.EnhancedPort0 = c.accept("enhanced port 0")
	if !p.node.Switch.EnhancedPort0 {
		c.accept("base port 0")
	}
	parseAddress(c, &p.node.Ports[0])
}

// guidInName finds the GUID in a name such as "S-0002c903007b78b0".
func guidInName(name string) (mad.GUID, bool) {
	if len(name) != 18 || name[1] != '-' {
		return 0, false
	}
	guid, err := mad.ParseGUID(name[2:])
	return guid, err == nil
}

// headerDescription takes a description, which early versions of ibnetdiscover did not quote.
func headerDescription(c *cursor) string {
	if strings.HasPrefix(c.rest, `"`) {
		return c.description()
	}
	end := len(c.rest)
	for _, next := range []string{" enhanced port ", " base port ", " lid ", " lmc "} {
		if i := strings.Index(c.rest, next); i >= 0 {
			end = min(end, i)
		}
	}
	text := c.rest[:end]
	c.rest = c.rest[end:]
	return strings.TrimSpace(text)
}

func parseAddress(c *cursor, port *Port) {
	if c.accept("lid") {
		port.Info.LID = c.lid()
	}
	if c.accept("lmc") {
		port.Info.LMC = c.lmc()
	}
}

// parseCable reads: [1](2c9030006db4d) "S-0002c903007b78b0"[3] # lid 3 lmc 0 "leaf" lid 19 4xFDR
func (p *recordParser) parseCable(c *cursor) {
	if p.node == nil {
		c.fail(errors.New("this cable belongs to no node: the Switch, Ca or Rt line above it is missing"))
		return
	}
	c.expect("[")
	number, guid := parsePortName(c)
	port := p.node.Port(number)
	if port == nil {
		c.fail(fmt.Errorf("%v has no port %d, only %d", p.node, number, p.node.Info.NumPorts))
		return
	}
	if !p.node.IsSwitch() {
		port.GUID = cmp.Or(guid, p.node.GUID()+mad.GUID(number))
	}
	end := cableEnd{line: p.line, port: port, peerName: c.quoted(), peerPort: 1}
	if c.accept("[") {
		end.peerPort, _ = parsePortName(c)
	}
	enabled := p.sim.parseOptions(c)
	if c.accept("#") && p.parseCableComment(c, port) {
		p.bareLine = 0
	} else {
		p.sim.enabled[port], p.bareLine = enabled, p.line
	}
	if c.err == nil {
		c.err = p.addEnd(end)
	}
}

// parsePortName takes what follows the opening bracket of `[3][ext 5](2c9030006db4d)`.
func parsePortName(c *cursor) (number mad.PortNumber, guid mad.GUID) {
	number = c.portNumber()
	c.expect("]")
	for {
		switch {
		case c.accept("[ext"):
			c.run(isDigit)
			c.expect("]")
		case c.accept("("):
			guid = c.guid()
			c.expect(")")
		default:
			return number, guid
		}
	}
}

// parseCableComment reports whether the comment gave the link's width and speed.
func (p *recordParser) parseCableComment(c *cursor, port *Port) bool {
	if !p.node.IsSwitch() {
		parseAddress(c, port)
	}
	if c.peek(`"`) {
		c.description()
	}
	if !c.accept("lid") {
		return false
	}
	c.lid()
	if c.atEnd() {
		return false
	}
	port.Width, port.Speed = c.link()
	return true
}

// setLocal follows the file's own word, or else takes the first port, as ibsim does.
func (p *recordParser) setLocal() error {
	if p.origin.line != 0 && p.fabric.Node(p.origin.node) == nil {
		return p.cutShort(p.origin.line, "the scan began at node %v, which is not in the file", p.origin.node)
	}
	var local *Port
	for port := range p.fabric.EndPorts() {
		candidate := p.origin.line == 0 || port.Node.GUID() == p.origin.node
		if candidate && (local == nil || p.origin.line != 0 && port.GUID == p.origin.port) {
			local = port
		}
	}
	p.fabric.Local = local
	return nil
}
