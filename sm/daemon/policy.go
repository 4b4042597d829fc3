package daemon

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/umad"
)

// parseRemedy reads the value of --remedy. Without --accept a remedy is only shown, which is a dry run.
func (f *flags) parseRemedy() error {
	name, list, limited := strings.Cut(f.remedyName, "=")
	var keys []mad.PKey
	switch {
	case f.remedyName == "" && f.accept != "":
		return Usagef("--accept needs --remedy")
	case f.remedyName == "":
		return nil
	case f.accept != "" && f.dryRun:
		return Usagef("--accept changes the subnet, and --dry-run does not: give one of them")
	case f.remedyName == "adopt":
		f.remedy = sm.AdoptPorts()
	case f.remedyName == "apply":
		f.remedy = sm.ApplyPolicy()
	case name != "drop":
		return Usagef("--remedy wants adopt, apply, drop or drop=KEY,KEY")
	case limited:
		for text := range strings.SplitSeq(list, ",") {
			key, err := mad.ParsePKey(text)
			if err != nil {
				return Usagef("--remedy: %w", err)
			}
			keys = append(keys, key)
		}
		fallthrough
	default:
		f.remedy = sm.DropEdits(keys...)
	}
	// A remedy that stayed in a unit file would overrule a later hold.
	f.dryRun, f.once = f.accept == "", f.accept != ""
	return nil
}

// access is an [sm.Access], as --remedy --json shows it.
type access struct {
	Partition mad.PKey `json:"partition"`
	Member    string   `json:"member"`
	Absent    bool     `json:"absent"`
}

func accesses(list []sm.Access) []access {
	shown := make([]access, len(list))
	for i, a := range list {
		shown[i] = access{a.Partition, a.Member.String(), a.Absent}
	}
	return shown
}

func previewRemedy(ctx context.Context, out *output, progress *statusLine, f *flags, conn *umad.Conn, config sm.Config) error {
	progress.set("reading the subnet")
	proposal, err := sm.DryRunRemedy(ctx, conn, config, f.remedy)
	progress.set("")
	if err != nil {
		return err
	}
	return printProposal(out, proposal)
}

// printProposal leaves nobody out, since an operator decides by these lists.
func printProposal(out *output, proposal *sm.Proposal) error {
	admitted, cutOff := accesses(proposal.Admitted), accesses(proposal.CutOff)
	if out.json {
		return out.printJSON(struct {
			ID       string   `json:"id"`
			Admitted []access `json:"admitted"`
			CutOff   []access `json:"cut_off"`
		}{proposal.ID, admitted, cutOff})
	}
	list := func(verb string, accesses []access) {
		for _, a := range accesses {
			note := ""
			if a.Absent {
				note = " (not a port in use)"
			}
			fmt.Fprintf(out, "%s: %s in partition %v%s\n", verb, a.Member, a.Partition, note)
		}
	}
	list("admits", admitted)
	list("cuts off", cutOff)
	_, err := fmt.Fprintf(out, "%d admitted, %d cut off. To carry this out, stop the managers and add --accept %s\n", len(admitted), len(cutOff), proposal.ID)
	return err
}

// acceptRemedy shows the proposal again if it is out of date.
func acceptRemedy(ctx context.Context, manager *sm.Manager, out *output, f *flags) error {
	err := manager.Accept(sm.WithActor(ctx, "--remedy"), f.remedy, f.accept)
	if errors.Is(err, sm.ErrProposalOutdated) {
		proposal, failure := manager.Propose(ctx, f.remedy)
		if failure == nil {
			failure = printProposal(out, proposal)
		}
		return errors.Join(err, failure)
	}
	// The summary names the ports that do not hold the result.
	if errors.As(err, new(*sm.DegradedError)) && !errors.Is(err, sm.ErrStoreUnavailable) {
		return nil
	}
	return err
}

// storedPolicy is what --check shows of a Store.
type storedPolicy struct {
	Revision uint64 `json:"revision"`
	// Edits has a sentence for each partition that is not just as the file has it.
	Edits []string `json:"edits"`
}

// checkStored compares the files with the stored policy. It returns nil if there is no Store.
func checkStored(ctx context.Context, d *Daemon) (_ *storedPolicy, warnings []error, err error) {
	files, err := d.loader.Load()
	if err != nil {
		return nil, nil, err
	}
	files.Config.Store, err = storeToCheck(d, files.Port)
	if err != nil || files.Config.Store == nil {
		return nil, nil, err
	}
	policy, err := sm.ReadPolicy(ctx, files.Config, files.Port)
	if err != nil {
		return nil, nil, err
	}
	stored := &storedPolicy{Revision: policy.Revision(), Edits: []string{}}
	for _, key := range policy.Edited() {
		stored.Edits = append(stored.Edits, describeOrigin(key, policy.Origin(key)))
	}
	return stored, policy.Warnings(), nil
}

// storeToCheck opens no port. Unless the options name one, it takes the state directory of this host if there is just one.
func storeToCheck(d *Daemon, port mad.GUID) (sm.Store, error) {
	if d.StoreToCheck != nil {
		store, err := d.StoreToCheck()
		if store != nil || err != nil {
			return store, err
		}
	}
	dir := d.flags.stateDir
	switch {
	case dir != "":
	case d.simulated():
		return nil, nil
	case port != 0:
		dir = filepath.Join(stateRoot, port.String())
	default:
		dirs, _ := filepath.Glob(filepath.Join(stateRoot, "0x*")) // fails only for a bad pattern
		if len(dirs) != 1 {
			return nil, nil
		}
		dir = dirs[0]
	}
	return d.openDir(dir)
}

func describeOrigin(key mad.PKey, origin sm.PartitionOrigin) string {
	var deeds []string
	switch {
	case origin.Removed:
		deeds = append(deeds, "removed it")
	case origin.Created:
		deeds = append(deeds, "created it")
	case origin.Changed:
		deeds = append(deeds, "changed its settings")
	}
	name := func(verb string, members []partition.Member, text func(partition.Member) string) {
		names := make([]string, len(members))
		for i, member := range members {
			names[i] = text(member)
		}
		if len(names) > 0 {
			deeds = append(deeds, fmt.Sprintf("%s %s (%s)", verb, textfile.Count(len(names), "member"), strings.Join(names, ", ")))
		}
	}
	name("set", origin.Written, partition.Member.String)
	name("removed", origin.Dropped, func(m partition.Member) string {
		port, _, _ := strings.Cut(m.String(), "=")
		return port
	})
	return fmt.Sprintf("partition %v: edits have %s", key, strings.Join(deeds, ", and "))
}
