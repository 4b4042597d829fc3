package topology

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// maxPlanSize is several times what the cables of the largest subnet take.
const maxPlanSize = 32 << 20

// ReadPlanFile is [ReadPlan] for the file at path.
func ReadPlanFile(path string) (*Fabric, error) {
	file, err := textfile.Open(path, maxPlanSize)
	if err != nil {
		return nil, err
	}
	return parsePlan(file)
}

// ReadPlan reads a cabling plan: a CSV file with a row for each cable, as a spreadsheet saves it.
//
//	From,From Port,To,To Port,Speed
//	gpu01 mlx5_0,1,leaf01,1,NDR
//	leaf01,33,spine01,1,NDR
//
// The cells may also be separated by semicolons or tabs. Rows above the header, empty rows and other
// columns are skipped, and letter case counts neither in the header nor in names. The ends may also be
// called Source and Destination, or A and B. An adapter can be named in its host's cell, in a column
// such as "From Adapter", or in place of the port. Speed and Width are optional.
//
// The nodes get GUIDs that no device has, so [Diff] matches them by name. A node is taken for a switch
// if it has a port above 2, or two cables and no adapter's name.
func ReadPlan(r io.Reader) (*Fabric, error) {
	file, err := textfile.Read(r, maxPlanSize)
	if err != nil {
		return nil, err
	}
	return parsePlan(file)
}

// plan is a cabling plan that is being read.
type plan struct {
	columns planColumns
	nodes   []*plannedNode
	byName  map[string]*plannedNode
}

type plannedNode struct {
	name      string
	isAdapter bool // the plan says so
	cables    map[mad.PortNumber]plannedLink
	highest   mad.PortNumber
	built     *Node
}

type plannedEnd struct {
	node *plannedNode
	port mad.PortNumber
}

func (e plannedEnd) String() string {
	return fmt.Sprintf("%s port %d", textfile.Quote(e.node.name), e.port)
}

type plannedLink struct {
	peer  plannedEnd
	line  int
	width mad.Width
	speed mad.Speed
}

func parsePlan(file *textfile.File) (*Fabric, error) {
	columns, rest, headerLine := findPlanHeader(file.Text)
	if headerLine == 0 {
		return nil, file.Errorf(1, 0, `no header row found: want columns such as "From,From Port,To,To Port"`)
	}
	p := plan{columns: columns, byName: map[string]*plannedNode{}}
	return p.read(file, rest, headerLine)
}

func (p *plan) read(file *textfile.File, text string, headerLine int) (*Fabric, error) {
	rows := newCSVReader(text, p.columns.separator)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, file.Errorf(headerLine+syntax.StartLine, 0, "%w", syntax.Err)
		}
		line, _ := rows.FieldPos(0)
		if err := p.addRow(row, headerLine+line); err != nil {
			return nil, file.Errorf(headerLine+line, 0, "%w", err)
		}
	}
	if len(p.nodes) == 0 {
		return nil, file.Errorf(headerLine, 0, "no cable follows the header row")
	}
	fabric, err := p.build()
	if err != nil {
		return nil, file.Errorf(0, 0, "%w", err)
	}
	return fabric, nil
}

func (p *plan) addRow(row []string, line int) error {
	for i := range row {
		row[i] = strings.Join(strings.Fields(norm.NFKC.String(row[i])), " ")
	}
	if !p.columns.holdsCable(row) {
		return nil
	}
	a, errA := p.end(row, p.columns.ends[0])
	b, errB := p.end(row, p.columns.ends[1])
	width, errWidth := parseOptional(cell(row, p.columns.width), mad.ParseWidth)
	speed, errSpeed := parseOptional(cell(row, p.columns.speed), mad.ParseSpeed)
	if err := cmp.Or(errA, errB, errWidth, errSpeed); err != nil {
		return err
	}
	if a == b {
		return fmt.Errorf("%v is cabled to itself", a)
	}
	// A plan may list each cable from both of its ends.
	for _, ends := range [...][2]plannedEnd{{a, b}, {b, a}} {
		near, link := ends[0], plannedLink{ends[1], line, width, speed}
		if other, taken := near.node.cables[near.port]; taken {
			if other.peer != link.peer {
				return fmt.Errorf("%v is already cabled to %v on line %d", near, other.peer, other.line)
			}
			link.width, link.speed = cmp.Or(width, other.width), cmp.Or(speed, other.speed)
			if cmp.Or(other.width, link.width) != link.width || cmp.Or(other.speed, link.speed) != link.speed {
				return fmt.Errorf("the cable at %v has another width or speed on line %d", near, other.line)
			}
		}
		near.node.cables[near.port], near.node.highest = link, max(near.node.highest, near.port)
	}
	return nil
}

