// Package daemon turns a [sm.Manager] into a program that can take OpenSM's place. It knows OpenSM's
// flags and reads its files, keeps the log and the pid file, reloads at SIGHUP, hands the subnet
// over at SIGTERM, and reports to systemd.
//
// The program supplies an [Assembly], which joins a port, a Store and a manager. See the example.
// Unlike the rest of the module, this package reads the environment and writes to the standard streams.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/opensmconf"
	"github.com/ibkit/ibkit/umad"
)

// Daemon is one run of a manager's program. Add flags and set hooks before [Daemon.Main]. Each hook may be nil.
type Daemon struct {
	// Flags holds OpenSM's flags and those of this package. A program may add its own.
	Flags *pflag.FlagSet
	// CheckFlags judges the program's own flags, before any file is read. It also runs for --check.
	CheckFlags func() error
	// Configure changes the configuration that the files and flags give, at the start and at
	// every reload. This is the place to add a routing engine of one's own.
	Configure func(*sm.Config)
	// Serve runs beside the manager, except with --once. Its context ends when the manager
	// has stopped. If it returns an error before that, the manager hands over and stops.
	Serve func(ctx context.Context, manager *sm.Manager) error
	// StoreToCheck opens the Store that --check, --show-keys and --show-m-key read. If it returns nil, that is the state directory.
	StoreToCheck func() (sm.Store, error)
	// Log is the program's log. Main sets it before it calls the Assembly.
	Log *slog.Logger

	about    string
	out      *output
	stderr   *os.File
	progress *statusLine
	flags    flags
	logLevel slog.LevelVar
	logFile  *logFile // nil if there is none
	pidFile  pidFile
	signals  <-chan os.Signal
	opened   []io.Closer   // Main closes these at the end
	parent   *os.File      // see findParent
	asOpenSM bool          // the program was started under that name
	claimed  chan struct{} // closed once the manager holds the port

	mu      sync.Mutex // serialises reloads
	loader  opensmconf.Loader
	started *opensmconf.Result
	manager *sm.Manager
}

// Assembly builds a manager from the configuration that the files and flags give, and passes it to [Daemon.Run].
// With --daemon it is called only in the process that stays. An error before Run displaces no master.
type Assembly func(ctx context.Context, config sm.Config) error

// New returns a program with that name. Its --help shows about, and then the flags.
func New(name, about string) *Daemon {
	d := &Daemon{
		Flags: pflag.NewFlagSet(name, pflag.ContinueOnError),
		about: about, out: &output{Writer: os.Stdout}, stderr: os.Stderr, claimed: make(chan struct{}),
	}
	d.Flags.SortFlags = false
	d.Flags.SetOutput(io.Discard)
	d.Flags.Usage = func() {}
	addFlags(d)
	return d
}

// DryRun reports whether --dry-run was given, or --remedy without --accept. The Assembly must then call [Daemon.Preview] instead of [Daemon.Run].
func (d *Daemon) DryRun() bool { return d.flags.dryRun }

// Stays reports whether the program stays to manage the subnet, which it does unless --once or --dry-run was given.
func (d *Daemon) Stays() bool { return !d.flags.once && !d.flags.dryRun }

// start does what the command line asks for.
func (d *Daemon) start(ctx context.Context, assemble Assembly) (err error) {
	signals, stop := catchSignals() // This comes first, so that an early SIGHUP does not end the program.
	defer stop()
	d.signals = signals
	err = applyFlags(d, d.Flags.Args())
	if err == nil && d.CheckFlags != nil {
		err = d.CheckFlags()
	}
	switch {
	case err != nil:
		return err
	case d.flags.version:
		return printVersion(d.out, d.Flags)
	case d.flags.createConfig != "":
		return createConfig(&d.loader, &d.flags)
	case d.flags.check:
		return check(ctx, d)
	}
	d.started, err = d.loader.Load()
	if err != nil {
		return err
	}
	if goesToBackground(d) {
		return startInBackground(ctx)
	}
	startLog(d)
	defer func() { endLog(d, err) }()
	d.started.Config.Isolation.DropStored = d.flags.dropStored
	d.adopt(d.started)
	if d.flags.keys.shows() {
		return showKeys(ctx, d)
	}
	pointOutCache(d)
	if d.Stays() {
		d.pidFile, err = preparePIDFile(d.flags.pidFile)
		if err != nil {
			return err
		}
		defer d.pidFile.remove()
	}
	return assemble(ctx, d.started.Config)
}

// Run runs a manager whose port came from [Daemon.OpenPort]. It returns nil when ctx ends, once the
// subnet has been handed over. With --once it prints a summary and returns when the subnet is configured.
func (d *Daemon) Run(ctx context.Context, manager *sm.Manager) error {
	d.manager = manager
	switch {
	case d.flags.dryRun:
		return Usagef("this program has no dry run")
	case d.flags.once:
		return d.supervise(ctx, configureOnce, showProgress)
	}
	return d.supervise(ctx, serve, showProgress, announceStart, notifySystemd, obeySignals, rotateIfAsked)
}

// Preview prints what a manager with that configuration would write to the subnet, and writes nothing.
func (d *Daemon) Preview(ctx context.Context, conn *umad.Conn, config sm.Config) error {
	if d.flags.remedyName != "" {
		return previewRemedy(ctx, d.out, d.progress, &d.flags, conn, config)
	}
	d.progress.set("reading the subnet")
	preview, err := sm.DryRun(ctx, conn, config)
	d.progress.set("")
	if err != nil {
		return err
	}
	return printPreview(d.out, preview)
}

// supervise runs the manager until ctx ends or work returns. The chores run for as long as the manager.
func (d *Daemon) supervise(ctx context.Context, work func(context.Context, *Daemon) error, chores ...func(context.Context, *Daemon)) error {
	managing, stopManaging := context.WithCancel(ctx)
	defer stopManaging()
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	var group sync.WaitGroup
	var workErr error
	group.Go(func() {
		defer stopManaging()
		workErr = work(working, d)
	})
	for _, chore := range chores {
		group.Go(func() { chore(managing, d) })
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

func serve(ctx context.Context, d *Daemon) error {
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
	config.SettleAfter, config.Health.Interval, config.Health.NoDrain = d.flags.settleAfter, d.flags.healthInterval, d.flags.keepFailing
	config.Health.Rate = int(d.flags.healthRate)
	config.Vendor.AdaptiveRouting, config.Vendor.AdaptiveSLs = d.flags.adaptiveSLs != 0, mad.SLMask(d.flags.adaptiveSLs)
	config.Keys.Unprotected = d.flags.keys.unprotected || d.flags.keys.remove
	if d.Configure != nil {
		d.Configure(config)
	}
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
	return d.manager.Reload(ctx, result.Config)
}
