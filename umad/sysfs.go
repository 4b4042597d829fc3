package umad

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/mad"
)

const (
	adapterClass = "sys/class/infiniband"
	madClass     = "sys/class/infiniband_mad"
	deviceFolder = "dev/infiniband"
)

// LinkLayer is the protocol that a port speaks, as Linux names it.
type LinkLayer string

// The link layers. Only InfiniBand has a subnet manager.
const (
	InfiniBand LinkLayer = "InfiniBand"
	Ethernet   LinkLayer = "Ethernet"
	// OmniPath is told by the adapter's name, since Linux calls such ports InfiniBand.
	OmniPath LinkLayer = "Omni-Path"
)

// LocalPort is a port of one of this machine's adapters. What the system does not tell is zero.
type LocalPort struct {
	PortInfo
	LinkLayer    LinkLayer
	PhysState    mad.PhysState
	Width        mad.Width
	Speed        mad.Speed
	Capabilities mad.Capabilities
	NodeGUID     mad.GUID
	// Model and Firmware describe the adapter, such as "MT4129" and "28.41.1000".
	Model, Firmware string
	// VirtualFunction marks an SR-IOV function. Few of them may send SMPs.
	VirtualFunction bool
	// Device is the path of the port's umad device. It is empty if the kernel offers none.
	Device string
}

// String gives the adapter and the port's number, such as "mlx5_0 port 1".
func (p LocalPort) String() string { return fmt.Sprintf("%s port %d", p.Adapter, p.Number) }

// LocalPorts lists the ports that match o, of any link layer, in the order of their
// adapters' names. It needs no privilege. A machine with no adapter has an empty list.
func LocalPorts(o Options) ([]LocalPort, error) {
	adapters, err := os.ReadDir(o.path(adapterClass))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing adapters: %w", err)
	}
	devices := o.devices()
	var ports []LocalPort
	for _, adapter := range adapters {
		for _, number := range folder(o.path(adapterClass, adapter.Name(), "ports")).numbers() {
			id := portID{adapter.Name(), mad.PortNumber(number)}
			if port := o.readPort(id); o.matches(port) {
				port.Device = devices[id]
				ports = append(ports, port)
			}
		}
	}
	slices.SortStableFunc(ports, func(a, b LocalPort) int { return compareNames(a.Adapter, b.Adapter) })
	return ports, nil
}

type portID struct {
	adapter string
	number  mad.PortNumber
}

func (o Options) path(elements ...string) string {
	return filepath.Join(cmp.Or(o.Root, "/"), filepath.Join(elements...))
}

func (o Options) portFolder(id portID) folder {
	return folder(o.path(adapterClass, id.adapter, "ports", strconv.Itoa(int(id.number))))
}

// devices finds each port's umad device. Their numbers follow no order.
func (o Options) devices() map[portID]string {
	devices := map[portID]string{}
	entries, _ := os.ReadDir(o.path(madClass)) // If the module is missing, Open explains that.
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "umad") {
			dir := folder(o.path(madClass, name))
			devices[portID{dir.text("ibdev"), mad.PortNumber(dir.number("port"))}] = o.path(deviceFolder, name)
		}
	}
	return devices
}

func (o Options) readPort(id portID) LocalPort {
	adapter, dir := folder(o.path(adapterClass, id.adapter)), o.portFolder(id)
	port := LocalPort{
		PortInfo:     o.readInfo(id),
		LinkLayer:    cmp.Or(LinkLayer(dir.text("link_layer")), InfiniBand),
		PhysState:    mad.PhysState(dir.number("phys_state")),
		Capabilities: mad.Capabilities(dir.number("cap_mask")),
		Model:        adapter.text("hca_type"),
		Firmware:     adapter.text("fw_ver"),
	}
	if strings.HasPrefix(id.adapter, "hfi1") {
		port.LinkLayer = OmniPath
	}
	port.NodeGUID, _ = mad.ParseGUID(adapter.text("node_guid"))
	port.Width, port.Speed = parseLinkRate(dir.text("rate"))
	_, err := os.Lstat(o.path(adapterClass, id.adapter, "device", "physfn"))
	port.VirtualFunction = err == nil
	return port
}

func (o Options) readInfo(id portID) PortInfo {
	dir := o.portFolder(id)
	gid, _ := mad.ParseGID(dir.text("gids/0"))
	return PortInfo{
		Adapter: id.adapter, Number: id.number, GUID: gid.GUID(), Prefix: gid.Prefix(),
		LID: mad.LID(dir.number("lid")), LMC: mad.LMC(dir.number("lid_mask_count")),
		State: mad.PortState(dir.number("state")),
		SMLID: mad.LID(dir.number("sm_lid")), SMSL: mad.SL(dir.number("sm_sl")),
		DefaultPKeyIndex: defaultPKeyIndex(folder(filepath.Join(string(dir), "pkeys"))),
	}
}

// defaultPKeyIndex prefers full membership to limited, and falls back to 0 as the kernel does.
func defaultPKeyIndex(table folder) uint16 {
	limited := -1
	for index := range 1 << 16 {
		key, err := mad.ParsePKey(table.text(strconv.Itoa(index)))
		if err != nil {
			break
		}
		if key == mad.DefaultPKey.Full() {
			return uint16(index)
		}
		if key == mad.DefaultPKey && limited < 0 {
			limited = index
		}
	}
	return uint16(max(limited, 0))
}

// parseLinkRate reads "400 Gb/sec (4X NDR)". Older kernels leave SDR unnamed.
func parseLinkRate(text string) (mad.Width, mad.Speed) {
	_, link, _ := strings.Cut(strings.TrimSuffix(text, ")"), "(")
	widthName, speedName, _ := strings.Cut(link, " ")
	width, err := mad.ParseWidth(widthName)
	if err != nil {
		return 0, 0
	}
	speed, _ := mad.ParseSpeed(cmp.Or(speedName, "SDR"))
	return width, speed
}

// compareNames puts mlx5_2 before mlx5_10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(
		strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)),
		cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// folder is a sysfs directory. Drivers omit files and fail reads, so both count as empty.
type folder string

func (f folder) text(name string) string {
	content, _ := os.ReadFile(filepath.Join(string(f), name))
	return strings.TrimSpace(string(content))
}

// number reads "18", "0x12" or "4: ACTIVE".
func (f folder) number(name string) uint32 {
	digits, _, _ := strings.Cut(f.text(name), ":")
	n, err := strconv.ParseUint(digits, 0, 32)
	if err != nil {
		return 0
	}
	return uint32(n)
}

// numbers returns the entries that are named by a port number, in order.
func (f folder) numbers() []uint8 {
	entries, _ := os.ReadDir(string(f))
	var numbers []uint8
	for _, entry := range entries {
		if n, err := strconv.ParseUint(entry.Name(), 10, 8); err == nil {
			numbers = append(numbers, uint8(n))
		}
	}
	slices.Sort(numbers)
	return numbers
}
