// Package etcdstore keeps a subnet manager's state in etcd, where its standbys find it.
//
// etcd never decides who is master. It only refuses the writes of former ones:
// every write is a transaction that compares the writer's epoch with the latest.
// A commit of any size is atomic, and no request comes near etcd's default limits.
//
// The state includes the fabric's M_Keys, so restrict who can read it. Run etcd with
// --auto-compaction-retention, or its history grows until it reaches its quota.
package etcdstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ibkit/ibkit/sm"
)

// DefaultPrefix is the default of [Options.Prefix].
const DefaultPrefix = "/ibkit/default"

// Options tunes a [Store]. The zero value suits an etcd that serves one subnet.
type Options struct {
	// Prefix starts every key. Give all managers of a subnet the same one, and each
	// subnet its own. One may start with another. It must not contain "@".
	Prefix string
	// Timeout limits each of up to three attempts at a request; 0 means 3 seconds.
	Timeout time.Duration
}

// Store is an [sm.Store] in etcd.
type Store struct {
	kv      clientv3.KV
	keys    keys
	timeout time.Duration

	turn    chan struct{} // a lock on what follows, for which one can stop waiting
	seen    position      // the latest that etcd has reported
	replica replica
}

// Dial returns a client for the members at the endpoints, such as "https://etcd1:2379".
// It does not wait for them, since a manager must start while etcd is down, and it is back
// within a second or two of their return. security may be nil. The caller closes the client.
func Dial(endpoints []string, security *tls.Config) (*clientv3.Client, error) {
	for _, endpoint := range endpoints {
		// The client would drop the certificates without a word, and send the keys in the clear.
		if security != nil && strings.HasPrefix(strings.ToLower(endpoint), "http://") {
			return nil, fmt.Errorf("etcd endpoint %q does not use TLS, but certificates were given", endpoint)
		}
	}
	retry := backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: endpoints, TLS: security, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: 3 * time.Second}),
			grpc.WithChainUnaryInterceptor(keepCause),
		},
	})
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	return client, nil
}

// keepCause saves gRPC's account of a timeout, such as a refused certificate, which etcd's client would drop.
func keepCause(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if s := status.Convert(err); s.Code() == codes.DeadlineExceeded && s.Message() != context.DeadlineExceeded.Error() {
		return fmt.Errorf("%w (%s)", context.DeadlineExceeded, s.Message())
	}
	return err
}

// New returns a store that uses client, which other stores may share. It sends no request.
func New(client clientv3.KV, options Options) (*Store, error) {
	if strings.Contains(options.Prefix, "@") {
		return nil, fmt.Errorf(`etcd prefix %q contains "@"`, options.Prefix)
	}
	return &Store{
		kv:      client,
		keys:    keys(strings.TrimRight(cmp.Or(options.Prefix, DefaultPrefix), "/") + "/@"),
		timeout: cmp.Or(options.Timeout, 3*time.Second),
		turn:    make(chan struct{}, 1),
	}, nil
}

// Load implements [sm.Store]. It fetches only what has been committed since the last call.
func (s *Store) Load(ctx context.Context) (state sm.StoredState, err error) {
	err = s.inTurn(ctx, func() error {
		if err := s.catchUp(ctx); err != nil {
			return err
		}
		state = sm.StoredState{Epoch: s.seen.epoch, Values: make(map[string][]byte, len(s.replica.values)), Shared: true}
		for key, value := range s.replica.values {
			state.Values[key] = bytes.Clone(value)
		}
		return nil
	})
	return state, s.failure("load from", err)
}

// Acquire implements [sm.Store].
func (s *Store) Acquire(ctx context.Context) (epoch sm.Epoch, err error) {
	err = s.inTurn(ctx, func() error {
		if _, err := s.look(ctx); err != nil {
			return err
		}
		// The head is not compared, so a busy predecessor cannot hold this up.
		epoch = s.seen.epoch + 1
		_, err := s.write(ctx, []clientv3.Cmp{s.sameEpoch()}, clientv3.OpPut(s.keys.epoch(), fmt.Sprint(epoch)))
		return err
	})
	if err != nil {
		return 0, s.failure("acquire an epoch in", err)
	}
	return epoch, nil
}

// Commit implements [sm.Store]. If etcd has gone back to before the last commit of this
// Store under the same epoch, as after a restore from a backup, it first puts that state back.
func (s *Store) Commit(ctx context.Context, epoch sm.Epoch, changes map[string][]byte) error {
	return s.failure("commit to", s.inTurn(ctx, func() error {
		if r := &s.replica; epoch != s.seen.epoch || len(changes) == 0 || r.values == nil || r.head != s.seen.head || r.epochRevision != s.seen.epochRevision {
			if epoch != 0 && epoch == r.epoch {
				if err := s.reinstate(ctx); err != nil {
					return err
				}
			}
			if err := s.catchUp(ctx); err != nil {
				return err
			}
		}
		if epoch == 0 || epoch != s.seen.epoch {
			return fmt.Errorf("epoch %d, and the latest is %d: %w", epoch, s.seen.epoch, sm.ErrStaleEpoch)
		}
		if len(changes) == 0 {
			return nil
		}
		record := encodeRecord(s.replica.values, changes)
		if err := s.appendRecord(ctx, s.seen.head, record); err != nil {
			return err
		}
		applyRecord(s.replica.values, record)
		s.replica.head, s.replica.epoch, s.replica.epochRevision = s.seen.head, epoch, s.seen.epochRevision
		// The commit stands. A log that cannot be folded now is folded after the next one.
		if s.seen.head.overgrown() && s.appendRecord(ctx, s.seen.head.emptied(), encodeRecord(nil, s.replica.values)) == nil {
			s.replica.head = s.seen.head
		}
		return nil
	}))
}

// errRaced says that another writer got in first, so the operation starts again.
var errRaced = errors.New("the store has changed")

func (s *Store) inTurn(ctx context.Context, operation func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if err := operation(); !errors.Is(err, errRaced) {
			return err
		}
	}
	return ctx.Err()
}

func (s *Store) failure(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s etcd under %q: %w", action, strings.TrimSuffix(string(s.keys), "/@"), err)
}
