package topology

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// UnmarshalJSON replaces f with the fabric in a snapshot.
func (f *Fabric) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	file, err := textfile.Decode("", data, maxFileSize)
	if err != nil {
		return err
	}
	fabric, err := parseSnapshot(file, 0)
	if err == nil {
		*f = *fabric
	}
	return err
}

// snapshotParser decodes one node at a time, so that it can name the line of a mistake.
type snapshotParser struct {
	*draft
	decoder *json.Decoder
	source  *window
	start   int // of the JSON in the file
	// line is that of the offset counted.
	line, counted int

	format  string
	version int
	local   *portRef
}

var errLongValue = fmt.Errorf("a node, or another value, takes more than %d MiB", maxNodeSize>>20)

// window is a reader of text that goes no further than end, which bounds what a decoder takes in at once.
type window struct {
	text    string
	at, end int
}

func (w *window) Read(b []byte) (int, error) {
	switch {
	case w.at == len(w.text):
		return 0, io.EOF
	case w.at == w.end:
		return 0, errLongValue
	}
	n := copy(b, w.text[w.at:min(w.end, len(w.text))])
	w.at += n
	return n, nil
}

func parseSnapshot(file *textfile.File, start int) (*Fabric, error) {
	source := &window{text: file.Text, at: start, end: start + maxNodeSize}
	p := &snapshotParser{draft: newDraft(file), decoder: json.NewDecoder(source), source: source, start: start, line: 1}
	if err := p.parse(); err != nil {
		return nil, p.locate(err)
	}
	if p.format != snapshotFormat || p.version == 0 {
		return nil, file.ErrorAt(start, `not a snapshot: want "format":%q and a "version"`, snapshotFormat)
	}
	if err := p.connect(); err != nil {
		return nil, err
	}
	if p.local != nil {
		if node := p.fabric.Node(p.local.Node); node != nil {
			p.fabric.Local = node.Port(p.local.Port)
		}
		if p.fabric.Local == nil {
			return nil, file.ErrorAt(start, "the local port, %d of %v, is not in the snapshot", p.local.Port, p.local.Node)
		}
	}
	return p.fabric, nil
}

func (p *snapshotParser) locate(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return p.file.Errorf(lastLine(p.file), 0, "the snapshot is cut short")
	}
	// A decoder's offsets leave out what it read as tokens; a second pass gives the true one.
	if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(p.file.Text[p.start:]), new(struct{}))); ok {
			return p.file.ErrorAt(p.start+max(int(syntax.Offset)-1, 0), "%w", syntax)
		}
	}
	return p.file.Errorf(p.line, 0, "%w", err)
}

// advance moves line and the window to the start of the next value.
func (p *snapshotParser) advance() {
	rest := strings.TrimLeft(p.file.Text[p.start+int(p.decoder.InputOffset()):], ", \t\n")
	offset := len(p.file.Text) - len(rest)
	p.line += strings.Count(p.file.Text[p.counted:offset], "\n")
	p.counted, p.source.end = offset, offset+maxNodeSize
}

// within calls each for every member of an object or an array.
func (p *snapshotParser) within(opening json.Delim, each func() error) error {
	if token, err := p.decoder.Token(); err != nil || token != opening {
		return cmp.Or(err, fmt.Errorf("want %q", opening))
	}
	for p.advance(); p.decoder.More(); p.advance() {
		if err := each(); err != nil {
			return err
		}
	}
	_, err := p.decoder.Token()
	return err
}

func (p *snapshotParser) parse() error {
	return p.within('{', func() error {
		key, err := p.decoder.Token()
		if err != nil {
			return err
		}
		switch key {
		case "format":
			return p.decoder.Decode(&p.format)
		case "version":
			err = p.decoder.Decode(&p.version)
			if err == nil && p.version > snapshotVersion {
				err = fmt.Errorf("the snapshot has version %d, and this program reads up to %d: upgrade it", p.version, snapshotVersion)
			}
			return err
		case "local":
			return p.decoder.Decode(&p.local)
		case "nodes":
			return p.within('[', p.parseNode)
		}
		return p.decoder.Decode(new(json.RawMessage)) // A later version may have added this member.
	})
}

func (p *snapshotParser) parseNode() error {
	var s snapshotNode
	if err := p.decoder.Decode(&s); err != nil {
		return err
	}
	if s.Type < mad.NodeCA || s.Type > mad.NodeRouter || s.PortCount > maxPorts || s.VendorID >= 1<<24 {
		return fmt.Errorf("node %v needs a type, a port_count of at most %d and a vendor_id of 24 bits", s.GUID, maxPorts)
	}
	if len(s.Ports) > int(s.PortCount)+1 {
		return fmt.Errorf("node %v lists %d ports, but its port_count is %d", s.GUID, len(s.Ports), s.PortCount)
	}
	info := fileNodeInfo(s.Type, s.PortCount, s.GUID)
	if err := decodeRaw(&info, s.NodeInfo); err != nil {
		return err
	}
	info.NodeGUID, info.NodeType, info.NumPorts = s.GUID, s.Type, s.PortCount
	info.SystemImageGUID, info.VendorID, info.DeviceID = s.SystemGUID, s.VendorID, s.DeviceID
	node, err := p.addNode(s.GUID.String(), info, cmp.Or(string(s.DescriptionHex), s.Description))
	if err == nil && node.IsSwitch() {
		err = decodeRaw(&node.Switch, s.SwitchInfo)
	}
	for i := 0; err == nil && i < len(s.Ports); i++ {
		err = p.addPort(node, &s.Ports[i])
	}
	return err
}

func (p *snapshotParser) addPort(node *Node, s *snapshotPort) error {
	port := node.Port(s.Number)
	if port == nil || s.LMC > mad.MaxLMC || s.Number == 0 && s.Peer != nil {
		return fmt.Errorf("%v cannot have such a port %d", node, s.Number)
	}
	if err := decodeRaw(&port.Info, s.PortInfo); err != nil {
		return err
	}
	port.GUID, port.Width, port.Speed, port.Path = s.GUID, s.Width.Best(), s.Speed.Best(), s.Path
	info := &port.Info
	info.MKey, info.LID, info.LMC = 0, s.LID, s.LMC
	info.State, info.PhysState = cmp.Or(s.State, info.State), cmp.Or(s.PhysState, info.PhysState)
	if s.Peer == nil {
		return nil
	}
	return p.addEnd(cableEnd{line: p.line, port: port, peerName: s.Peer.Node.String(), peerPort: s.Peer.Port})
}

func decodeRaw(attr mad.Attribute, raw hexBytes) error {
	if len(raw) == 0 {
		return nil
	}
	return attr.Decode(raw)
}
