package simserver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

// Prompt is ibsim's.
const Prompt = "sim> "

// Console runs the commands that it reads from in. It returns true at "quit", and false when in ends.
// As with ibsim, a command that works prints nothing and one that fails prints a line that starts with "#".
func (s *Server) Console(in io.Reader, out io.Writer) (quit bool) {
	lines := bufio.NewScanner(in)
	for fmt.Fprint(out, Prompt); lines.Scan(); fmt.Fprint(out, Prompt) {
		words := word.FindAllString(lines.Text(), -1)
		switch {
		case len(words) == 0 || strings.HasPrefix(words[0], "#"):
		case strings.EqualFold(words[0], "quit"):
			return true
		case strings.EqualFold(words[0], "help"):
			fmt.Fprint(out, Help())
		default:
			if err := s.execute(words[0], words[1:], out); err != nil {
				fmt.Fprintln(out, "#", textfile.Printable(err.Error()))
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		fmt.Fprint(out, "# the line is too long, and the console is closed")
	}
	fmt.Fprintln(out)
	return false
}

// word matches up to the next space that is not within quotes.
var word = regexp.MustCompile(`(?:"[^"]*"|\S)+`)

func (s *Server) execute(name string, args []string, out io.Writer) error {
	var known []string
	for _, c := range commands {
		known = append(known, c.name)
		if !strings.EqualFold(name, c.name) {
			continue
		}
		if len(args) != len(strings.Fields(c.synopsis)) {
			return fmt.Errorf("usage: %s", strings.TrimSpace(c.name+" "+c.synopsis))
		}
		return c.run(s, args, out)
	}
	return fmt.Errorf("unknown command %s%s", textfile.Quote(name), textfile.Suggest(name, append(known, "help", "quit")...))
}

// Help describes the console's commands.
func Help() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, c := range commands {
		fmt.Fprintf(table, "  %s %s\t%s\n", c.name, c.synopsis, c.about)
	}
	fmt.Fprint(table, "  help\tshow this\n  quit\tstop the simulator\n")
	_ = table.Flush()
	return text.String() + `A NODE is a description, in quotes if it has spaces, a host's name or a GUID.
A PORT is NODE[NUMBER], as in leaf000[5]. NODE alone stands for each of its cabled ports.
`
}

var portSyntax = regexp.MustCompile(`^(.+)\[(\d+)\]$`)

func (s *Server) parseNode(text string) (*topology.Node, error) {
	return s.node(strings.TrimSuffix(strings.TrimPrefix(text, `"`), `"`))
}

func (s *Server) parsePorts(text string) ([]*topology.Port, error) {
	match := portSyntax.FindStringSubmatch(text)
	if match != nil {
		text = match[1]
	}
	node, err := s.parseNode(text)
	if err != nil {
		return nil, err
	}
	if match == nil {
		var cabled []*topology.Port
		for port := range node.Links() {
			cabled = append(cabled, port)
		}
		return cabled, nil
	}
	number, err := strconv.ParseUint(match[2], 10, 8)
	if port := node.Port(mad.PortNumber(number)); err == nil && number != 0 && port != nil {
		return []*topology.Port{port}, nil
	}
	return nil, fmt.Errorf("%v has ports 1 to %d", node, node.Info.NumPorts)
}
