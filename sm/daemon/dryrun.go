package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/umad"
)

// plannedWrite is an [sm.Write], as --dry-run --json shows it.
type plannedWrite struct {
	Node      mad.GUID       `json:"node"`
	Port      mad.PortNumber `json:"port"`
	Attribute string         `json:"attribute"`
	Modifier  uint32         `json:"modifier"`
}

// Preview prints what a manager with that configuration would write to the subnet, and writes nothing.
func (d *Daemon) Preview(ctx context.Context, conn *umad.Conn, config sm.Config) error {
	d.progress.set("reading the subnet")
	preview, err := sm.DryRun(ctx, conn, config)
	d.progress.set("")
	if err != nil {
		return err
	}
	if len(preview.Problems) > 0 {
		err = exitStatus(ExitDegraded)
	}
	writes, totals := make([]plannedWrite, len(preview.Writes)), map[string]int{}
	for i, write := range preview.Writes {
		name := write.Attribute.Name(mad.ClassSMP)
		writes[i] = plannedWrite{write.Port.Node.GUID(), write.Port.Number, name, write.Modifier}
		totals[name]++
		if d.flags.verbose && !d.flags.json {
			fmt.Fprintf(d.stdout, "%v: Set(%s) modifier %#x\n", write.Port, name, write.Modifier)
		}
	}
	if d.flags.json {
		return errors.Join(err, d.printJSON(struct {
			Engine   string         `json:"engine"`
			Totals   map[string]int `json:"totals"`
			Writes   []plannedWrite `json:"writes"`
			Problems []string       `json:"problems"`
			Warnings []string       `json:"warnings"`
		}{preview.Engine, totals, writes, texts(preview.Problems), texts(preview.Warnings)}))
	}
	fmt.Fprintf(d.stdout, "as master, with routes by %s, this manager would send %s\n", preview.Engine, textfile.Count(len(writes), "Set"))
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(d.stdout, "%8d %s\n", totals[name], name)
	}
	d.list("problem", texts(preview.Problems))
	d.list("warning", texts(preview.Warnings))
	return err
}
