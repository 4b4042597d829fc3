package daemon

import (
	"strings"
	"time"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/sm"
)

const defaultFabric = "ft2-64"

type flags struct {
	sim, stateDir                              string
	options, debug                             []string
	createConfig, pidFile                      string
	capture                                    string
	version, ibsim                             bool
	failoverAfter, settleAfter, healthInterval time.Duration
	healthRate                                 uint16
	adaptiveSLs                                uint16
	keepFailing                                bool
	once, dryRun, check                        bool
	remedyName, accept                         string
	remedy                                     sm.Remedy
	dropStored, sharedState                    bool
	keys                                       keyFlags
}

func addFlags(d *Daemon) {
	set, f := d.Flags, &d.flags
	set.BoolVar(&d.out.json, "json", false, "print JSON")
	set.StringVar(&f.sim, "sim", "", "manage a simulated `FABRIC`: a built-in name or a topology file")
	set.Lookup("sim").NoOptDefVal = defaultFabric
	set.BoolVar(&f.ibsim, "ibsim", false, "use the simulator named by $IBSIM_SOCKNAME, at the node $SIM_HOST")
	set.StringVar(&f.capture, "capture", "", "write all MADs to the pcap `FILE`")
	set.BoolVarP(&f.once, "once", "o", false, "configure the subnet and exit")
	set.BoolVar(&f.dryRun, "dry-run", false, "show what would be written, and write nothing")
	set.BoolVar(&f.check, "check", false, "check the files and exit; needs no fabric")
	set.StringVarP(&d.loader.File, "config", "F", "", "read OpenSM's options from `FILE`")
	set.StringVarP(&f.createConfig, "create-config", "c", "", "write the options in force to `FILE` and exit")
	for _, flag := range optionFlags {
		flag.add(set)
	}
	set.StringArrayVarP(&f.debug, "debug", "d", nil, "")
	set.Lookup("debug").Hidden = true
	set.StringVarP(&f.pidFile, "pidfile", "J", "", "keep the process ID in `FILE`")
	set.StringArrayVar(&f.options, "set", nil, "set an option of opensm.conf, as `NAME=VALUE`; may be repeated")
	set.StringVar(&d.loader.CacheDir, "opensm-cache", "", "import guid2lid and guid2mkey from `DIR`, such as /var/cache/opensm")
	set.StringVar(&f.stateDir, "state-dir", "", "keep the state in `DIR` (default "+stateRoot+"/PORT-GUID; with a simulator, memory)")
	set.BoolVar(&f.sharedState, "shared-state", false, "all managers of the subnet use this same state directory")
	set.DurationVar(&f.failoverAfter, "failover-after", 0, "replace a master of this make that is silent for `TIME` (default 300ms); give all managers the same")
	set.DurationVar(&f.settleAfter, "settle-after", 0, "move uneven routes back once the cables have been left alone for `TIME` (default 5m); negative: never")
	set.DurationVar(&f.healthInterval, "health-interval", 0, "read the health of all links at this `INTERVAL` (default 15m); negative: never")
	set.Uint16Var(&f.healthRate, "health-rate", 0, "send at most this `NUMBER` of queries a second to read it (default 500)")
	set.Uint16Var(&f.adaptiveSLs, "adaptive-routing", 0, "experimental: maintain NVIDIA's adaptive routing, on the service levels in `MASK`")
	set.Lookup("adaptive-routing").NoOptDefVal = "0xffff"
	set.BoolVar(&f.keepFailing, "keep-failing-cables", false, "only warn of a failing cable between switches, and do not drain it")
	set.BoolVar(&f.dropStored, "drop-stored-partitions", false, "replace the stored partition policy with the file's, or with one open partition")
	set.StringVar(&f.remedyName, "remedy", "", "show whom `REMEDY` would admit and cut off, and exit: adopt the ports' keys, apply this manager's policy, or drop[=KEYS] the edits")
	set.StringVar(&f.accept, "accept", "", "carry out the remedy that was shown with this `ID`, and exit")
	addKeyFlags(d.Flags, &d.flags.keys)
	set.BoolVarP(&d.out.verbose, "verbose", "v", false, "log details too")
	set.BoolVar(&f.version, "version", false, "print the version and exit")
}

// applyFlags checks that the flags go together, and turns them into overrides of opensm.conf.
func applyFlags(d *Daemon, args []string) error {
	set, f := d.Flags, &d.flags
	switch {
	case len(args) > 0 && f.sim != "":
		return Usagef("unexpected argument %s: to simulate that fabric, write --sim=%s", textfile.Quote(args[0]), args[0])
	case len(args) > 0:
		return Usagef("unexpected argument %s", textfile.Quote(args[0]))
	case f.sim != "" && d.flags.ibsim:
		return Usagef("--sim runs a simulator of its own, and --ibsim uses another: give one of them")
	case f.sharedState && f.stateDir == "":
		return Usagef("--shared-state needs --state-dir")
	}
	// An unset variable in a script must not pass for "no policy" or "the real fabric".
	for _, name := range []string{"sim", "config", "state-dir", "opensm-cache", "create-config", "pidfile", "remedy", "accept"} {
		if flag := set.Lookup(name); flag.Changed && flag.Value.String() == "" {
			return Usagef("--%s is empty", name)
		}
	}
	if err := f.parseRemedy(); err != nil {
		return err
	}
	if err := f.applyKeyFlags(); err != nil {
		return err
	}
	overrides := map[string]string{}
	for _, option := range f.options {
		name, value, found := strings.Cut(option, "=")
		if !found {
			return Usagef("--set wants NAME=VALUE, such as sweep_interval=5")
		}
		overrides[name] = value
	}
	for _, flag := range optionFlags {
		if err := flag.apply(set, overrides); err != nil {
			return err
		}
	}
	applyDebug(f.debug, overrides)
	d.loader.Overrides = overrides
	useDefaults(d)
	return nil
}
