package simserver

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
)

// action gets as many arguments as its command's synopsis has words.
type action func(s *Server, args []string, out io.Writer) error

var commands = []struct {
	name, synopsis, about string
	run                   action
}{
	{"unlink", "PORT", "pull the cable", onPorts((*testfabric.Fabric).Cut)},
	{"relink", "PORT", "plug it in again", onPorts((*testfabric.Fabric).Restore)},
	{"link", "PORT PORT", "lay a new cable", link},
	{"degrade", "PORT WIDTH SPEED", "retrain the link at no more than, say, 1x SDR", degrade},
	{"count", "PORT COUNTER N", "add to a counter, such as symbol_errors", count},
	{"decay", "PORT RATE TIME", "receive at a raw error rate that rises tenfold in each TIME, as in 1e-8 10m; 0 keeps it", decay},
	{"interfere", "RATE", "add to the raw error rate of every link", interfere},
	{"firmware", "NODE VERSION", "report a firmware version, such as 28.39.1002", firmware},
	{"heat", "NODE CELSIUS", "report a temperature", heat},
	{"silence", "NODE", "hang the node, with its links up", onNode((*testfabric.Fabric).Silence)},
	{"revive", "NODE", "end its silence", onNode((*testfabric.Fabric).Revive)},
	{"poweroff", "NODE", "switch it off", onNode((*testfabric.Fabric).PowerOff)},
	{"reboot", "NODE", "switch it off and on", onNode((*testfabric.Fabric).Reboot)},
	{"loss", "PERCENT", "lose that share of all packets", loss},
	{"attached", "", "list the programs", attached},
	{"violations", "", "list the requests that hardware would refuse", violations},
}

func onNode(do func(*testfabric.Fabric, *topology.Node)) action {
	return func(s *Server, args []string, _ io.Writer) error {
		node, err := s.parseNode(args[0])
		if err == nil {
			do(s.Fabric, node)
		}
		return err
	}
}

func onPorts(do func(*testfabric.Fabric, *topology.Port)) action {
	return func(s *Server, args []string, _ io.Writer) error {
		ports, err := s.parsePorts(args[0])
		for _, port := range ports {
			do(s.Fabric, port)
		}
		return err
	}
}

func link(s *Server, args []string, _ io.Writer) error {
	a, errA := s.parsePorts(args[0])
	b, errB := s.parsePorts(args[1])
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	if len(a) != 1 || len(b) != 1 {
		return errors.New("a cable has one port at each end, such as leaf000[5]")
	}
	s.Fabric.Cable(a[0], b[0])
	return nil
}

func degrade(s *Server, args []string, out io.Writer) error {
	width, errWidth := mad.ParseWidth(args[1])
	speed, errSpeed := mad.ParseSpeed(args[2])
	if err := cmp.Or(errWidth, errSpeed); err != nil {
		return err
	}
	return onPorts(func(f *testfabric.Fabric, p *topology.Port) { f.Degrade(p, width, speed) })(s, args, out)
}

func count(s *Server, args []string, out io.Writer) error {
	counter, err := counters.ParseCounter(args[1])
	if err != nil {
		return err
	}
	n, err := strconv.ParseUint(args[2], 0, 64)
	if err != nil {
		return fmt.Errorf("invalid amount %s: want a whole number from 0 up", textfile.Quote(args[2]))
	}
	return onPorts(func(f *testfabric.Fabric, p *topology.Port) { f.Count(p, counter, n) })(s, args, out)
}

func loss(s *Server, args []string, _ io.Writer) error {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(args[0], "%"), 64)
	if inRange := percent >= 0 && percent <= 100; err != nil || !inRange {
		return fmt.Errorf("invalid share %s: want 0 to 100", textfile.Quote(args[0]))
	}
	s.Fabric.SetFaults(testfabric.Faults{Loss: percent / 100})
	return nil
}

func attached(s *Server, _ []string, out io.Writer) error {
	var text strings.Builder
	s.mu.Lock()
	s.dropDead()
	for _, slot := range slices.Sorted(maps.Keys(s.clients)) {
		c, role := s.clients[slot], "program"
		if c.role != nil {
			role = "subnet manager"
		}
		fmt.Fprintf(&text, "%s at %v\n", role, c.port)
	}
	s.mu.Unlock()
	_, err := io.WriteString(out, text.String())
	return err
}

func violations(s *Server, _ []string, out io.Writer) error {
	for _, violation := range s.Fabric.Violations() {
		fmt.Fprintln(out, violation)
	}
	return nil
}
