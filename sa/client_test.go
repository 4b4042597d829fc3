package sa_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/umad"
)

func silent(message) []byte       { return nil }
func emptyTable(m message) []byte { return m.table(0) }

func TestZeroCanBeAskedFor(t *testing.T) {
	client, port := start(t, sa.Options{Key: 7}, emptyTable)
	query := sa.PathQuery{SLID: 9, DLID: 18, SL: new(mad.SL(0)), MTU: sa.GreaterThan(mad.MTU1024)}
	paths, err := client.Paths(t.Context(), query)
	require.NoError(t, err)
	assert.Empty(t, paths)

	sent := port.take()[0]
	assert.Equal(t, umad.Address{LID: firstSM, QP: mad.QP1, SL: 3, PKeyIndex: 5}, sent.to)
	assert.Equal(t, mad.Key(7), sent.Key)
	assert.Equal(t, mad.ComponentMask(1<<4|1<<5|1<<12|1<<15|1<<16|1<<17), sent.ComponentMask)
	assert.Equal(t, mad.PathRecord{SLID: 9, DLID: 18, NumPaths: 127, MTU: mad.MTU1024}, decode[mad.PathRecord](sent))
}

func TestValuesThatDoNotFitAreNotSent(t *testing.T) {
	client, port := start(t, sa.Options{}, emptyTable)
	_, err := client.Paths(t.Context(), sa.PathQuery{SL: new(mad.SL(16))})
	assert.EqualError(t, err, "GetTable PathRecord: SL cannot hold 16")
	_, err = client.Nodes(t.Context(), sa.NodeQuery{Description: strings.Repeat("x", 65)})
	assert.ErrorContains(t, err, "longer than 64 bytes")
	_, err = client.MultiPaths(t.Context(), sa.MultiPathQuery{SGIDs: []mad.GID{localGID}})
	assert.ErrorContains(t, err, "1 sources and 0 destinations")
	_, err = client.Do(t.Context(), sa.Request{Method: mad.MethodGet})
	assert.ErrorContains(t, err, "no attribute")
	assert.Empty(t, port.take())
}

func TestTables(t *testing.T) {
	links := func(n int) (all []mad.Attribute) {
		for i := range n {
			all = append(all, &mad.LinkRecord{FromLID: mad.LID(i + 1)})
		}
		return all
	}
	withoutRMPP := func(data []byte) []byte { data[26] = 0; return mad.Pad(data) }
	for name, c := range map[string]struct {
		noRMPP bool
		answer func(message) []byte
		want   int
		err    error
	}{
		"long":              {false, func(m message) []byte { return m.table(8, links(5000)...) }, 5000, nil},
		"longer records":    {false, func(m message) []byte { return m.table(24, links(3)...) }, 3, nil},
		"one whole MAD":     {false, func(m message) []byte { return m.table(8, links(25)...) }, 25, nil},
		"padded":            {false, func(m message) []byte { return withoutRMPP(m.table(8, links(2)...)) }, 2, nil},
		"no records":        {false, func(m message) []byte { return m.refuse(mad.StatusNoRecords) }, 0, nil},
		"refused":           {false, func(m message) []byte { return m.refuse(mad.StatusRequestDenied) }, 0, mad.StatusRequestDenied},
		"torn":              {false, func(m message) []byte { return m.table(8, links(2)...)[:68] }, 0, mad.ErrShort},
		"no stride":         {false, func(m message) []byte { return append(m.table(0), 1) }, 0, mad.ErrShort},
		"short, in one MAD": {true, func(m message) []byte { return m.table(8, links(24)...) }, 24, nil},
		"cut":               {true, func(m message) []byte { return m.table(8, links(40)...)[:mad.Size] }, 25, sa.ErrIncomplete},
	} {
		t.Run(name, func(t *testing.T) {
			client, port := start(t, sa.Options{}, c.answer)
			port.change(func() { port.info.NoRMPP = c.noRMPP })
			got, err := client.Links(t.Context(), sa.LinkQuery{})
			require.ErrorIs(t, err, c.err)
			require.Len(t, got, c.want)
			for i, link := range got {
				require.Equal(t, mad.LID(i+1), link.FromLID)
			}
		})
	}
}

func TestSwitchInfoWithoutItsReservedTail(t *testing.T) {
	want := mad.SwitchInfoRecord{LID: 4, Info: mad.SwitchInfo{LinearFDBTop: 9, MulticastFDBTop: 0xc001}}
	client, _ := start(t, sa.Options{}, func(m message) []byte { return m.table(24, &want, &want) })
	got, err := client.Switches(t.Context(), sa.SwitchQuery{})
	require.NoError(t, err)
	assert.Equal(t, []mad.SwitchInfoRecord{want, want}, got)
}

