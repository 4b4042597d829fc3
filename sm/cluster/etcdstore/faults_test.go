//go:build interop

package etcdstore_test

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
)

// A member that is cut off from its peers keeps its connections, and so its turn for requests.
func TestMemberWithoutALeader(t *testing.T) {
	healthy, cutOff := etcdtest.Start(t, 1, nil), etcdtest.Start(t, 2, nil)
	cutOff.Kill(1)
	client, err := etcdstore.Dial([]string{healthy.Endpoints[0], cutOff.Endpoints[0]}, nil)
	require.NoError(t, err)
	defer client.Close()
	for _, want := range []error{rpctypes.ErrNoLeader, nil} {
		require.Eventually(t, func() bool {
			ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(t.Context()), time.Second)
			defer cancel()
			_, err := client.Txn(ctx).Then(clientv3.OpGet("key")).Commit()
			return errors.Is(err, want)
		}, time.Minute, time.Millisecond)
	}
	want := values{"large": make([]byte, 2<<20)}
	seed(t, client, "", want)
	require.Equal(t, want, load(t, open(t, client, "")))
}

// Whichever request is applied but not answered, sending it again does no harm.
func testLostAnswer(t *testing.T, client *clientv3.Client) {
	want := values{"key": bytes.Repeat([]byte{1}, 600<<10)}
	for lost, sent := 1, 1; lost <= sent; lost++ {
		sent = 0
		store := open(t, intercepted{client, func(send func(context.Context) (*clientv3.TxnResponse, error)) (*clientv3.TxnResponse, error) {
			response, err := send(t.Context())
			if sent++; sent == lost {
				return nil, rpctypes.ErrTimeoutDueToLeaderFail
			}
			return response, err
		}}, t.Name())
		epoch, err := store.Acquire(t.Context())
		require.NoError(t, err)
		require.NoError(t, store.Commit(t.Context(), epoch, want))
		require.Equal(t, want, load(t, open(t, client, t.Name())))
		require.NoError(t, store.Commit(t.Context(), epoch, values{"key": nil}))
	}
}

func TestWriterPutsBackWhatARestoreLost(t *testing.T) {
	cluster := etcdtest.Start(t, 1, nil)
	client := cluster.Client()
	former, reader := seed(t, client, "", values{"policy": {1}, "gone": {1}}), open(t, client, "")
	earlierEpoch := cluster.Backup()
	writer := seed(t, client, "", values{"policy": {2}})
	for range 5 {
		require.NoError(t, writer.Commit(t.Context(), 2, values{"beat": {0}}))
	}
	sameEpoch := cluster.Backup()
	require.NoError(t, writer.Commit(t.Context(), 2, values{"policy": {3}, "gone": nil}))

	for n, restore := range []func(){sameEpoch, earlierEpoch, sameEpoch} {
		restore()
		load(t, reader)
		require.NoError(t, writer.Commit(t.Context(), 2, values{"beat": {byte(n)}}))
		state, err := reader.Load(t.Context())
		require.NoError(t, err)
		require.Equal(t, sm.StoredState{Epoch: 2, Values: values{"policy": {3}, "beat": {byte(n)}}, Shared: true}, state)
	}
	require.ErrorIs(t, former.Commit(t.Context(), 1, values{"policy": {1}}), sm.ErrStaleEpoch)
	earlierEpoch()
	require.NoError(t, former.Commit(t.Context(), 1, nil))
	require.Equal(t, values{"policy": {1}, "gone": {1}}, load(t, reader), "a writer that was fenced off puts nothing back")
}

func testEmptied(t *testing.T, client *clientv3.Client) {
	want := values{"large": make([]byte, 1<<20), "beat": {1}}
	writer := seed(t, intercepted{client, func(send func(context.Context) (*clientv3.TxnResponse, error)) (*clientv3.TxnResponse, error) {
		load(t, open(t, client, t.Name())) // the writer may die at any step
		return send(t.Context())
	}}, t.Name(), want)
	_, err := client.Delete(t.Context(), t.Name()+"/@", clientv3.WithPrefix())
	require.NoError(t, err)
	require.NoError(t, writer.Commit(t.Context(), 1, values{"beat": {1}}))
	require.Equal(t, want, load(t, open(t, client, t.Name())))
}

func TestQuota(t *testing.T) {
	cluster := etcdtest.Start(t, 1, nil, "--quota-backend-bytes=4000000")
	client, ctx := cluster.Client(), t.Context()
	store := seed(t, client, "", values{"kept": {1}})
	var err error
	for n := byte(0); err == nil; n++ {
		err = store.Commit(ctx, 1, values{"changing": bytes.Repeat([]byte{n}, 100_000)})
	}
	require.ErrorIs(t, err, rpctypes.ErrNoSpace)

	now, err := client.Get(ctx, "key")
	require.NoError(t, err)
	_, err = client.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical())
	require.NoError(t, err)
	_, err = client.Defragment(ctx, cluster.Endpoints[0])
	require.NoError(t, err)
	_, err = client.AlarmDisarm(ctx, &clientv3.AlarmMember{})
	require.NoError(t, err)
	require.NoError(t, store.Commit(ctx, 1, values{"changing": {2}}))
	require.Equal(t, values{"kept": {1}, "changing": {2}}, load(t, open(t, client, "")))
}

// The user is the certificate's common name, and may touch only the store's own keys.
func TestRoleForOnePrefix(t *testing.T) {
	client, ctx := etcdtest.Start(t, 1, testcert.New(t), "--bcrypt-cost=4").Client(), t.Context()
	done := func(_ any, err error) { require.NoError(t, err) }
	for _, name := range []string{"root", "test"} {
		done(client.UserAdd(ctx, name, "unused"))
		done(client.RoleAdd(ctx, name))
		done(client.UserGrantRole(ctx, name, name))
	}
	done(client.RoleGrantPermission(ctx, "test", "/a/", clientv3.GetPrefixRangeEnd("/a/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	done(client.AuthEnable(ctx))

	seed(t, client, "/a", values{"key": make([]byte, 1<<20)}, values{"key": {1}})
	require.Equal(t, values{"key": {1}}, load(t, open(t, client, "/a")))
	_, err := open(t, client, "/b").Load(ctx)
	require.ErrorIs(t, err, rpctypes.ErrPermissionDenied)
}
