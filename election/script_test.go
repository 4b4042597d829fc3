package election_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

// TestScenarios plays each paragraph of testdata/*.txt, whose language testdata/README.md describes.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for scenario := range strings.SplitSeq(strings.ReplaceAll(string(text), "\r", ""), "\n\n") {
			title, body, _ := strings.Cut(scenario, "\n")
			t.Run(filepath.Base(file)+"/"+strings.Trim(title, "# ."), func(t *testing.T) {
				for seed := range uint64(3) {
					s := &script{world: newWorld(t, seed)}
					for line := range strings.Lines(body) {
						s.play(strings.TrimSpace(line))
					}
				}
			})
		}
	}
}

type script struct {
	*world
	line  string
	words []string
	mark  int // checks read the log from here
}

func (s *script) require(ok bool, format string, args ...any) {
	if !ok {
		s.t.Fatalf("%s\nat %v: %s\n%s", s.line, s.now.Sub(s.start), fmt.Sprintf(format, args...), s.history())
	}
}

func (s *script) duration(word string) time.Duration {
	d, err := time.ParseDuration(word)
	s.require(err == nil, "%v", err)
	return d
}

func (s *script) option(name, otherwise string) string {
	for _, word := range s.words {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return otherwise
}

func (s *script) number(name, otherwise string) int {
	n, err := strconv.Atoi(s.option(name, otherwise))
	s.require(err == nil, "%v", err)
	return n
}

func (s *script) state(word string) (state mad.SMState) {
	s.require(state.UnmarshalText([]byte(word)) == nil, "unknown state")
	return state
}

func (s *script) logged(words []string) bool {
	text := " " + strings.Join(words, " ")
	return slices.ContainsFunc(s.log[s.mark:], func(line string) bool { return strings.Contains(line, "s"+text) })
}

func (s *script) play(line string) {
	if line == "" || line[0] == '#' {
		return
	}
	s.line, s.words = line, strings.Fields(line)
	switch args := s.words[1:]; s.words[0] {
	case "wait":
		s.run(s.duration(args[0]))
	case "within":
		s.require(s.runUntil(s.duration(args[0]), func() bool { return s.logged(args[1:]) }), "it did not happen")
	case "saw":
		s.require(s.logged(args), "it did not happen")
	case "never":
		s.require(!s.logged(args), "it happened")
	case "writers":
		var names []string
		for _, n := range s.writers() {
			names = append(names, nameOf(n.guid))
		}
		s.require(slices.Equal(names, slices.DeleteFunc(args, func(a string) bool { return a == "none" })), "they are %v", names)
	case "is":
		n := s.node(guidOf(args[0]))
		s.require(n.is(s.state(args[1])), "it is %v", n.machine.Role())
	case "reports":
		info := s.node(guidOf(args[0])).machine.Info()
		s.require(info.State == s.state(args[1]) && int(info.Priority) == s.number("priority", fmt.Sprint(info.Priority)), "it reports %+v", info)
	default:
		s.mark = len(s.log)
		s.disturb(s.words[0], guidOf(args[0]))
	}
}

func (s *script) disturb(verb string, guid mad.GUID) {
	switch n := s.node(guid); verb {
	case "start":
		config := election.Config{
			GUID: guid, Priority: mad.Priority(s.number("priority", "0")), MasterPriority: mad.Priority(s.number("master-priority", "0")),
			Key: new(mad.Key(s.number("key", "1"))), Inactive: slices.Contains(s.words, "not-active"),
			WarmUp: s.duration(s.option("warm-up", "0s")), PollInterval: s.duration(s.option("poll", "0s")),
		}
		if s.option("retries", "") != "" {
			config.PollRetries = new(s.number("retries", ""))
		}
		s.launch(config, slices.Contains(s.words, "foreign"))
	case "stub":
		info := mad.SMInfo{GUID: guid, State: s.state(s.words[2]), Priority: mad.Priority(s.number("priority", "0")), Key: mad.Key(s.number("key", "1"))}
		if n == nil {
			n = &node{guid: guid, foreign: true}
			s.add(n)
		}
		n.stub = &stub{info, s.option("handover", "obey")}
	case "kill":
		n.dead = true
	case "power-off":
		n.dead, n.unplugged = true, true
	case "pause":
		n.paused = true
	case "resume":
		s.resume(n)
	case "cut":
		n.side = 1
	case "heal":
		n.side = 0
		s.announce(n)
	case "break-path":
		n.broken[s.number("path", "")] = true
	default:
		s.on(n, func() { s.call(verb, n.machine) })
	}
}

func (s *script) call(verb string, m *election.Machine) {
	var err error
	switch verb {
	case "resign":
		r := election.Resignation{Leave: slices.Contains(s.words, "leave")}
		if to := s.option("to", ""); to != "" {
			r.To = guidOf(to)
		}
		err = m.Resign(s.now, r)
	case "set":
		err = m.SetPriority(s.now, mad.Priority(s.number("priority", "")))
	case "warmed":
		m.Warmed(s.now)
	case "busy", "idle":
		m.Progress(s.now, verb == "busy")
	case "port-down":
		m.PortDown(s.now)
	case "command":
		control := mad.SMControl(slices.Index([]string{"", "HANDOVER", "ACKNOWLEDGE", "DISABLE", "STANDBY", "DISCOVER"}, s.words[2]))
		sender := mad.SMInfo{State: s.state(s.option("claim", "master")), Key: mad.Key(s.number("key", "0"))}
		if from := s.option("from", ""); from != "" {
			sender.GUID = guidOf(from)
		}
		if _, status := m.Set(s.now, control, sender); status != mad.StatusOK {
			err = status
		}
	default:
		s.require(false, "unknown command")
	}
	s.require((err != nil) == slices.Contains(s.words, "fails"), "the error is %v", err)
}
