package umad

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/ibkit/ibkit/internal/umadabi"
	"github.com/ibkit/ibkit/mad"
)

var (
	// ErrNoAdapter is returned by [Open] on a machine that has no InfiniBand port.
	ErrNoAdapter = errors.New("no InfiniBand adapter found")
	// ErrNoSMI is returned for an SMP on a port that may not send any, such as most virtual functions.
	ErrNoSMI = errors.New("this port may not send subnet management packets")
)

// Options picks a local port. The zero value takes the first usable InfiniBand port.
type Options struct {
	// Adapter is a device's name, such as "mlx5_0".
	Adapter string
	// Port is a port's number on its adapter; 0 means any.
	Port mad.PortNumber
	// GUID is a port's GUID; 0 means any.
	GUID mad.GUID
	// Root is the directory that holds sys and dev; "" means "/".
	Root string
}

// Open opens a port through Linux's umad device. Among the InfiniBand ports that match
// o it prefers, in this order, one whose device is present, whose link is up, that can
// send SMPs, and that is Active. It takes a port whose GUID is 0 only from an adapter that o names.
//
// A multi-plane adapter has one device for SMPs and one for all else: naming either
// opens both. Linux makes the first only on "rdma dev add".
func Open(o Options) (Port, error) {
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: adapters are supported on Linux only", ErrNoAdapter)
	}
	return o.open(openKernel)
}

func (o Options) open(openFile func(path string) (kernel, error)) (Port, error) {
	all, err := LocalPorts(Options{Root: o.Root})
	if err != nil {
		return nil, err
	}
	chosen, err := o.choose(all)
	if err != nil {
		return nil, err
	}
	smiPort, gsiPort := pair(all, chosen)
	gsi, err := o.openDevice(gsiPort, openFile)
	if err != nil {
		return nil, err
	}
	if smiPort == gsiPort {
		return gsi, nil
	}
	smi, err := o.openDevice(smiPort, openFile)
	if err != nil {
		return nil, errors.Join(err, gsi.Close())
	}
	return newSplitPort(smi, gsi), nil
}

func (o Options) matches(p LocalPort) bool {
	return (o.Adapter == "" || o.Adapter == p.Adapter) && (o.Port == 0 || o.Port == p.Number) && (o.GUID == 0 || o.GUID == p.GUID)
}

func (o Options) choose(all []LocalPort) (LocalPort, error) {
	if len(all) == 0 {
		return LocalPort{}, o.explainNoPorts()
	}
	matching := filter(all, o.matches)
	if len(matching) == 0 {
		return LocalPort{}, fmt.Errorf("no local port matches%s; this machine has %s", o.describe(), listPorts(all))
	}
	usable := filter(matching, func(p LocalPort) bool { return p.LinkLayer == InfiniBand })
	if len(usable) > 0 {
		return o.chooseUsable(all, usable)
	}
	first := matching[0]
	err := fmt.Errorf("%v is in %s mode, and only InfiniBand has subnet management", first, first.LinkLayer)
	if first.LinkLayer == Ethernet {
		err = fmt.Errorf("%w: choose another port, or change this one's link type (mstconfig set LINK_TYPE_P%d=IB)", err, first.Number)
	}
	if len(matching) == len(all) {
		err = fmt.Errorf("%w: %w", ErrNoAdapter, err)
	}
	return LocalPort{}, err
}

// chooseUsable passes over ports with no GUID, such as virtual functions that were never given one.
// The fabric cannot address them, so one is opened only if its adapter was named and has no other.
func (o Options) chooseUsable(all, usable []LocalPort) (LocalPort, error) {
	addressable := filter(usable, func(p LocalPort) bool { return p.GUID != 0 })
	switch {
	case len(addressable) > 0:
		return best(all, addressable), nil
	case o.Adapter != "":
		return best(all, usable), nil
	}
	return LocalPort{}, fmt.Errorf("no InfiniBand port has a GUID: give a virtual function one with \"ip link set DEVICE vf N port_guid GUID\"; "+
		"this machine has %s", listPorts(all))
}

