//go:build interop

package etcdstore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/etcdstore"
	"github.com/ibkit/ibkit/sm/cluster/internal/etcdtest"
	"github.com/ibkit/ibkit/sm/cluster/internal/testcert"
	"github.com/ibkit/ibkit/sm/storetest"
)

type values = map[string][]byte

func open(t *testing.T, client clientv3.KV, prefix string) *etcdstore.Store {
	store, err := etcdstore.New(client, etcdstore.Options{Prefix: prefix, Timeout: time.Minute})
	require.NoError(t, err)
	return store
}

// seed returns a store at epoch 1 that has had the commits.
func seed(t *testing.T, client clientv3.KV, prefix string, commits ...values) *etcdstore.Store {
	store := open(t, client, prefix)
	epoch, err := store.Acquire(t.Context())
	require.NoError(t, err)
	for _, changes := range commits {
		require.NoError(t, store.Commit(t.Context(), epoch, changes))
	}
	return store
}

func load(t *testing.T, store sm.Store) values {
	state, err := store.Load(t.Context())
	require.NoError(t, err)
	require.True(t, state.Shared)
	return state.Values
}

func storesOn(client clientv3.KV) func(*testing.T) storetest.Open {
	return func(t *testing.T) storetest.Open {
		prefix := "/" + rand.Text()
		return func() sm.Store { return open(t, client, prefix) }
	}
}

// intercepted lets a test decide the fate of each transaction.
type intercepted struct {
	clientv3.KV
	commit func(send func(context.Context) (*clientv3.TxnResponse, error)) (*clientv3.TxnResponse, error)
}

type interceptedTxn struct {
	intercepted
	conditions []clientv3.Cmp
	operations []clientv3.Op
}

func (i intercepted) Txn(context.Context) clientv3.Txn       { return &interceptedTxn{intercepted: i} }
func (x *interceptedTxn) If(c ...clientv3.Cmp) clientv3.Txn  { x.conditions = c; return x }
func (x *interceptedTxn) Then(o ...clientv3.Op) clientv3.Txn { x.operations = o; return x }
func (x *interceptedTxn) Else(...clientv3.Op) clientv3.Txn   { panic("unused") }
func (x *interceptedTxn) Commit() (*clientv3.TxnResponse, error) {
	return x.commit(func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return x.KV.Txn(ctx).If(x.conditions...).Then(x.operations...).Commit()
	})
}

func TestConformanceOnThreeMembers(t *testing.T) {
	cluster := etcdtest.Start(t, 3, nil)
	client := cluster.Client()
	t.Run("Healthy", func(t *testing.T) { storetest.Options{RetryFor: time.Minute}.Run(t, storesOn(client)) })

	// The leader is killed after every so many answers, so that the kills fall within the checks and let them advance.
	var answered, failed, kills atomic.Int64
	due, done := make(chan struct{}), make(chan struct{})
	faulty := intercepted{client, func(send func(context.Context) (*clientv3.TxnResponse, error)) (*clientv3.TxnResponse, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		response, err := send(ctx)
		if err != nil {
			failed.Add(1)
		} else if answered.Add(1)%50 == 0 {
			select {
			case due <- struct{}{}:
			default:
			}
		}
		return response, err
	}}
	go func() {
		defer close(done)
		t.Run("LeaderKilled", func(t *testing.T) { storetest.Options{RetryFor: time.Minute}.Run(t, storesOn(faulty)) })
	}()
	for leader := cluster.Leader(); ; leader = cluster.Leader() {
		select {
		case <-due:
			cluster.Kill(leader)
			cluster.Restart(leader)
			kills.Add(1)
		case <-done:
			t.Logf("%d leaders killed, %d transactions answered and %d failed", kills.Load(), answered.Load(), failed.Load())
			return
		}
	}
}

