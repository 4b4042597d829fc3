// Package daemon runs a subnet manager as a program: its flags, files, signals,
// log, and notices to systemd.
//
//	func main() {
//		p := cli.New("mysm", "[options]", "Manages a subnet.")
//		d := daemon.New(p)
//		d.Main(d.Run)
//	}
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/ibkit/ibkit/internal/cli"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/opensmconf"
	"github.com/ibkit/ibkit/umad"
)

// Daemon is one run of a manager. Set the hooks before Run; each may be nil.
type Daemon struct {
	// OpenStore takes the place of the state directory, unless it returns a nil Store.
	OpenStore func(ctx context.Context) (sm.Store, error)
	// BeforeServe runs if Serve will, in the process that stays, before the port is opened.
	// If it fails, the program ends with no master displaced.
	BeforeServe func() error
	// Serve runs beside the manager, except with --once. Its context ends when the manager
	// has stopped. If it returns an error before that, the manager hands over and stops.
	Serve func(ctx context.Context, manager *sm.Manager) error
	// Log is the program's log, and Conn the manager's port. Run sets them before it calls a hook.
	Log  *slog.Logger
	Conn *umad.Conn

	program  *cli.Program
	progress *cli.Progress
	flags    flags
	logLevel slog.LevelVar
	logFile  *logFile // nil if there is none
	pidFile  pidFile
	parent   *os.File      // see findParent
	asOpenSM bool          // the program was started under that name
	claimed  chan struct{} // closed once the manager holds the port

	mu      sync.Mutex // serialises reloads
	loader  opensmconf.Loader
	started *opensmconf.Result
	manager *sm.Manager
}

// New adds a manager's flags to p.
func New(p *cli.Program) *Daemon {
	d := &Daemon{program: p, claimed: make(chan struct{})}
	d.addFlags()
	return d
}

// Main is [cli.Program.Main] for a command line that may have been written for OpenSM.
func (d *Daemon) Main(body cli.Body) {
	d.asOpenSM, d.parent = filepath.Base(os.Args[0]) == "opensm", findParent()
	os.Args = append(os.Args[:1], spellOut(d.program.Flags, os.Args[1:])...)
	d.program.Main(body)
}

// Run is a [cli.Body]. It returns nil when ctx ends, once the subnet has been handed over.
func (d *Daemon) Run(ctx context.Context, args []string) (err error) {
	signals, stop := catchSignals() // first, so that an early SIGHUP does not end the program
	defer stop()
	if err := d.applyFlags(args); err != nil {
		return err
	}
	switch {
	case d.flags.version:
		return d.printVersion()
	case d.flags.createConfig != "":
		return d.createConfig()
	case d.flags.check:
		return d.check()
	}
	if d.started, err = d.loader.Load(); err != nil {
		return err
	}
	if d.goesToBackground() {
		return d.startInBackground(ctx)
	}
	d.startLog()
	d.adopt(d.started)
	d.pointOutCache()
	err = d.manage(ctx, signals)
	d.endLog(err)
	return err
}

func (d *Daemon) manage(ctx context.Context, signals <-chan os.Signal) (err error) {
	if d.serves() {
		defer d.pidFile.remove()
		if err := d.prepareToServe(); err != nil {
			return err
		}
	}
	if d.Conn, err = d.connect(ctx, d.started.Port); err != nil {
		return err
	}
	if d.started.Config.Store, err = d.openStore(ctx); err != nil {
		return err
	}
	d.started.Config.Isolation.DropStored = d.flags.dropStored
	if d.flags.dryRun {
		return d.dryRun(ctx)
	}
	if d.manager, err = sm.New(d.Conn, d.started.Config); err != nil {
		return err
	}
	if d.flags.once {
		return d.supervise(ctx, d.once, d.showProgress)
	}
	return d.supervise(ctx, d.serve, d.showProgress, d.announceStart, d.notifySystemd, func(ctx context.Context) { d.obey(ctx, signals) })
}

func (d *Daemon) prepareToServe() (err error) {
	d.pidFile, err = preparePIDFile(d.flags.pidFile)
	if err != nil || d.BeforeServe == nil {
		return err
	}
	return d.BeforeServe()
}

// supervise runs the manager until ctx ends or work returns. The chores run for as long as the manager.
func (d *Daemon) supervise(ctx context.Context, work func(context.Context) error, chores ...func(context.Context)) error {
	managing, stopManaging := context.WithCancel(ctx)
	defer stopManaging()
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var group sync.WaitGroup
	var workErr error
	group.Go(func() {
		defer stopManaging()
		workErr = work(working)
	})
	for _, chore := range chores {
		group.Go(func() { chore(managing) })
	}
	err := d.manager.Run(managing)
	stopManaging()
	stopWorking()
	group.Wait()
	switch {
	case err != nil && !errors.Is(err, context.Canceled):
		return err
	case !errors.Is(workErr, context.Canceled) && !errors.Is(workErr, sm.ErrStopped):
		return workErr
	case d.flags.once:
		return ctx.Err()
	}
	return nil
}

func (d *Daemon) serve(ctx context.Context) error {
	if d.Serve != nil {
		if err := d.Serve(ctx, d.manager); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

// adopt logs the warnings about the files, and adds to their Config what only flags can say.
func (d *Daemon) adopt(result *opensmconf.Result) {
	for _, warning := range result.Warnings {
		d.Log.Warn(warning.Error())
	}
	config := &result.Config
	config.Logger, config.Election.FailoverAfter = d.Log, d.flags.failoverAfter
	config.Isolation.RequireOpen = config.Isolation.RequireOpen && !d.flags.dropStored
}

// Reload reads the files again and applies them, as SIGHUP does. If a file is
// bad, nothing changes. It may be called from Serve.
func (d *Daemon) Reload(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	result, err := d.loader.Load()
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	d.adopt(result)
	if result.Port != d.started.Port || result.Process != d.started.Process {
		d.Log.Warn("a change of the guid, daemon or log options takes effect at the next start")
	}
	result.Config.Store = d.started.Config.Store
	return d.manager.Reload(ctx, result.Config)
}
