package daemon

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/ibkit/ibkit/internal/textfile"
)

// output is where results go, and the form that the flags ask for.
type output struct {
	io.Writer
	json, verbose bool
}

func (o *output) printJSON(value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(o, "%s\n", textfile.PrintableJSON(text))
	}
	return err
}

// list prints the first lines of what may be a line for each port.
func (o *output) list(kind string, lines []string) {
	const shown = 20
	for i, line := range lines {
		if i == shown && !o.verbose {
			fmt.Fprintf(o, "and %s; -v shows all\n", textfile.Count(len(lines)-shown, "more "+kind))
			return
		}
		fmt.Fprintf(o, "%s: %s\n", kind, textfile.Printable(line))
	}
}
