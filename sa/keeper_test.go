package sa_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/umad"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

type kept interface {
	Err() error
	Close(context.Context) error
}

func TestKeptAcrossManagers(t *testing.T) {
	for name, open := range map[string]func(context.Context, *sa.Client) (kept, error){
		"service": func(ctx context.Context, c *sa.Client) (kept, error) {
			return c.Register(ctx, mad.ServiceRecord{ID: 1})
		},
		"group": func(ctx context.Context, c *sa.Client) (kept, error) {
			return c.StayJoined(ctx, sa.JoinRequest{MGID: mad.GID{0xff}})
		},
		"notices": func(ctx context.Context, c *sa.Client) (kept, error) { return c.Subscribe(ctx, sa.NoticeFilter{}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, port := start(t, sa.Options{}, message.echo)
				ctx, cancel := context.WithCancel(t.Context())
				held, err := open(ctx, client)
				cancel()
				require.NoError(t, err)
				first := port.take()[0]
				pass(59 * time.Second)
				assert.Empty(t, port.take())
				pass(2 * time.Second)
				assert.Len(t, port.take(), 1, "a restart on the same LID cannot be seen")

				port.change(func() { port.info.SMLID, port.answer = secondSM, silent })
				pass(10 * time.Second)
				assert.ErrorIs(t, held.Err(), umad.ErrTimeout)
				port.change(func() { port.answer, port.sent = message.echo, nil })
				pass(2 * time.Second)
				assert.NoError(t, held.Err())
				again := port.take()
				require.Len(t, again, 1)
				assert.Equal(t, secondSM, again[0].to.LID)
				assert.Equal(t, first.data, again[0].data)

				require.NoError(t, held.Close(t.Context()))
				require.NoError(t, held.Close(t.Context()))
				pass(time.Hour)
				last := port.take()
				require.Len(t, last, 1)
				assert.True(t, last[0].Method == mad.MethodDelete || decode[mad.InformInfo](last[0]).Subscribe == 0)
			})
		})
	}
}

func TestLeaseNeverLapses(t *testing.T) {
	for _, lease := range []uint32{1, 2, 10, 100} {
		synctest.Test(t, func(t *testing.T) {
			expiry := time.Now()
			client, _ := start(t, sa.Options{}, func(m message) []byte {
				assert.False(t, time.Now().After(expiry), "a lease of %d s lapsed", lease)
				expiry = time.Now().Add(time.Duration(lease) * time.Second * 2 / 3)
				return m.echo()
			})
			registration, err := client.Register(t.Context(), mad.ServiceRecord{Lease: lease})
			require.NoError(t, err)
			pass(5 * time.Minute)
			require.NoError(t, registration.Close(t.Context()))
		})
	}
}

func TestKeeperEndsWithThePort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := start(t, sa.Options{}, message.echo)
		registration, err := client.Register(t.Context(), mad.ServiceRecord{})
		require.NoError(t, err)
		require.NoError(t, client.Conn().Close())
		synctest.Wait()
		assert.ErrorIs(t, registration.Err(), umad.ErrClosed)
	})
}

func TestRejoinsTheGroupThatTheSANamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		chosen := mad.GID{0xff, 0x12, 0xa0, 0x1b}
		client, port := start(t, sa.Options{}, func(m message) []byte {
			answer := m.echo()
			copy(answer[mad.SAHeaderSize:], chosen[:])
			return answer
		})
		member, err := client.StayJoined(t.Context(), sa.JoinRequest{Create: &sa.GroupSettings{}})
		require.NoError(t, err)
		assert.Equal(t, chosen, member.Record().MGID)
		port.moveManager(secondSM)
		pass(time.Second)
		want := mad.MCMemberRecord{MGID: chosen, PortGID: localGID, PKey: 0xffff, JoinState: mad.JoinFull}
		assert.Equal(t, want, decode[mad.MCMemberRecord](port.take()[1]))
	})
}

