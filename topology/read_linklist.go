package topology

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// listedLink is a line of opensm-subnet.lst, ibdiagnet.lst or ibdiagnet2.lst. Its numbers are hexadecimal:
//
//	{ SW Ports:24 SystemGUID:… NodeGUID:… PortGUID:… VenID:0002C9 DevID:C738 Rev:000000A1 {leaf} LID:0002 PN:01 } { CA … } PHY=4x LOG=ACT SPD=14
type listedLink struct {
	line  int
	ends  [2]listedEnd
	width mad.Width
	speed mad.Speed
	// byOpenSM is set for its lines, whose first VenID has six digits. It lists
	// each cable from both ends, and ibdiagnet from one.
	byOpenSM bool
}

type listedEnd struct {
	info        mad.NodeInfo
	description string
	lid         mad.LID
	number      mad.PortNumber
}

var listedKinds = map[string]mad.NodeType{"SW": mad.NodeSwitch, "CA": mad.NodeCA, "RT": mad.NodeRouter, "RTR": mad.NodeRouter}

// acceptListedKind takes `{ CA-SM`, and returns 0 unless that and "Ports:" come next.
func acceptListedKind(c *cursor) mad.NodeType {
	if !c.accept("{") {
		return 0
	}
	kind := listedKinds[strings.ToUpper(c.word())]
	c.accept("-SM")
	if !c.peek("Ports:") {
		return 0
	}
	return kind
}

func isLinkListLine(line string) bool { return acceptListedKind(&cursor{rest: line}) != 0 }

// parse takes one end. The closing brace of its description is the first after which the line goes on as it should.
func (e *listedEnd) parse(c *cursor, follows func(*cursor) bool) (vendorDigits int) {
	kind := acceptListedKind(c)
	e.info = fileNodeInfo(kind, uint8(c.hexField("Ports:", 0, maxPorts)), 0)
	e.info.SystemImageGUID = mad.GUID(c.hexField("SystemGUID:", 0, math.MaxUint64))
	e.info.NodeGUID = mad.GUID(c.hexField("NodeGUID:", 0, math.MaxUint64))
	e.info.PortGUID = mad.GUID(c.hexField("PortGUID:", 0, math.MaxUint64))
	ahead := *c
	ahead.accept("VenID:")
	e.info.VendorID = uint32(c.hexField("VenID:", 0, math.MaxUint32)) & (1<<24 - 1)
	device := c.hexField("DevID:", 0, math.MaxUint32)
	// OpenSM and ibdiagnet print some device IDs in the upper half of 32 bits.
	e.info.DeviceID = cmp.Or(uint16(device), uint16(device>>16))
	c.hexField("Rev:", 0, math.MaxUint32)
	c.expect("{")
	e.description = c.until("}", func(c cursor) bool {
		return c.accept("LID:") && c.word() != "" && c.accept("PN:") && c.word() != "" && c.accept("}") && follows(&c)
	})
	e.lid = mad.LID(c.hexField("LID:", 0, uint64(mad.PermissiveLID)))
	e.number = mad.PortNumber(c.hexField("PN:", 1, maxPorts))
	c.expect("}")
	return len(ahead.word())
}

func parseLinkListLine(c *cursor, line int) (*listedLink, bool) {
	if !isLinkListLine(c.rest) {
		return nil, false
	}
	link := &listedLink{line: line}
	link.byOpenSM = link.ends[0].parse(c, func(c *cursor) bool { return acceptListedKind(c) != 0 }) == len("0002C9")
	link.ends[1].parse(c, func(c *cursor) bool { return c.accept("PHY=") })
	c.expect("PHY=")
	link.width = widthOf(c.token())
	c.expect("LOG=")
	c.token()
	if c.accept("SPD=") {
		link.speed = laneSpeeds[c.token()]
	}
	return link, true
}

func parseLinkList(file *textfile.File) (*Fabric, error) {
	links, err := readRows(file, parseLinkListLine)
	if err != nil {
		return nil, err
	}
	// The lists that other programs make up may understate a node's ports.
	ports := map[mad.GUID]uint8{}
	for _, link := range links {
		for _, end := range &link.ends {
			ports[end.info.NodeGUID] = max(ports[end.info.NodeGUID], end.info.NumPorts, uint8(end.number))
		}
	}
	d := newDraft(file)
	for _, link := range links {
		if err := addListed(d, link, 0, ports); err != nil {
			return nil, file.Errorf(link.line, 0, "%w", err)
		}
	}
	for _, link := range links {
		if far := &link.ends[1]; link.byOpenSM || lists(d, far.info.NodeGUID, far.number) {
			continue
		}
		if err := addListed(d, link, 1, ports); err != nil {
			return nil, file.Errorf(link.line, 0, "%w", err)
		}
	}
	if err := d.finish(); err != nil {
		return nil, err
	}
	last := d.ends[len(links)-1]
	if !strings.HasSuffix(file.Text, "\n") && last.line == lastLine(file) && last.port.Speed != last.port.Peer.Speed {
		return nil, file.Errorf(last.line, 0, "the line ends before the link's speed does: is the file cut short?")
	}
	return d.fabric, nil
}

func lists(d *draft, guid mad.GUID, number mad.PortNumber) bool {
	node := d.fabric.Node(guid)
	if node == nil {
		return false
	}
	_, listed := d.listed[node.Port(number)]
	return listed
}

// addListed adds one end of a link, and its node if that is new.
func addListed(d *draft, link *listedLink, side int, ports map[mad.GUID]uint8) (err error) {
	own, far := &link.ends[side], &link.ends[1-side]
	info := own.info
	node := d.fabric.Node(info.NodeGUID)
	if node == nil {
		info.NumPorts = ports[info.NodeGUID]
		node, err = d.addNode(info.NodeGUID.String(), info, own.description)
		if err != nil {
			return err
		}
	}
	if node.Info.NodeType != info.NodeType {
		return fmt.Errorf("%w: %v is both a %v and a %v", ErrDuplicateGUID, node, node.Info.NodeType, info.NodeType)
	}
	port := node.Port(own.number)
	port.EndPort().GUID, port.EndPort().Info.LID = info.PortGUID, own.lid
	port.Width, port.Speed = link.width, link.speed
	return d.addEnd(cableEnd{line: link.line, port: port, peerName: far.info.NodeGUID.String(), peerPort: far.number})
}
