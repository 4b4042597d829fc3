package election_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]election.Config{
		"GUID is zero":    {},
		"priority 16":     {GUID: 1, Priority: 16},
		"priority 99":     {GUID: 1, MasterPriority: 99},
		"is negative":     {GUID: 1, WarmUp: -1},
		"under 10ms":      {GUID: 1, FailoverAfter: 300},
		"under 1ms":       {GUID: 1, PollInterval: 10000},
		"polling retries": {GUID: 1, PollRetries: new(-1)},
	} {
		_, err := election.New(config, time.Time{})
		require.ErrorContains(t, err, want)
	}
}

func TestReplies(t *testing.T) {
	var now time.Time
	m, err := election.New(election.Config{GUID: 7, Priority: 3}, now)
	require.NoError(t, err)
	first := m.Get(now)
	require.Equal(t, mad.SMInfo{GUID: 7, Key: 1, ActCount: 1, Priority: 3, State: mad.SMDiscovering}, first)

	reply, status := m.Set(now, mad.ControlHandover, mad.SMInfo{GUID: 9, State: mad.SMMaster})
	require.Equal(t, mad.StatusOK, status)
	require.Equal(t, mad.SMDiscovering, reply.State, "the state before the command")
	require.Greater(t, reply.ActCount, first.ActCount)
	require.Equal(t, mad.SMMaster, m.Get(now).State)
}

func TestAnswerFromAnotherPortIsDiscarded(t *testing.T) {
	var now time.Time
	m, err := election.New(election.Config{GUID: 7}, now)
	require.NoError(t, err)
	m.Discovered(now, []election.Found{{GUID: 7}, {GUID: 8}})
	poll := m.Actions()[1].(election.Request)

	m.Responded(now, poll, mad.SMInfo{GUID: 9, Key: 1, State: mad.SMMaster}, nil)
	require.Equal(t, []election.Peer{{GUID: 8}}, m.Peers())
	m.Responded(now, poll, mad.SMInfo{GUID: 8, Key: 1, State: mad.SMMaster, Priority: 2}, nil)
	require.Equal(t, []election.Peer{{GUID: 8, State: mad.SMMaster, Priority: 2, Answering: true}}, m.Peers())
	require.Equal(t, mad.GUID(8), m.Master())
}

// FuzzMachine feeds events in any order. The machine must not panic, spin, or give a lease to a non-master.
func FuzzMachine(f *testing.F) {
	f.Add([]byte("\x01\x07\x02\x02\x02\x03\x00\x40\x05\x02\x02\x82\x00\xff\x03\x01\x00\x20"))
	f.Fuzz(func(t *testing.T, events []byte) {
		now := time.Unix(1e9, 0)
		m, err := election.New(election.Config{GUID: 2, StuckAfter: time.Second, PollInterval: 50 * time.Millisecond}, now)
		require.NoError(t, err)
		requests := []election.Request{{}}
		for ; len(events) >= 2; events = events[2:] {
			arg := events[1]
			guid, flag := mad.GUID(arg>>2&3), arg&0x80 != 0
			info := mad.SMInfo{GUID: guid, Key: 1, State: mad.SMState(arg & 3), Priority: mad.Priority(arg >> 4 & 3)}
			switch events[0] % 10 {
			case 0:
				now = now.Add(time.Duration(arg) * time.Millisecond)
				m.Tick(now)
			case 1:
				m.Discovered(now, []election.Found{{GUID: guid, Paths: 2}, {GUID: mad.GUID(arg & 3)}})
			case 2:
				r := requests[max(0, len(requests)-1-int(guid))]
				info.GUID = r.Peer
				m.Responded(now, r, info, map[bool]error{true: mad.StatusInvalidValue}[flag])
			case 3:
				_, _ = m.Set(now, mad.SMControl(events[0]/10), info)
			case 4:
				m.Recognize(now, guid, flag)
			case 5:
				_ = m.Resign(now, election.Resignation{To: guid, Leave: flag})
			case 6:
				m.Progress(now, flag)
			case 7:
				m.PortDown(now)
			case 8:
				m.Trapped(now)
			case 9:
				require.NoError(t, m.SetPriority(now, info.Priority))
			}
			for _, action := range m.Actions() {
				if r, ok := action.(election.Request); ok {
					requests = append(requests, r)
				}
			}
			require.True(t, m.Deadline().After(now), "the deadline has passed")
			require.True(t, m.Lease().IsZero() || m.Info().State == mad.SMMaster)
		}
	})
}

func TestAMasterNeitherWaitsForTheUnprovenNorYieldsToTheBarred(t *testing.T) {
	now := time.Unix(1e9, 0)
	m, err := election.New(election.Config{GUID: 7}, now)
	require.NoError(t, err)
	m.Discovered(now, nil)
	m.Actions()

	m.Discovered(now, []election.Found{{GUID: 8, Unproven: true}})
	require.False(t, m.Lease().IsZero())
	poll := m.Actions()[0].(election.Request)

	m.Bar(now, 8, true)
	m.Responded(now, poll, mad.SMInfo{GUID: 8, Key: 1, State: mad.SMStandby, Priority: 15}, nil)
	require.Empty(t, m.Actions())
	require.Equal(t, mad.GUID(8), m.Heir())
	require.ErrorIs(t, m.Resign(now, election.Resignation{}), election.ErrNoStandby)

	m.Bar(now, 8, false)
	require.Equal(t, mad.ControlHandover, m.Actions()[0].(election.Request).Control)
}
