package nvidia

import (
	"context"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/internal/vports"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
)

// VirtualScan is the virtual ports of a fabric.
type VirtualScan struct {
	Verdict Verdict `json:"verdict"`
	// Adapters holds the ports that announce virtual ports.
	Adapters []Adapter `json:"adapters"`
}

// Adapter is the virtual ports of one physical port.
type Adapter struct {
	Device
	// Virtual is nil if the port does not answer.
	Virtual *topology.Virtualization `json:"virtual,omitempty"`
	// Keys holds the P_Keys of each virtual port, by its index. Index 0 is the host's own.
	Keys map[mad.VPortIndex][]mad.PKey `json:"keys,omitempty"`
}

// InUse returns the number of virtual ports that are not Down, without the host's own.
func (a *Adapter) InUse() int {
	if a.Virtual == nil {
		return 0
	}
	return len(a.Virtual.Ports)
}

// String gives a summary, and a further line for each virtual port and each fault. It is safe to print.
func (a Adapter) String() string {
	if a.Virtual == nil || !a.Virtual.Info.Enabled {
		return a.describe("virtual ports are not enabled")
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d of %d virtual ports in use; the host has the P_Keys %v", a.InUse(), max(a.Virtual.Info.Capacity, 1)-1, a.Keys[0])
	for _, port := range a.Virtual.Ports {
		lid := "shared"
		if port.Info.LIDRequired {
			lid = port.Info.LID.String()
		}
		fmt.Fprintf(&text, "\n  %d: %v, %v, LID %s, P_Keys %v", port.Index, port.Info.GUID, port.Info.State, lid, a.Keys[port.Index])
	}
	return a.describe(text.String())
}

// ScanVirtual reads the virtual ports of a fabric that was discovered. It checks that each agrees with its adapter's
// table of states, and that the Active ones have addresses of their own. It fails only if ctx ends or the local port fails.
func ScanVirtual(ctx context.Context, client *smp.Client, fabric *topology.Fabric) (*VirtualScan, error) {
	if err := checkDiscovered(fabric); err != nil {
		return nil, err
	}
	scan := &VirtualScan{Verdict: Untested, Adapters: []Adapter{}}
	for end := range fabric.EndPorts() {
		if vports.Announced(end) {
			scan.Adapters = append(scan.Adapters, Adapter{Device: deviceAt(end)})
		}
	}
	err := client.Each(ctx, len(scan.Adapters), func(i int) {
		a := &scan.Adapters[i]
		err := a.read(func(modifier uint32, into mad.Attribute) error {
			return client.Get(ctx, a.Port.Route(), modifier, into)
		})
		if err != nil {
			a.Unread = err.Error()
		}
	})
	if err != nil {
		return nil, err
	}
	taken := addresses{fabric.Index(), map[mad.GUID]bool{}, map[mad.LID]bool{}}
	for i := range scan.Adapters {
		a := &scan.Adapters[i]
		taken.check(a)
		scan.Verdict = scan.Verdict.with(&a.Device, a.InUse() > 0)
	}
	return scan, nil
}

type getter func(modifier uint32, into mad.Attribute) error

func (a *Adapter) read(get getter) error {
	v, err := vports.Read(vports.Request{Get: get, GUID: a.GUID})
	if v == nil {
		return err
	}
	a.Virtual = v
	for _, fault := range v.Faults {
		a.fault("%s", fault)
	}
	if v.KeyIndex == topology.IndexUnknown {
		return nil
	}
	if !v.Confirmed() {
		a.fault("it reads the modifiers in another way: the index is in the %v for VPortInfo, and in the %v for P_Keys", v.InfoIndex, v.KeyIndex)
	}
	a.Keys = map[mad.VPortIndex][]mad.PKey{}
	for _, port := range append([]topology.VirtualPort{{KeyCapacity: v.HostKeyCapacity}}, v.Ports...) {
		if err := a.readKeys(get, &port); isRefusal(err) {
			a.fault("it refuses the P_Key table of virtual port %d", port.Index)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (a *Adapter) readKeys(get getter, port *topology.VirtualPort) error {
	for block := 0; block*mad.PKeysPerBlock < port.KeyCapacity; block++ {
		var table mad.VPortPKeyTable
		if err := get(a.Virtual.KeyIndex.Modifier(port.Index, block), &table); err != nil {
			return err
		}
		for _, key := range table.Keys[:min(len(table.Keys), port.KeyCapacity-block*mad.PKeysPerBlock)] {
			if key.IsValid() {
				a.Keys[port.Index] = append(a.Keys[port.Index], key)
			}
		}
	}
	return nil
}

// addresses holds those of the physical ports, and of the virtual ones so far.
type addresses struct {
	physical *topology.Index
	guids    map[mad.GUID]bool
	lids     map[mad.LID]bool
}

func (t addresses) check(a *Adapter) {
	for i := range a.InUse() {
		port := &a.Virtual.Ports[i]
		guid, lid := port.Info.GUID, port.OwnLID()
		if port.Info.State != mad.PortActive {
			continue
		}
		if guid == 0 || t.guids[guid] || t.physical.ByGUID(guid) != nil {
			a.fault("virtual port %d is Active, and its GUID %v is not its own", port.Index, guid)
		}
		if port.Info.LIDRequired && (lid == 0 || t.lids[lid] || t.physical.ByLID(lid) != nil) {
			a.fault("virtual port %d is Active, and its LID %v is not its own", port.Index, port.Info.LID)
		}
		t.guids[guid], t.lids[lid] = true, true
	}
}
