package umad

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
)

// machine is a folder that stands for a Linux machine's root.
type machine struct {
	t       *testing.T
	root    string
	kernels map[string]*fakeKernel // that were opened, by the device's name
	openErr error
}

func newMachine(t *testing.T) *machine {
	return &machine{t: t, root: t.TempDir(), kernels: map[string]*fakeKernel{}}
}

func (m *machine) write(path, text string) {
	path = filepath.Join(m.root, path)
	require.NoError(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(m.t, os.WriteFile(path, []byte(text+"\n"), 0o600))
}

// addPort adds an Active InfiniBand port 1 with its device. Each change is "file=content", within the port's folder.
func (m *machine) addPort(adapter string, guid int, changes ...string) *machine {
	defaults := []string{"link_layer=InfiniBand", "state=4: ACTIVE", fmt.Sprintf("gids/0=fe80:0000:0000:0000:0000:0000:0000:%04x", guid)}
	for _, change := range append(defaults, changes...) {
		name, text, _ := strings.Cut(change, "=")
		m.write(filepath.Join(adapterClass, adapter, "ports/1", name), text)
	}
	m.addDevice(adapter, 1)
	return m
}

func (m *machine) addDevice(adapter string, port mad.PortNumber) {
	name := fmt.Sprint("umad", len(Options{Root: m.root}.devices()))
	m.write(madClass+"/abi_version", "5")
	m.write(madClass+"/"+name+"/ibdev", adapter)
	m.write(madClass+"/"+name+"/port", fmt.Sprint(port))
	m.write(deviceFolder+"/"+name, "")
}

func (m *machine) remove(path string) *machine {
	require.NoError(m.t, os.RemoveAll(filepath.Join(m.root, path)))
	return m
}

func (m *machine) open(o Options) (Port, error) {
	o.Root = m.root
	port, err := o.open(func(path string) (kernel, error) {
		m.kernels[filepath.Base(path)] = newFakeKernel()
		return m.kernels[filepath.Base(path)], m.openErr
	})
	if err == nil {
		m.t.Cleanup(func() { assert.NoError(m.t, port.Close()) })
	}
	return port, err
}

// choice returns the port that is opened, or else the error.
func (m *machine) choice(o Options) string {
	port, err := m.open(o)
	if err != nil {
		return err.Error()
	}
	info, err := port.Info()
	require.NoError(m.t, err)
	return fmt.Sprintf("%s/%d", info.Adapter, info.Number)
}

const (
	noSMI           = "cap_mask=0xa751ec48"
	virtualFunction = "../../device/physfn="
)

func TestDefaultPort(t *testing.T) {
	for name, worse := range map[string][]string{
		"Ethernet": {"link_layer=Ethernet"}, "down": {"state=1: DOWN"}, "no QP0": {noSMI}, "virtual": {virtualFunction},
	} {
		m := newMachine(t).addPort("mlx5_0", 1, worse...).addPort("mlx5_1", 2, "state=2: INIT")
		assert.Equal(t, "mlx5_1/1", m.choice(Options{}), "a port that awaits its manager beats one that is %s", name)
	}
	m := newMachine(t).addPort("mlx5_10", 1).addPort("mlx5_2", 2).addPort("mlx5_1", 3, "state=2: INIT")
	assert.Equal(t, "mlx5_2/1", m.choice(Options{}))
	assert.Equal(t, "mlx5_1/1", m.choice(Options{GUID: 3}))
	assert.Equal(t, "mlx5_10/1", m.choice(Options{Adapter: "mlx5_10", Port: 1}))
	assert.Equal(t, "mlx5_10/1", m.remove(deviceFolder+"/umad1").choice(Options{}), "a container has only some devices")
}

func TestTheDefaultPortHasAGUID(t *testing.T) {
	m := newMachine(t).addPort("mlx5_0", 0)
	assert.Contains(t, m.choice(Options{}), "no InfiniBand port has a GUID")
	m.addPort("mlx5_1", 2, "state=1: DOWN")
	assert.Equal(t, "mlx5_1/1", m.choice(Options{}))
	assert.Equal(t, "mlx5_1/1", m.choice(Options{Port: 1}))
	assert.Equal(t, "mlx5_0/1", m.choice(Options{Adapter: "mlx5_0"}))
}

func TestHundredsOfAdapters(t *testing.T) {
	m := newMachine(t)
	for i := range 130 {
		m.write(fmt.Sprintf("%s/mlx5_%d/ports/1/link_layer", adapterClass, i), "Ethernet")
	}
	assert.Equal(t, "mlx5_130/1", m.addPort("mlx5_130", 1).choice(Options{}))
}

func TestOpenSaysWhatToDo(t *testing.T) {
	working := func() *machine { return newMachine(t).addPort("mlx5_0", 1) }
	failing := func(err error) *machine {
		m := working()
		m.openErr = &os.PathError{Op: "open", Path: "umad0", Err: err}
		return m
	}
	newerKernel := working()
	newerKernel.write(madClass+"/abi_version", "6")
	for advice, m := range map[string]*machine{
		"modprobe mlx5_ib":                 newMachine(t),
		"modprobe ib_umad":                 working().remove(madClass),
		"rdma dev set NAME netns":          working().remove(adapterClass),
		"mstconfig set LINK_TYPE_P1=IB":    newMachine(t).addPort("mlx5_0", 1, "link_layer=Ethernet"),
		"hfi1_0 port 1 is in Omni-Path":    newMachine(t).addPort("hfi1_0", 1),
		"run as root":                      failing(syscall.EACCES),
		"the container may not use":        failing(syscall.EPERM),
		"pass /dev/infiniband in":          failing(syscall.ENOENT),
		"version 6, and only 5 is support": newerKernel,
	} {
		assert.Contains(t, m.choice(Options{}), advice)
	}
	assert.Equal(t, `no local port matches adapter "mlx5_1" port 2 GUID 0x0000000000000009; `+
		"this machine has mlx5_0 port 1 (0x0000000000000001, InfiniBand, Active)", working().choice(Options{Adapter: "mlx5_1", Port: 2, GUID: 9}))
	_, err := Open(Options{Root: t.TempDir()})
	assert.ErrorIs(t, err, ErrNoAdapter)
}

func TestInfoIsReadAfresh(t *testing.T) {
	m := newMachine(t).addPort("mlx5_0", 1, "lid=0x12", "sm_lid=0x1", "sm_sl=3", "lid_mask_count=1", "pkeys/0=0x8005", "pkeys/1=0x7fff", "pkeys/2=0x0000")
	port, err := m.open(Options{})
	require.NoError(t, err)
	want := PortInfo{
		Adapter: "mlx5_0", Number: 1, GUID: 1, Prefix: mad.DefaultSubnetPrefix, LID: 18, LMC: 1, State: mad.PortActive,
		SMLID: 1, SMSL: 3, DefaultPKeyIndex: 1,
	}
	info, err := port.Info()
	require.NoError(t, err)
	assert.Equal(t, want, info)

	m.addPort("mlx5_0", 1, "sm_lid=0x7", "pkeys/2=0xffff")
	want.SMLID, want.DefaultPKeyIndex = 7, 2
	info, _ = port.Info()
	assert.Equal(t, want, info)

	m.remove(adapterClass)
	_, err = port.Info()
	assert.ErrorContains(t, err, "mlx5_0 port 1 is gone")
}

func corpusFile(t *testing.T, name string) string {
	if os.Getenv("IBKIT_CORPUS") == "" {
		t.Skip("IBKIT_CORPUS is not set")
	}
	return filepath.Join(os.Getenv("IBKIT_CORPUS"), "host", name)
}

// describe lists the ports, and gives each the GUID and the device that the corpus does not record.
func (m *machine) describe() (lines []string) {
	ports, err := LocalPorts(Options{Root: m.root})
	require.NoError(m.t, err)
	for i, p := range ports {
		m.write(fmt.Sprintf("%s/%s/ports/%d/gids/0", adapterClass, p.Adapter, p.Number), fmt.Sprintf("fe80:0000:0000:0000:0002:c903:0000:%04x", i+1))
	}
	assert.Contains(m.t, m.choice(Options{}), "modprobe ib_umad")
	for _, p := range ports {
		m.addDevice(p.Adapter, p.Number)
		lines = append(lines, fmt.Sprint(p, " ", p.LinkLayer, " ", p.State, " ", p.PhysState, " ", p.Width, " ", p.Speed))
	}
	return lines
}

func TestSysfsOfAGPUServer(t *testing.T) {
	m := newMachine(t)
	adapters := filepath.Join(m.root, adapterClass)
	require.NoError(t, os.MkdirAll(adapters, 0o700))
	require.NoError(t, exec.Command("tar", "-xzf", corpusFile(t, "gpud-h100.tar.gz"), "-C", adapters, "--exclude=*counters").Run())
	ports := m.describe()
	require.Len(t, ports, 9)
	assert.Equal(t, "mlx5_0 port 1 InfiniBand Active LinkUp 4x NDR", ports[0])
	assert.Equal(t, "mlx5_bond_0 port 1 Ethernet Active LinkUp 2x NDR", ports[8])
	assert.Equal(t, "mlx5_0/1", m.choice(Options{}))
	assert.Contains(t, m.choice(Options{Adapter: "mlx5_bond_0"}), "is in Ethernet mode")
}

func TestSysfsOfMixedAdapters(t *testing.T) {
	archive, err := os.ReadFile(corpusFile(t, "procfs-infiniband.ttar"))
	require.NoError(t, err)
	m := newMachine(t)
	for _, entry := range strings.Split(string(archive), "\nPath: fixtures/")[1:] {
		lines := strings.Split(entry, "\n")
		if count, _ := strconv.Atoi(strings.TrimPrefix(lines[1], "Lines: ")); count == 1 && !strings.Contains(lines[0], "counters") {
			m.write(lines[0], strings.TrimSuffix(lines[2], "EOF"))
		}
	}
	assert.Equal(t, []string{
		"hfi1_0 port 1 Omni-Path Active LinkUp 4x EDR", "mlx4_0 port 1 InfiniBand Active LinkUp 4x QDR",
		"mlx4_0 port 2 InfiniBand Active LinkUp 4x QDR", "mlx5_0 port 1 InfiniBand Active Training 1x EDR",
	}, m.describe())
	assert.Equal(t, "mlx4_0/1", m.choice(Options{}))
	assert.Equal(t, "mlx4_0/2", m.choice(Options{Port: 2}))
	ports, err := LocalPorts(Options{Root: m.root, Adapter: "mlx5_0"})
	require.NoError(t, err)
	assert.Equal(t, mad.GUID(0x0a7fbc1245efd23b), ports[0].NodeGUID)
}

func FuzzLinkRate(f *testing.F) {
	for _, seed := range []string{"400 Gb/sec (4X NDR)", "10 Gb/sec (4X)", "2.5 Gb/sec (1X SDR)", "(", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if width, speed := parseLinkRate(text); width != 0 {
			againWidth, againSpeed := parseLinkRate(fmt.Sprintf("1 Gb/sec (%v %v)", width, speed))
			assert.Equal(t, width, againWidth)
			assert.Equal(t, speed, againSpeed)
		}
	})
}
