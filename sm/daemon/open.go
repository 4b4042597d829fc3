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
	"github.com/ibkit/ibkit/mad/capture"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
	"github.com/ibkit/ibkit/umad/ibsim"
)

// stateRoot holds a directory for each local port, since two ports may be on two subnets.
const stateRoot = "/var/lib/ibkit"

func (d *Daemon) simulated() bool { return d.flags.sim != "" || d.flags.ibsim }

// OpenPort opens the local port that the guid option names, or else the first usable one. With --sim or
// --ibsim it opens a simulated port. [Daemon.Main] closes the connection at the end.
func (d *Daemon) OpenPort(ctx context.Context) (*umad.Conn, error) {
	port, err := d.choosePort(ctx, d.started.Port)
	if err != nil {
		return nil, err
	}
	port = watchClaim(port, sync.OnceFunc(func() { close(d.claimed) }))
	if d.flags.capture != "" {
		writer, err := d.createCapture()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("--capture: %w", err), port.Close())
		}
		port = capture.Tap(port, writer)
	}
	conn := umad.NewConn(port)
	d.opened = append(d.opened, conn)
	info, err := conn.Info()
	if want := d.started.Port; err == nil && want != 0 && info.GUID != want {
		return nil, fmt.Errorf("the simulator attached us to port %v, not %v: name the node in $SIM_HOST", info.GUID, want)
	}
	return conn, nil
}

func (d *Daemon) choosePort(ctx context.Context, guid mad.GUID) (port umad.Port, err error) {
	switch {
	case d.flags.sim != "":
		return d.simulate(guid)
	case d.flags.ibsim:
		port, err = ibsim.Dial(ctx, ibsim.Options{Socket: os.Getenv("IBSIM_SOCKNAME"), Node: os.Getenv("SIM_HOST")})
	default:
		port, err = umad.Open(umad.Options{GUID: guid})
	}
	switch {
	case errors.Is(err, ibsim.ErrNotRunning):
		err = fmt.Errorf("%w\nStart one with simfabric or ibsim, and give both the same $IBSIM_SOCKNAME", err)
	case errors.Is(err, umad.ErrNoAdapter):
		err = fmt.Errorf("%w\nTo try it with no hardware, add --sim for a simulated fabric within this program, or add --ibsim for one that simfabric serves", err)
	}
	return port, err
}

func (d *Daemon) createCapture() (*capture.Writer, error) {
	const private = 0o600 // A capture holds keys.
	file, err := os.OpenFile(d.flags.capture, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, private)
	if err != nil {
		return nil, err
	}
	d.opened = append(d.opened, file)
	return capture.NewWriter(file)
}

// claimWatcher is a port that tells when the manager has claimed it, after which the start cannot fail.
type claimWatcher struct {
	umad.Port
	claimed func()
}

func watchClaim(port umad.Port, claimed func()) umad.Port {
	watcher := claimWatcher{port, claimed}
	if batcher, ok := port.(umad.Batcher); ok {
		return struct {
			claimWatcher
			umad.Batcher
		}{watcher, batcher}
	}
	return watcher
}

func (w claimWatcher) ClaimSM() (io.Closer, error) {
	claim, err := w.Port.ClaimSM()
	if err == nil {
		w.claimed()
	}
	return claim, err
}

func (d *Daemon) simulate(guid mad.GUID) (umad.Port, error) {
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
	return testfabric.New(design, testfabric.Options{}).Attach(local), nil
}

// OpenStore opens the directory that --state-dir names, or else /var/lib/ibkit/PORT-GUID. It returns a nil Store,
// which keeps the state in memory, for a simulated port with no --state-dir and for a dry run with no directory yet.
func (d *Daemon) OpenStore(conn *umad.Conn) (sm.Store, error) {
	if d.flags.stateDir == "" && d.simulated() {
		return nil, nil
	}
	info, err := conn.Info()
	if err != nil {
		return nil, err
	}
	return d.openDir(cmp.Or(d.flags.stateDir, filepath.Join(stateRoot, info.GUID.String())))
}

func (d *Daemon) openDir(dir string) (sm.Store, error) {
	if _, err := os.Stat(dir); (d.flags.dryRun || d.flags.check) && errors.Is(err, fs.ErrNotExist) {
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