func TestLongMultiPathRequest(t *testing.T) {
	client, port := start(t, sa.Options{}, func(m message) []byte { return m.table(64, &mad.PathRecord{DLID: 3}) })
	query := sa.MultiPathQuery{SGIDs: []mad.GID{localGID}, DGIDs: slices.Repeat([]mad.GID{{15: 1}}, 20)}
	paths, err := client.MultiPaths(t.Context(), query)
	require.NoError(t, err)
	assert.Equal(t, []mad.PathRecord{{DLID: 3}}, paths)
	sent := port.take()[0]
	assert.True(t, sent.RMPP.Active)
	assert.Len(t, sent.data, 24+21*16)

	port.change(func() { port.info.NoRMPP = true })
	_, err = sa.NewClient(client.Conn()).MultiPaths(t.Context(), query)
	assert.ErrorContains(t, err, "need RMPP")
}

func TestBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		free := time.Now().Add(2 * time.Second)
		client, port := start(t, sa.Options{}, func(m message) []byte {
			if time.Now().Before(free) {
				return m.refuse(mad.StatusBusy)
			}
			return m.echo()
		})
		_, err := client.ClassPortInfo(t.Context())
		require.NoError(t, err)
		assert.InDelta(t, 12, len(port.take()), 4, "the pauses grow")

		free = time.Now().Add(time.Hour)
		began := time.Now()
		_, err = client.ClassPortInfo(t.Context())
		assert.ErrorIs(t, err, mad.StatusBusy)
		assert.InDelta(t, 4, time.Since(began).Seconds(), 0.5)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = client.ClassPortInfo(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestFollowsTheManager(t *testing.T) {
	for name, c := range map[string]struct {
		former func(message) []byte
		delay  time.Duration
	}{
		"silent": {silent, sa.DefaultTimeout},
		"exited": {func(m message) []byte { return m.refuse(mad.StatusUnsupportedAttribute) }, 0},
		"busy":   {func(m message) []byte { return m.refuse(mad.StatusBusy) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				master := firstSM
				client, port := start(t, sa.Options{}, func(m message) []byte {
					if m.to.LID != master {
						return c.former(m)
					}
					return m.echo()
				})
				for range 3 {
					_, err := client.ClassPortInfo(t.Context())
					require.NoError(t, err)
				}
				assert.Equal(t, 1, port.infoReads, "the SM LID is cached")

				master = secondSM
				port.moveManager(secondSM)
				began := time.Now()
				_, err := client.ClassPortInfo(t.Context())
				require.NoError(t, err)
				assert.Equal(t, c.delay, time.Since(began))
			})
		})
	}
}

func TestLateAnswerCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, port := start(t, sa.Options{}, silent)
		time.AfterFunc(2500*time.Millisecond, func() { port.inbox <- umad.Packet{Data: port.take()[0].echo()} })
		_, err := client.ClassPortInfo(t.Context())
		assert.NoError(t, err)
	})
}

func TestFixedLID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, port := start(t, sa.Options{LID: 77, Attempts: 2, Timeout: time.Millisecond}, silent)
		port.moveManager(0)
		_, err := client.Service(t.Context(), sa.ServiceQuery{Name: "x"})
		assert.ErrorIs(t, err, umad.ErrTimeout)
		assert.EqualError(t, err, "Get ServiceRecord at LID 77: no response to 2 attempts of 1ms")
		assert.Len(t, port.take(), 2)
	})
}

func TestNoManagerYet(t *testing.T) {
	client, port := start(t, sa.Options{}, message.echo)
	port.moveManager(0)
	_, err := client.Path(t.Context(), sa.PathQuery{DLID: 2})
	assert.ErrorIs(t, err, sa.ErrNoManager)
	port.moveManager(firstSM)
	path, err := client.Path(t.Context(), sa.PathQuery{DLID: 2})
	require.NoError(t, err)
	assert.Equal(t, localGID, path.SGID)
}

func TestRefusedAlias(t *testing.T) {
	client, port := start(t, sa.Options{}, func(m message) []byte { clear(m.data[8:]); return m.echo() })
	_, err := client.SetAlias(t.Context(), 9, 10, 0xabc)
	assert.ErrorIs(t, err, sa.ErrAliasRefused)
	sent := port.take()[0]
	assert.Equal(t, mad.ComponentMask(3|1<<6), sent.ComponentMask)
	assert.EqualValues(t, 1, decode[mad.GUIDInfoRecord](sent).Block)
}

func FuzzAnswer(f *testing.F) {
	f.Add(false, message{}.table(8, &mad.LinkRecord{FromLID: 1})[24:])
	f.Add(true, message{}.table(24, &mad.SwitchInfoRecord{LID: 1})[24:])
	f.Fuzz(func(t *testing.T, noRMPP bool, tail []byte) {
		client, port := start(t, sa.Options{}, func(m message) []byte { return append(m.echo()[:24], tail...) })
		port.change(func() { port.info.NoRMPP = noRMPP })
		switches, err := client.Switches(t.Context(), sa.SwitchQuery{})
		assert.LessOrEqual(t, 24*len(switches), len(tail))
		assert.True(t, err == nil || errors.Is(err, mad.ErrShort) || errors.Is(err, sa.ErrIncomplete), "%v", err)
		_, err = client.ClassPortInfo(t.Context())
		if len(tail) < 32+72 {
			assert.ErrorIs(t, err, mad.ErrShort)
		}
	})
}
