package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// leaseWait covers the lease of keys whose secret has been lost.
const leaseWait = 3 * time.Minute

// keyFlags is what the command line says about the protection of the fabric.
type keyFlags struct {
	unprotected, remove, rotate, show bool
	dismiss, showPorts                []mad.GUID
}

func addKeyFlags(set *pflag.FlagSet, f *keyFlags) {
	appendTo := func(list *[]mad.GUID) func(string) error {
		return func(text string) error {
			guid, err := mad.ParseGUID(text)
			*list = append(*list, guid)
			return err
		}
	}
	set.BoolVar(&f.unprotected, "unprotected", false, "make no secret and set no keys, although the partitions separate hosts")
	set.BoolVar(&f.remove, "remove-keys", false, "take the keys that were derived from the secret off all ports, and exit")
	set.BoolVar(&f.rotate, "rotate-secret", false, "replace the secret once, when this manager is master")
	set.Func("dismiss", "with --rotate-secret, no longer admit the manager on the port `GUID`; may be repeated", appendTo(&f.dismiss))
	set.BoolVar(&f.show, "show-keys", false, "print the SM_Key and the SA_Key from the state, and exit")
	set.Func("show-m-key", "print the M_Key of the port `GUID` from the state, and exit; may be repeated", appendTo(&f.showPorts))
}

func (f *flags) applyKeyFlags() error {
	k := &f.keys
	switch {
	case len(k.dismiss) > 0 && !k.rotate:
		return Usagef("--dismiss needs --rotate-secret")
	case k.rotate && (k.remove || k.unprotected || f.dryRun):
		return Usagef("--rotate-secret does not go with --remove-keys, --unprotected or --dry-run")
	}
	f.once = f.once || k.remove
	f.dryRun = f.dryRun || k.shows() // Like a dry run, it creates no state directory.
	return nil
}

func (k *keyFlags) shows() bool { return k.show || len(k.showPorts) > 0 }

// showKeys prints the keys as lines of opensm.conf and of guid2mkey. It opens no port, so it also works on a copy of the state.
func showKeys(ctx context.Context, d *Daemon) error {
	out, keys := d.out, &d.flags.keys
	store, err := storeToCheck(d, d.started.Port)
	if err != nil {
		return err
	}
	if store == nil {
		return errors.New("there is no state to take the keys from: name the manager's with --state-dir")
	}
	stored, err := sm.ReadKeys(ctx, store, d.started.Config.Keys)
	if err != nil {
		return err
	}
	shown, text := map[string]string{}, ""
	add := func(name string, key mad.Key) {
		shown[name] = fmt.Sprintf("0x%016x", uint64(key))
		text += name + " " + shown[name] + "\n"
	}
	if keys.show {
		add("sm_key", stored.SM())
		add("sa_key", stored.SA())
	}
	for _, port := range keys.showPorts {
		add(port.String(), stored.MKeys(port)[0])
	}
	if out.json {
		return out.printJSON(shown)
	}
	_, err = fmt.Fprint(out, text)
	return err
}

// rotateSecret carries --rotate-secret out in the first term as master.
func rotateSecret(ctx context.Context, manager *sm.Manager, keys *keyFlags) error {
	if _, err := manager.Await(ctx, (*sm.Snapshot).Configured); err != nil {
		return err
	}
	return manager.RotateSecret(ctx, keys.dismiss...)
}

func rotateIfAsked(ctx context.Context, d *Daemon) {
	if d.flags.keys.rotate {
		logOutcome(ctx, d.Log, "replacing the secret", rotateSecret(ctx, d.manager, &d.flags.keys))
	}
}

// seeToKeys does what --once has to about the keys, once the manager is master.
func seeToKeys(ctx context.Context, manager *sm.Manager, keys *keyFlags) error {
	lockedOut := func(problem sm.Problem) bool { return errors.Is(problem, sm.ErrLockedOut) }
	limited, cancel := context.WithTimeout(ctx, leaseWait)
	defer cancel()
	// If the wait is in vain, the snapshot holds the problems.
	_, _ = manager.Await(limited, func(s *sm.Snapshot) bool {
		return !keys.remove || !slices.ContainsFunc(s.Problems(), lockedOut)
	})
	if !keys.rotate {
		return nil
	}
	if err := rotateSecret(ctx, manager, keys); !errors.As(err, new(*sm.DegradedError)) {
		return err
	}
	return nil
}