func TestStore(t *testing.T) {
	identity := testcert.New(t)
	cluster := etcdtest.Start(t, 1, identity)
	for name, test := range map[string]func(*testing.T, *clientv3.Client){
		"NestedPrefixes": testNestedPrefixes, "Folding": testFolding, "LateRequest": testLateRequest,
		"AbandonedParts": testAbandonedParts, "Damage": testDamage, "Restored": testRestored,
		"Version1": testVersion1, "HundredClients": testHundredClients, "SmallEdit": testSmallEdit,
		"LostAnswer": testLostAnswer, "Emptied": testEmptied,
	} {
		t.Run(name, func(t *testing.T) { test(t, cluster.Client()) })
	}
	t.Run("NoCertificate", func(t *testing.T) {
		client, err := etcdstore.Dial(cluster.Endpoints, &tls.Config{RootCAs: identity.TLS.RootCAs})
		require.NoError(t, err)
		defer client.Close()
		store, err := etcdstore.New(client, etcdstore.Options{Timeout: 200 * time.Millisecond})
		require.NoError(t, err)
		// gRPC's account, whose words vary, is missing if the time ran out before it had tried.
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			_, err := store.Load(t.Context())
			assert.ErrorContains(c, err, `load from etcd under "/ibkit/default": no member answered: context deadline exceeded (`)
		}, time.Minute, time.Millisecond)
	})
}

func testNestedPrefixes(t *testing.T, client *clientv3.Client) {
	prefixes := []string{"/nest", "/nest/log", "/nest/head", "/nest2"}
	for _, prefix := range prefixes {
		seed(t, client, prefix, values{prefix: make([]byte, 600<<10)}, values{prefix: {1}})
	}
	for _, prefix := range prefixes {
		require.Equal(t, values{prefix: {1}}, load(t, open(t, client, prefix+"/")))
	}
}

func storedBytes(t *testing.T, client *clientv3.Client, prefix string) (n int) {
	response, err := client.Get(t.Context(), prefix+"/@", clientv3.WithPrefix())
	require.NoError(t, err)
	for _, kv := range response.Kvs {
		n += len(kv.Key) + len(kv.Value)
	}
	return n
}

func testFolding(t *testing.T, client *clientv3.Client) {
	writer, reader := seed(t, client, t.Name(), values{"kept": {1}}), open(t, client, t.Name())
	for n := range byte(60) {
		value := bytes.Repeat([]byte{n}, 50_000)
		require.NoError(t, writer.Commit(t.Context(), 1, values{"changing": value}))
		require.Less(t, storedBytes(t, client, t.Name()), 400_000)
		if n%5 == 0 {
			require.Equal(t, values{"kept": {1}, "changing": value}, load(t, reader))
		}
	}
}

func testSmallEdit(t *testing.T, client *clientv3.Client) {
	policy := bytes.Repeat([]byte("0x0002c90300000005=full,\n"), 80_000)
	store := seed(t, client, t.Name(), values{"policy": policy})
	before := storedBytes(t, client, t.Name())
	policy = slices.Insert(policy, 1000, []byte("0x7,\n")...)
	require.NoError(t, store.Commit(t.Context(), 1, values{"policy": policy}))
	require.InDelta(t, before+100, storedBytes(t, client, t.Name()), 99)
	require.True(t, bytes.Equal(policy, load(t, open(t, client, t.Name()))["policy"]))
}

// failing holds back the transactions for which lose is true, and reports them as timed out.
func failing(t *testing.T, client clientv3.KV, lose func() bool) (_ clientv3.KV, deliver func()) {
	var held func(context.Context) (*clientv3.TxnResponse, error)
	return intercepted{client, func(send func(context.Context) (*clientv3.TxnResponse, error)) (*clientv3.TxnResponse, error) {
			if lose() {
				held = send
				return nil, context.DeadlineExceeded
			}
			return send(t.Context())
		}}, func() {
			_, err := held(t.Context())
			require.NoError(t, err)
		}
}

func testLateRequest(t *testing.T, client *clientv3.Client) {
	var lose bool
	kv, deliver := failing(t, client, func() bool { return lose })
	store := seed(t, kv, t.Name(), values{"key": {1}})
	lose = true
	require.Error(t, store.Commit(t.Context(), 1, values{"key": {2}}))
	lose = false
	require.NoError(t, store.Commit(t.Context(), 1, values{"key": {3}}))
	deliver()
	require.Equal(t, values{"key": {3}}, load(t, open(t, client, t.Name())))
}

