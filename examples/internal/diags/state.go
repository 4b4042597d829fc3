package diags

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/smp"
)

// StateUsage describes the flag --state-dir, which names a directory for [ReadKeys].
const StateUsage = "take the keys of a protected fabric from the manager's state in `DIR`"

// ReadKeys returns the keys in a manager's state directory. mkey is the operator's own M_Key, or 0.
func ReadKeys(ctx context.Context, dir string, mkey mad.Key) (sm.Keys, error) {
	// To open a store would make the directory.
	entries, err := os.ReadDir(dir)
	if err == nil && !isState(entries) {
		err = fmt.Errorf("%s holds no state of a manager", dir)
	}
	if err != nil {
		return sm.Keys{}, fmt.Errorf("--state-dir: %w", err)
	}
	store, err := sm.OpenDirStore(dir)
	if err != nil {
		return sm.Keys{}, fmt.Errorf("--state-dir: %w", err)
	}
	return sm.ReadKeys(ctx, store, sm.KeyConfig{M: mkey})
}

func isState(entries []os.DirEntry) bool {
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == "values" })
}

// useState has the target's SMPs sent with the M_Key that a manager's state has for its port.
func (t *Target) useState(ctx context.Context, dir string, options smp.Options) error {
	keys, err := ReadKeys(ctx, dir, options.MKeys[0])
	if err != nil {
		return err
	}
	options.MKeys = keys.MKeys(0)
	node, err := options.NewClient(t.Client.Conn()).NodeInfo(ctx, t.Route)
	if err != nil {
		return err
	}
	options.MKeys = keys.MKeys(node.PortGUID)
	t.Client = options.NewClient(t.Client.Conn())
	return nil
}
