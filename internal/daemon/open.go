package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// stateRoot holds a directory for each local port, since two ports may be on two subnets.
const stateRoot = "/var/lib/ibkit"

func (d *Daemon) simulated() bool { return d.flags.sim != "" || d.program.IBSim }

// connect opens the local port with that GUID, or the first usable one for 0.
func (d *Daemon) connect(ctx context.Context, guid mad.GUID) (*umad.Conn, error) {
	if d.flags.sim != "" {
		return d.simulate(guid)
	}
	d.program.Port.GUID = guid
	port, err := d.program.OpenPort(ctx)
	if errors.Is(err, umad.ErrNoAdapter) {
		return nil, fmt.Errorf("%w\nOr add --sim, to manage a simulated fabric within this program", err)
	}
	if err != nil {
		return nil, err
	}
	conn, err := d.attach(port)
	if err != nil {
		return nil, err
	}
	if info, err := conn.Info(); err == nil && guid != 0 && info.GUID != guid {
		return nil, fmt.Errorf("the simulator attached us to port %v, not %v: name the node in $SIM_HOST", info.GUID, guid)
	}
	return conn, nil
}

func (d *Daemon) attach(port umad.Port) (*umad.Conn, error) {
	return d.program.Connect(claimWatcher{port, sync.OnceFunc(func() { close(d.claimed) })})
}

// claimWatcher is a port that tells when the manager has claimed it, after which the start cannot fail.
type claimWatcher struct {
	umad.Port
	claimed func()
}

func (w claimWatcher) ClaimSM() (io.Closer, error) {
	claim, err := w.Port.ClaimSM()
	if err == nil {
		w.claimed()
	}
	return claim, err
}

func (d *Daemon) simulate(guid mad.GUID) (*umad.Conn, error) {
	design, err := topology.Load(d.flags.sim)
	if err != nil {
		return nil, fmt.Errorf("--sim: %w", err)
	}
	local := design.Local
	if guid != 0 || local == nil {
		local = nil
		for port := range design.EndPorts() {
			if local == nil && (guid == 0 || port.GUID == guid) {
				local = port
			}
		}
	}
	if local == nil {
		return nil, fmt.Errorf("--sim: %s has no port with the GUID %v", d.flags.sim, guid)
	}
	return d.attach(testfabric.New(design, testfabric.Options{}).Attach(local))
}

// openStore returns nil if the state is to be kept in memory.
func (d *Daemon) openStore(ctx context.Context) (sm.Store, error) {
	if d.OpenStore != nil {
		if store, err := d.OpenStore(ctx); store != nil || err != nil {
			return store, err
		}
	}
	if d.flags.stateDir == "" && d.simulated() {
		return nil, nil
	}
	info, err := d.Conn.Info()
	if err != nil {
		return nil, err
	}
	dir := cmp.Or(d.flags.stateDir, filepath.Join(stateRoot, info.GUID.String()))
	if _, err := os.Stat(dir); d.flags.dryRun && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	store, err := sm.OpenDirStore(dir)
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w; choose another directory with --state-dir", err)
	}
	if err != nil {
		return nil, err
	}
	store.Shared = d.flags.sharedState
	return store, nil
}
