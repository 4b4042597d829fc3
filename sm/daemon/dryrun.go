package daemon

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// plannedWrite is an [sm.Write], as --dry-run --json shows it.
type plannedWrite struct {
	Node      mad.GUID         `json:"node"`
	Port      mad.PortNumber   `json:"port"`
	Attribute string           `json:"attribute"`
	Modifier  uint32           `json:"modifier"`
	Changes   []sm.FieldChange `json:"changes"`
}

// printPreview returns [ExitDegraded] as an error if the subnet would have problems.
func printPreview(out *output, preview *sm.Preview) (err error) {
	if len(preview.Problems) > 0 {
		err = exitStatus(ExitDegraded)
	}
	totals := map[string]int{}
	for _, write := range preview.Writes {
		totals[write.Attribute.Name(mad.ClassSMP)]++
	}
	if out.json {
		return errors.Join(err, printPreviewJSON(out, preview, totals))
	}
	if out.verbose {
		printWrites(out, preview.Writes)
	}
	fmt.Fprintf(out, "as master, with routes by %s, this manager would send %s\n", preview.Engine, textfile.Count(len(preview.Writes), "Set"))
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(out, "%8d %s\n", totals[name], name)
	}
	out.list("change", summarizeChanges(preview.Writes))
	out.list("note", preview.Notes)
	out.list("problem", texts(preview.Problems))
	out.list("warning", texts(preview.Warnings))
	return err
}

func printPreviewJSON(out *output, preview *sm.Preview, totals map[string]int) error {
	writes := make([]plannedWrite, len(preview.Writes))
	for i, write := range preview.Writes {
		changes := append([]sm.FieldChange{}, write.Changes()...)
		writes[i] = plannedWrite{write.Port.Node.GUID(), write.Port.Number, write.Attribute.Name(mad.ClassSMP), write.Modifier, changes}
	}
	return out.printJSON(struct {
		Engine   string         `json:"engine"`
		Totals   map[string]int `json:"totals"`
		Writes   []plannedWrite `json:"writes"`
		Notes    []string       `json:"notes"`
		Problems []string       `json:"problems"`
		Warnings []string       `json:"warnings"`
	}{preview.Engine, totals, writes, append([]string{}, preview.Notes...), texts(preview.Problems), texts(preview.Warnings)})
}

func printWrites(out *output, writes []sm.Write) {
	lines := bufio.NewWriter(out)
	defer lines.Flush()
	for _, write := range writes {
		fmt.Fprintf(lines, "%v: Set(%s) modifier %#x\n", write.Port, write.Attribute.Name(mad.ClassSMP), write.Modifier)
		for _, change := range write.Changes() {
			fmt.Fprintf(lines, "    %s: %s -> %s\n", change.Field, cmp.Or(change.Old, "unknown"), change.New)
		}
	}
}

// summarizeChanges gives a line for each field that changes. It shows the values if they are the same everywhere.
// All entries of a table count as one field.
func summarizeChanges(writes []sm.Write) []string {
	type tally struct {
		first  sm.FieldChange
		count  int
		varies bool
	}
	tallies := map[string]*tally{}
	for _, write := range writes {
		for _, change := range write.Changes() {
			field, _, _ := strings.Cut(change.Field, "[")
			name := write.Attribute.Name(mad.ClassSMP) + "." + field
			t := tallies[name]
			if t == nil {
				t = &tally{first: change}
				tallies[name] = t
			}
			t.count++
			t.varies = t.varies || change.Old != t.first.Old || change.New != t.first.New
		}
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(tallies)) {
		t := tallies[name]
		line := name + " in " + textfile.Count(t.count, "place")
		if !t.varies {
			line += fmt.Sprintf(", from %s to %s", cmp.Or(t.first.Old, "unknown"), t.first.New)
		}
		lines = append(lines, line)
	}
	return lines
}
