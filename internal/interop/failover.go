package interop

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

// Contender says how to run one of several subnet managers.
type Contender struct {
	// OpenSM runs that in the place of refsm.
	OpenSM bool
	// Program, if set, is another build of refsm to run.
	Program  string
	Node     string
	Priority int
	// Config holds lines of opensm.conf, and Flags further flags.
	Config, Flags []string
	// Limit is that of [Command].
	Limit time.Duration
}

// Manager is a running [Contender].
type Manager struct {
	*Process
	Contender
}

// StartManager starts a manager with a new state folder.
func (s *Sim) StartManager(c Contender) *Manager {
	s.t.Helper()
	args, m := append([]string{"-p", strconv.Itoa(c.Priority)}, c.Flags...), &Manager{Contender: c}
	if c.OpenSM {
		m.Process = s.StartOpenSM(OpenSM{Node: c.Node, Args: args, Config: c.Config})
	} else {
		for _, line := range c.Config {
			args = append(args, "--set", strings.Replace(line, " ", "=", 1))
		}
		program := c.Program
		if program == "" {
			program = Build(s.t, "refsm")
		}
		m.Process = s.Start(c.Node, program, append(args, "--ibsim", "--state-dir", s.t.TempDir())...)
	}
	m.limit = cmp.Or(c.Limit, m.limit)
	return m
}

// AwaitUp waits until the manager has brought the subnet up as master.
func (m *Manager) AwaitUp() {
	m.t.Helper()
	m.Await("SUBNET UP")
}

// AwaitStandby waits until the manager is as ready to take over as it gets.
func (m *Manager) AwaitStandby() {
	m.t.Helper()
	if m.OpenSM {
		m.Await("Entering STANDBY state")
	} else {
		m.Await("the standby is warm")
	}
}

// Subnet is what a change of master should leave alone, by port GUID.
type Subnet struct {
	LIDs   map[mad.GUID]mad.LID
	PKeys  map[mad.GUID][]mad.PKey
	Routes map[mad.GUID][]byte
}

// ReadSubnet reads the devices themselves.
func ReadSubnet(ctx context.Context, conn *umad.Conn) (Subnet, error) {
	client := smp.NewClient(conn)
	fabric, failure := topology.Discover(ctx, client)
	if failure != nil {
		return Subnet{}, failure
	}
	s, ends := Subnet{map[mad.GUID]mad.LID{}, map[mad.GUID][]mad.PKey{}, map[mad.GUID][]byte{}}, slices.Collect(fabric.EndPorts())
	var mu sync.Mutex
	err := client.Each(ctx, len(ends), func(i int) {
		end, top := ends[i], int(ends[i].Node.Switch.LinearFDBTop)
		keys, err := client.PKeys(ctx, end.Route(), 0, int(end.Node.Info.PartitionCap))
		var routes []byte
		for end.Node.IsSwitch() && len(routes) <= top && err == nil {
			var block mad.LinearForwardingTable
			err = client.Get(ctx, end.Route(), uint32(len(routes)/len(block.Ports)), &block)
			routes = append(routes, block.Ports[:min(len(block.Ports), top+1-len(routes))]...)
		}
		mu.Lock()
		defer mu.Unlock()
		s.LIDs[end.GUID], s.PKeys[end.GUID], s.Routes[end.GUID], failure = end.LID(), keys, routes, cmp.Or(failure, err)
	})
	return s, errors.Join(err, failure)
}

// Changes counts the LIDs, P_Key tables and forwarding entries that differ in later.
func (s Subnet) Changes(later Subnet) (changes int) {
	for guid, lid := range s.LIDs {
		if later.LIDs[guid] != lid || !slices.Equal(later.PKeys[guid], s.PKeys[guid]) {
			changes++
		}
		for lid, exit := range s.Routes[guid] {
			if routes := later.Routes[guid]; lid >= len(routes) || routes[lid] != exit {
				changes++
			}
		}
	}
	return changes
}

// Masters counts the end ports by their SM LID.
func Masters(ctx context.Context, conn *umad.Conn) (map[mad.LID]int, error) {
	fabric, err := topology.Discover(ctx, smp.NewClient(conn))
	if err != nil {
		return nil, err
	}
	masters := map[mad.LID]int{}
	for end := range fabric.EndPorts() {
		masters[end.Info.MasterSMLID]++
	}
	return masters, nil
}

// AwaitAnswers has a host ask for paths until it gets one from a master other than the one at
// old. It returns that master's LID, and the longest time for which the host had no answer.
func AwaitAnswers(ctx context.Context, host *umad.Conn, old mad.LID) (master mad.LID, longestGap time.Duration, err error) {
	for last := time.Now(); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		port, err := host.Info()
		if err != nil {
			return 0, 0, err
		}
		// A frozen or idle manager is not waited for long, since ibsim has no timers.
		client := sa.Options{LID: port.SMLID, Timeout: 25 * time.Millisecond, Attempts: 1}.NewClient(host)
		if _, err := client.Path(ctx, sa.PathQuery{SLID: port.LID, DLID: port.SMLID}); err != nil {
			continue
		}
		longestGap, last = max(longestGap, time.Since(last)), time.Now()
		if port.SMLID != old {
			return port.SMLID, longestGap, nil
		}
	}
	return 0, 0, context.Cause(ctx)
}
