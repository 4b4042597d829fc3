package topology

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

const (
	snapshotFormat = "ibkit-fabric"
	// snapshotVersion rises only with a change that an older reader would misread.
	snapshotVersion = 1
)

// snapshotNode is a node in a JSON snapshot.
type snapshotNode struct {
	GUID        mad.GUID     `json:"guid"`
	Type        mad.NodeType `json:"type"`
	Description string       `json:"description"`
	// DescriptionHex holds the bytes of a description that is not UTF-8.
	DescriptionHex hexBytes       `json:"description_hex,omitempty"`
	SystemGUID     mad.GUID       `json:"system_guid"`
	VendorID       uint32         `json:"vendor_id"`
	DeviceID       uint16         `json:"device_id"`
	PortCount      uint8          `json:"port_count"`
	NodeInfo       hexBytes       `json:"node_info,omitempty"`
	SwitchInfo     hexBytes       `json:"switch_info,omitempty"`
	Ports          []snapshotPort `json:"ports,omitempty"`
}

// snapshotPort is a port in a JSON snapshot. Its named fields override the raw attribute.
type snapshotPort struct {
	Number    mad.PortNumber `json:"number"`
	GUID      mad.GUID       `json:"guid,omitzero"`
	LID       mad.LID        `json:"lid,omitzero"`
	LMC       mad.LMC        `json:"lmc,omitzero"`
	State     mad.PortState  `json:"state,omitzero"`
	PhysState mad.PhysState  `json:"phys_state,omitzero"`
	Width     mad.Width      `json:"width,omitzero"`
	Speed     mad.Speed      `json:"speed,omitzero"`
	// These two follow from the others, and are not read.
	Gbps     float64  `json:"rate_gbps,omitzero"`
	MTUBytes int      `json:"mtu_bytes,omitzero"`
	Peer     *portRef `json:"peer,omitempty"`
	Path     mad.Path `json:"path,omitzero"`
	PortInfo hexBytes `json:"port_info,omitempty"`
}

type portRef struct {
	Node mad.GUID       `json:"node"`
	Port mad.PortNumber `json:"port"`
}

func refTo(port *Port) *portRef {
	if port == nil {
		return nil
	}
	return &portRef{port.Node.GUID(), port.Number}
}

type hexBytes []byte

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// MarshalJSON writes a snapshot, as [FormatJSON] does.
func (f *Fabric) MarshalJSON() ([]byte, error) {
	var text bytes.Buffer
	err := f.Write(&text, FormatJSON)
	return text.Bytes(), err
}

// MarshalJSON writes what identifies the node: its "guid", "type" and "description".
func (n *Node) MarshalJSON() ([]byte, error) {
	return marshalText(struct {
		GUID        mad.GUID     `json:"guid"`
		Type        mad.NodeType `json:"type"`
		Description string       `json:"description"`
	}{n.GUID(), n.Info.NodeType, n.Description})
}

// MarshalJSON writes what identifies the port: its "node" GUID, that node's "description",
// its "port" number and its "lid".
func (p *Port) MarshalJSON() ([]byte, error) {
	return marshalText(struct {
		Node        mad.GUID       `json:"node"`
		Description string         `json:"description"`
		Port        mad.PortNumber `json:"port"`
		LID         mad.LID        `json:"lid"`
	}{p.Node.GUID(), p.Node.Description, p.Number, p.LID()})
}

// marshalText also escapes the characters that encoding/json leaves for a terminal to act on.
func marshalText[T any](value T) ([]byte, error) {
	text, err := json.Marshal(value)
	return textfile.PrintableJSON(text), err
}

// writeSnapshot gives each node and each port a line, so that snapshots suit grep and diff.
func (f *Fabric) writeSnapshot(out *bufio.Writer) error {
	local, err := json.Marshal(refTo(f.Local))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, `{"format":%q,"version":%d,"local":%s,"nodes":[`, snapshotFormat, snapshotVersion, local)
	for i, node := range f.nodes {
		text, err := marshalText(snapshotOfNode(node))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n%s,\"ports\":[", comma(i > 0), text[:len(text)-1])
		for number := range node.Ports {
			port := node.Port(mad.PortNumber(number))
			if port == nil {
				continue
			}
			text, err = json.Marshal(snapshotOfPort(port))
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "\n  %s%s", text, comma(number < len(node.Ports)-1))
		}
		fmt.Fprint(out, "]}")
	}
	fmt.Fprint(out, "\n]}\n")
	return nil
}

func comma(needed bool) string {
	if needed {
		return ","
	}
	return ""
}

func snapshotOfNode(node *Node) snapshotNode {
	info := node.Info
	s := snapshotNode{
		GUID: info.NodeGUID, Type: info.NodeType, Description: node.Description, SystemGUID: info.SystemImageGUID,
		VendorID: info.VendorID, DeviceID: info.DeviceID, PortCount: info.NumPorts, NodeInfo: info.Append(nil),
	}
	if !utf8.ValidString(node.Description) {
		s.DescriptionHex = hexBytes(node.Description)
	}
	if node.IsSwitch() {
		s.SwitchInfo = node.Switch.Append(nil)
	}
	return s
}

func snapshotOfPort(port *Port) snapshotPort {
	info := port.Info
	info.MKey = 0 // Snapshots get passed around, so they hold no key.
	s := snapshotPort{
		Number: port.Number, GUID: port.GUID, LID: info.LID, LMC: info.LMC,
		Peer: refTo(port.Peer), Path: port.Path, Width: port.Width.Best(), Gbps: port.Rate().Gbps(), MTUBytes: info.NeighborMTU.Bytes(),
	}
	// Codes that have no name travel in the raw attribute alone.
	if port.Speed.LaneMbps() != 0 {
		s.Speed = port.Speed.Best()
	}
	if info.State <= mad.PortActive {
		s.State = info.State
	}
	if info.PhysState <= mad.PhysTest {
		s.PhysState = info.PhysState
	}
	if info != (mad.PortInfo{LID: s.LID, LMC: s.LMC, State: s.State, PhysState: s.PhysState}) {
		s.PortInfo = info.Append(nil)
	}
	return s
}