// best returns the first of the most useful candidates.
func best(all, candidates []LocalPort) LocalPort {
	rank := func(p LocalPort) (rank int) {
		smi, _ := pair(all, p)
		_, err := os.Stat(p.Device) // A container lists ports whose devices it was not given.
		for _, merit := range []bool{err == nil, p.State > mad.PortDown, smi.hasSMI(), !p.VirtualFunction, p.State == mad.PortActive} {
			rank *= 2
			if merit {
				rank++
			}
		}
		return rank
	}
	return slices.MaxFunc(candidates, func(a, b LocalPort) int { return rank(a) - rank(b) })
}

// pair returns the ports that carry p's SMPs and its other MADs. The two devices of
// a multi-plane adapter share a port GUID, and the one without QP0 has SM disabled.
func pair(all []LocalPort, p LocalPort) (smi, gsi LocalPort) {
	twins := filter(all, func(q LocalPort) bool {
		return p.GUID != 0 && q.GUID == p.GUID && q.LinkLayer == InfiniBand && q.hasSMI() != p.hasSMI()
	})
	if len(twins) == 0 {
		return p, p
	}
	twin := slices.MaxFunc(twins, func(a, b LocalPort) int { return int(a.State) - int(b.State) })
	if p.hasSMI() {
		return p, twin
	}
	return twin, p
}

func (p LocalPort) hasSMI() bool { return !p.Capabilities.Has(mad.CapSMDisabled) }

func filter(ports []LocalPort, keep func(LocalPort) bool) []LocalPort {
	return slices.DeleteFunc(slices.Clone(ports), func(p LocalPort) bool { return !keep(p) })
}

func (o Options) openDevice(p LocalPort, openFile func(path string) (kernel, error)) (*device, error) {
	if p.Device == "" {
		return nil, fmt.Errorf("%v has no umad device: load the kernel module with \"modprobe ib_umad\"", p)
	}
	if version := folder(o.path(madClass)).number("abi_version"); version != umadabi.Version {
		return nil, fmt.Errorf("the kernel's umad interface has version %d, and only %d is supported", version, umadabi.Version)
	}
	file, err := openFile(p.Device)
	if err != nil {
		return nil, explainOpen(p, err)
	}
	return newDevice(o, p, file), nil
}

func (o Options) explainNoPorts() error {
	if len(o.devices()) > 0 {
		return fmt.Errorf("%w: the adapters belong to another network namespace; move one here with \"rdma dev set NAME netns\"", ErrNoAdapter)
	}
	return fmt.Errorf("%w in %s: if one is fitted, load its driver (such as \"modprobe mlx5_ib\")", ErrNoAdapter, o.path(adapterClass))
}

func explainOpen(p LocalPort, err error) error {
	switch {
	case errors.Is(err, syscall.EPERM):
		return fmt.Errorf("%v: %w: the container may not use this device, or the adapter is in another network namespace", p, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%v: %w: run as root, or give this user access to the device with a udev rule", p, err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%v: %w: in a container, pass /dev/infiniband in (such as with --device)", p, err)
	}
	return fmt.Errorf("%v: %w", p, err)
}

func (o Options) describe() (text string) {
	if o.Adapter != "" {
		text += fmt.Sprintf(" adapter %q", o.Adapter)
	}
	if o.Port != 0 {
		text += fmt.Sprintf(" port %d", o.Port)
	}
	if o.GUID != 0 {
		text += " GUID " + o.GUID.String()
	}
	return text
}

func listPorts(ports []LocalPort) string {
	var names []string
	for _, p := range ports {
		names = append(names, fmt.Sprintf("%v (%v, %s, %v)", p, p.GUID, p.LinkLayer, p.State))
	}
	return strings.Join(names, ", ")
}