func parseOptional[T ~uint8 | ~uint16](text string, parse func(string) (T, error)) (T, error) {
	if text == "" {
		return 0, nil
	}
	return parse(text)
}

var (
	// portCell matches "5", "Port 5", "P5" and the "5.0" of a spreadsheet.
	portCell = regexp.MustCompile(`(?i)^(?:p|port ?)?(\d{1,9})(?:[.,]0+)?$`)
	// adapterCell matches an adapter's name, with or without a port: "mlx5_0", "mlx5_0/1", "ibp24s0", "HCA-1".
	adapterCell = regexp.MustCompile(`(?i)^([a-z][a-z0-9]*_\d+|ibp[0-9a-z]+|hca-\d+)(?:[/:](\d{1,9}))?$`)
)

func (p *plan) end(row []string, columns endColumns) (plannedEnd, error) {
	name, adapter, port := cell(row, columns.name), cell(row, columns.adapter), cell(row, columns.port)
	if name == "" {
		return plannedEnd{}, errors.New("one end of the cable has no name")
	}
	if match := adapterCell.FindStringSubmatch(port); match != nil && adapter == "" {
		adapter, port = match[1], match[2]
	}
	if adapter != "" {
		name += " " + adapter
	}
	_, second, _ := strings.Cut(name, " ")
	isAdapter := adapter != "" || adapterCell.MatchString(second)
	if port == "" && (isAdapter || columns.port < 0) {
		port = "1"
	}
	number := 0
	if match := portCell.FindStringSubmatch(port); match != nil {
		number, _ = strconv.Atoi(match[1]) // Nine digits always fit.
	}
	if !within(number, 1, maxPorts) {
		return plannedEnd{}, fmt.Errorf("invalid port %s of %s: want its InfiniBand port number, from 1 to %d, and not the label of its cage",
			textfile.Quote(port), textfile.Quote(name), maxPorts)
	}
	node, err := p.node(name)
	if err != nil {
		return plannedEnd{}, err
	}
	node.isAdapter = node.isAdapter || isAdapter
	return plannedEnd{node, mad.PortNumber(number)}, nil
}

func (p *plan) node(name string) (*plannedNode, error) {
	key := strings.ToLower(name)
	switch {
	case p.byName[key] != nil:
		return p.byName[key], nil
	case len(name) > maxDescriptionSize:
		return nil, fmt.Errorf("the name %s is longer than %d bytes", textfile.Quote(name), maxDescriptionSize)
	case len(p.nodes) == maxFileNodes:
		return nil, fmt.Errorf("the plan has more than %d nodes", maxFileNodes)
	}
	node := &plannedNode{name: strings.Clone(name), cables: map[mad.PortNumber]plannedLink{}}
	p.nodes, p.byName[key] = append(p.nodes, node), node
	return node, nil
}

// plannedGUID derives a GUID from a name. Its first byte marks it as one that no vendor has assigned.
func plannedGUID(name string) mad.GUID {
	hash := sha256.Sum256([]byte(strings.ToLower(name)))
	return mad.GUID(0x02<<56 | binary.BigEndian.Uint64(hash[:])>>16<<8)
}

func isPlan(f *Fabric) bool {
	return len(f.nodes) > 0 && f.nodes[0].GUID() == plannedGUID(f.nodes[0].Description)
}

func (p *plan) build() (*Fabric, error) {
	fabric, ports := new(Fabric), 0
	// The order of the rows means nothing, so it does not decide that of the nodes.
	slices.SortFunc(p.nodes, func(a, b *plannedNode) int { return cmp.Compare(strings.ToLower(a.name), strings.ToLower(b.name)) })
	for _, n := range p.nodes {
		kind := mad.NodeCA
		if !n.isAdapter && (n.highest > 2 || len(n.cables) > 1) {
			kind = mad.NodeSwitch
		}
		ports += int(n.highest) + 1
		if ports > maxFilePorts {
			return nil, fmt.Errorf("the plan has more than %d ports", maxFilePorts)
		}
		info := fileNodeInfo(kind, uint8(n.highest), plannedGUID(n.name))
		info.VendorID = generatedVendor
		node, err := fabric.Add(info, n.name)
		if err != nil {
			return nil, err
		}
		for i := 1; i < len(node.Ports) && !node.IsSwitch(); i++ {
			node.Ports[i].GUID = node.GUID() + mad.GUID(i)
		}
		n.built = node
	}
	for _, n := range p.nodes {
		for number, link := range n.cables {
			port := n.built.Port(number)
			port.Peer, port.Width, port.Speed = link.peer.node.built.Port(link.peer.port), link.width, link.speed
		}
	}
	return fabric, nil
}
