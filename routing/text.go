package routing

import (
	"fmt"
	"io"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/routing/internal/graph"
)

// Write writes the tables as "dump_fts -n" prints them, which OpenSM's file engine can also load.
func (t *Tables) Write(w io.Writer) error {
	const hex = "0123456789abcdef"
	var text []byte
	for s, node := range t.graph.Switches {
		text = fmt.Appendf(text[:0], "Unicast lids [0x0-0x%x] of switch Lid %d guid 0x%016x (%s):\n  Lid  Out   Destination\n       Port     Info \n",
			uint16(t.TopLID()), uint16(node.Ports[0].LID()), uint64(node.GUID()), textfile.Printable(node.Description))
		count := 0
		for lid, port := range t.graph.Row(t.entries, int32(s)) {
			if port != graph.NoPort {
				text = append(text, '0', 'x', hex[lid>>12], hex[lid>>8&15], hex[lid>>4&15], hex[lid&15],
					' ', '0'+port/100, '0'+port/10%10, '0'+port%10, ' ', '\n')
				count++
			}
		}
		if _, err := w.Write(fmt.Appendf(text, "%d valid lids dumped \n", count)); err != nil {
			return err
		}
	}
	return nil
}