func testAbandonedParts(t *testing.T, client *clientv3.Client) {
	left := 100
	kv, _ := failing(t, client, func() bool { left--; return left <= 0 })
	store := seed(t, kv, t.Name(), values{"key": {1}})
	for range 6 {
		left = 2
		require.Error(t, store.Commit(t.Context(), 1, values{"key": make([]byte, 2<<20)}))
	}
	require.Equal(t, values{"key": {1}}, load(t, open(t, client, t.Name())))
	left = 100
	require.NoError(t, store.Commit(t.Context(), 1, values{"key": {2}}))
	require.Equal(t, values{"key": {2}}, load(t, open(t, client, t.Name())))
	require.Less(t, storedBytes(t, client, t.Name()), 1000)
}

func testDamage(t *testing.T, client *clientv3.Client) {
	prefix := t.Name()
	seed(t, client, prefix, values{"a": {1}}, values{"b": {2}})
	stored, err := client.Get(t.Context(), prefix+"/@", clientv3.WithPrefix())
	require.NoError(t, err)
	refused := func(want error, damage clientv3.Op) {
		_, err := client.Do(t.Context(), damage)
		require.NoError(t, err)
		_, err = open(t, client, prefix).Load(t.Context())
		require.ErrorIs(t, err, want, "%s", damage.KeyBytes())
		require.ErrorContains(t, err, prefix)
	}
	for _, kv := range stored.Kvs {
		key := string(kv.Key)
		refused(sm.ErrStoreCorrupt, clientv3.OpPut(key, string(kv.Value[:len(kv.Value)-1])+"?"))
		if key != prefix+"/@epoch" {
			refused(sm.ErrStoreCorrupt, clientv3.OpDelete(key))
		}
		_, err = client.Put(t.Context(), key, string(kv.Value))
		require.NoError(t, err)
	}
	refused(sm.ErrStoreTooNew, clientv3.OpPut(prefix+"/@head", `{"format":2,"last":"other"}`))
	_, err = open(t, client, prefix).Acquire(t.Context())
	require.ErrorIs(t, err, sm.ErrStoreTooNew)
}

// A reader notices that the history which it has followed is gone, as after a restore from a backup.
func testRestored(t *testing.T, client *clientv3.Client) {
	reader := open(t, client, t.Name())
	for round, commits := range []int{3, 3, 5, 1, 0} {
		_, err := client.Delete(t.Context(), t.Name()+"/@", clientv3.WithPrefix())
		require.NoError(t, err)
		store, want := seed(t, client, t.Name()), values{}
		for n := range commits {
			key := fmt.Sprint(round, "/", n)
			want[key] = []byte{1}
			require.NoError(t, store.Commit(t.Context(), 1, values{key: {1}}))
		}
		require.Equal(t, want, load(t, reader))
	}
}

// These keys are never regenerated: every later version must read them.
func testVersion1(t *testing.T, client *clientv3.Client) {
	for key, value := range map[string]string{
		"epoch":                               "3",
		"head":                                `{"format":1,"records":2,"last":8,"first_size":19,"size":31,"checksum":"0f13b013808609f406843e4fd1db6d683adc5bfa7968604878d919417181c106"}`,
		"log/00000000000000000007/A/00000000": "\x01\x02\x00\x00ax\x01\x04\x00\x00bx",
		"log/00000000000000000007/A/00000001": "yz\x01\x01\x00\x00c",
		"log/00000000000000000008/B/00000000": "\x01\x00\x00\x00a\x01\x03\x01\x01b--",
	} {
		_, err := client.Put(t.Context(), "/v1/@"+key, value)
		require.NoError(t, err)
	}
	state, err := open(t, client, "/v1").Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, sm.StoredState{Epoch: 3, Values: values{"b": []byte("x--z"), "c": {}}, Shared: true}, state)
}

func testHundredClients(t *testing.T, client *clientv3.Client) {
	seed(t, client, t.Name())
	var wg sync.WaitGroup
	for n := range 100 {
		store := open(t, client, t.Name())
		wg.Go(func() { assert.NoError(t, store.Commit(t.Context(), 1, values{fmt.Sprint(n): {1}})) })
	}
	wg.Wait()
	require.Len(t, load(t, open(t, client, t.Name())), 100)
}