func (p *fakePort) report(from mad.LID, id uint64, trap mad.TrapNumber, gid mad.GID) {
	header := mad.SAHeader{Header: mad.NewHeader(mad.ClassSA, mad.MethodReport, mad.AttrNotice, 0)}
	header.TransactionID = id
	notice := mad.ReportedNotice{Notice: mad.NewGIDNotice(trap, from, gid)}
	p.inbox <- umad.Packet{Addr: umad.Address{LID: from}, Data: mad.Pad(notice.Append(header.Append(nil)))}
	synctest.Wait()
}

func TestReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, port := start(t, sa.Options{}, message.echo)
		created := []mad.TrapNumber{mad.TrapGroupCreated}
		all, err := client.Subscribe(t.Context(), sa.NoticeFilter{Traps: created})
		require.NoError(t, err)
		one, err := client.Subscribe(t.Context(), sa.NoticeFilter{Traps: created, GID: mad.GID{0xff, 2}})
		require.NoError(t, err)
		port.take()

		port.report(firstSM, 1, mad.TrapGroupCreated, mad.GID{0xff, 1})
		port.report(firstSM, 1, mad.TrapGroupCreated, mad.GID{0xff, 1}) // repeated
		port.report(firstSM, 2, mad.TrapGroupDeleted, mad.GID{0xff, 1}) // not asked for
		port.report(44, 3, mad.TrapGroupCreated, mad.GID{0xff, 2})      // not from the manager
		port.report(firstSM, 4, mad.TrapGroupCreated, mad.GID{0xff, 2})
		assert.Len(t, all.Notices(), 2)
		assert.Len(t, one.Notices(), 1)
		var acknowledged []uint64
		for _, m := range port.take() {
			assert.Equal(t, mad.MethodReportResp, m.Method)
			acknowledged = append(acknowledged, m.TransactionID)
		}
		assert.Equal(t, []uint64{1, 1, 2, 4}, acknowledged)

		require.NoError(t, one.Close(t.Context()))
		assert.Empty(t, port.take(), "the other subscription still needs the SA's record")
		for id := range uint64(cap(all.Notices())) {
			port.report(firstSM, 10+id, mad.TrapGroupCreated, mad.GID{0xff, 1})
		}
		assert.EqualValues(t, 2, all.Dropped())
		port.take()
		require.NoError(t, all.Close(t.Context()))
		assert.Len(t, port.take(), 1)
	})
}

func TestRefusedSubscriptionLeavesNothing(t *testing.T) {
	client, port := start(t, sa.Options{}, func(m message) []byte {
		if decode[mad.InformInfo](m).Trap == mad.TrapBadMKey {
			return m.refuse(mad.StatusInvalidRequest)
		}
		return m.echo()
	})
	_, err := client.Subscribe(t.Context(), sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapBadMKey, mad.TrapGIDInService}})
	require.ErrorIs(t, err, mad.StatusInvalidRequest)
	undo := decode[mad.InformInfo](port.take()[2])
	assert.Equal(t, mad.TrapGIDInService, undo.Trap)
	assert.Zero(t, undo.Subscribe)

	other, err := sa.NewClient(client.Conn()).Subscribe(t.Context(), sa.NoticeFilter{})
	require.NoError(t, err, "the port's handler is free again")
	assert.NoError(t, other.Close(t.Context()))
}

func FuzzReport(f *testing.F) {
	notice := mad.ReportedNotice{Notice: mad.NewGIDNotice(mad.TrapGroupCreated, firstSM, localGID)}
	f.Add(notice.Append(make([]byte, mad.SAHeaderSize-24)))
	f.Fuzz(func(t *testing.T, tail []byte) {
		synctest.Test(t, func(t *testing.T) {
			client, port := start(t, sa.Options{}, message.echo)
			subscription, err := client.Subscribe(t.Context(), sa.NoticeFilter{})
			require.NoError(t, err)
			header := mad.NewHeader(mad.ClassSA, mad.MethodReport, mad.AttrNotice, 0)
			port.inbox <- umad.Packet{Addr: umad.Address{LID: firstSM}, Data: append(header.Append(nil), tail...)}
			port.report(firstSM, 1, mad.TrapGIDInService, localGID)
			require.NoError(t, subscription.Close(t.Context()))
			var last mad.ReportedNotice
			for last = range subscription.Notices() {
			}
			assert.Equal(t, mad.TrapGIDInService, last.Trap, "a good report still arrives")
		})
	})
}
