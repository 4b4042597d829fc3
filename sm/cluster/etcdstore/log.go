package etcdstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ibkit/ibkit/sm"
)

// position is where the store stood. A revision is 0 for a key that is absent.
type position struct {
	epoch                       sm.Epoch
	head                        head
	epochRevision, headRevision int64
}

// replica is the state that the records up to head add up to.
type replica struct {
	head   head
	values map[string][]byte
	// epoch, unless 0, is one under which this Store has committed, and of which it knows no successor.
	epoch         sm.Epoch
	epochRevision int64
}

func (s *Store) sameEpoch() clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.keys.epoch()), "=", s.seen.epochRevision)
}

// attempts gets a request past the two members that a cluster of five may lose.
const attempts = 3

// transact tries the next member if one cannot serve. etcd's client gives each its turn, even one that
// has no leader, and never repeats a transaction. Ours may be repeated, since each write is conditional.
func (s *Store) transact(ctx context.Context, conditions []clientv3.Cmp, operations ...clientv3.Op) (response *clientv3.TxnResponse, err error) {
	for range attempts {
		limited, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), s.timeout)
		response, err = s.kv.Txn(limited).If(conditions...).Then(operations...).Commit()
		cancel()
		if ctx.Err() != nil || !unserved(err) {
			break
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no member answered: %w", err)
	}
	return response, err
}

func unserved(err error) bool {
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	return code == codes.Unavailable || code == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded)
}

// look updates s.seen, and returns what the further Gets found at that same moment.
func (s *Store) look(ctx context.Context, gets ...clientv3.Op) (found []*mvccpb.KeyValue, err error) {
	response, err := s.transact(ctx, nil, append([]clientv3.Op{clientv3.OpGet(s.keys.epoch()), clientv3.OpGet(s.keys.head())}, gets...)...)
	if err != nil {
		return nil, err
	}
	var now position
	for _, answer := range response.Responses {
		for _, kv := range answer.GetResponseRange().GetKvs() {
			switch string(kv.Key) {
			case s.keys.epoch():
				epoch, err := strconv.ParseUint(string(kv.Value), 10, 63)
				if err != nil {
					return nil, fmt.Errorf("key %q: %w: %w", kv.Key, sm.ErrStoreCorrupt, err)
				}
				now.epoch, now.epochRevision = sm.Epoch(epoch), kv.ModRevision
			case s.keys.head():
				now.head, err = decodeHead(kv.Value)
				if err != nil {
					return nil, fmt.Errorf("key %q: %w", kv.Key, err)
				}
				now.headRevision = kv.ModRevision
			default:
				found = append(found, kv)
			}
		}
	}
	s.seen = now
	return found, nil
}

// write returns the revision that it made, or errRaced with s.seen up to date.
func (s *Store) write(ctx context.Context, conditions []clientv3.Cmp, operations ...clientv3.Op) (int64, error) {
	response, err := s.transact(ctx, conditions, operations...)
	if err != nil {
		return 0, err
	}
	if response.Succeeded {
		return response.Header.Revision, nil
	}
	if _, err := s.look(ctx); err != nil {
		return 0, err
	}
	return 0, errRaced
}

// appendRecord makes the log that which base describes, and one record more, in one step with any further operations.
// The caller brings the replica up to date.
func (s *Store) appendRecord(ctx context.Context, base head, record []byte, further ...clientv3.Op) error {
	// Comparing the head also keeps a request that timed out from landing after a later one.
	unchanged := []clientv3.Cmp{s.sameEpoch(), clientv3.Compare(clientv3.ModRevision(s.keys.head()), "=", s.seen.headRevision)}
	next := base.with(record)
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	mine := s.keys.record(next.Last) + rand.Text() + "/"
	put := func(part int, data []byte) clientv3.Op {
		return clientv3.OpPut(fmt.Sprintf("%s%08d", mine, part), string(data))
	}
	part := 0
	for ; len(record) > partSize; part, record = part+1, record[partSize:] {
		if _, err := s.write(ctx, unchanged, put(part, record[:partSize])); err != nil {
			return err
		}
	}
	obsolete := s.keys.record(next.Last)
	if base.Records == 0 {
		obsolete = s.keys.record(0)
	}
	revision, err := s.write(ctx, unchanged, append(further,
		clientv3.OpDelete(obsolete, clientv3.WithRange(mine)),
		clientv3.OpDelete(clientv3.GetPrefixRangeEnd(mine), clientv3.WithRange(s.keys.record(next.Last+1))),
		put(part, record),
		clientv3.OpPut(s.keys.head(), string(text)))...)
	if err == nil {
		s.seen.head, s.seen.headRevision = next, revision
	}
	return err
}

// reinstate writes the replica and its epoch again if etcd has lost them, as by a restore from a backup. Otherwise
// a master would add to an older state, or be handed it as the latest, and expelled ports would get their keys back.
func (s *Store) reinstate(ctx context.Context) error {
	if _, err := s.look(ctx); err != nil {
		return err
	}
	r, seen := &s.replica, s.seen
	if seen.epoch > r.epoch || seen.epoch == r.epoch && seen.epochRevision == r.epochRevision && seen.head.Last >= r.head.Last {
		return nil
	}
	// Without a head, the parts of any record but the first would look like damage.
	if seen.headRevision == 0 {
		if err := s.appendRecord(ctx, head{}, nil); err != nil {
			return err
		}
	}
	// Revisions repeat after a restore, so the numbers must not, or another restore could go unnoticed.
	base := head{Last: max(s.seen.head.Last, r.head.Last)}
	if err := s.appendRecord(ctx, base, encodeRecord(nil, r.values), clientv3.OpPut(s.keys.epoch(), fmt.Sprint(r.epoch))); err != nil {
		return err
	}
	r.head, r.epochRevision = s.seen.head, s.seen.headRevision
	return nil
}

// catchUp brings the replica to the head.
func (s *Store) catchUp(ctx context.Context) error {
	from := s.replica.head.Last + 1
	parts, err := s.look(ctx, clientv3.OpGet(s.keys.record(from), clientv3.WithRange(s.keys.record(1<<64-1))))
	if err != nil {
		return err
	}
	if s.seen.epoch != s.replica.epoch {
		s.replica.epoch = 0
	}
	if s.seen.headRevision == 0 && len(parts) > 0 && !strings.HasPrefix(string(parts[len(parts)-1].Key), s.keys.record(1)) {
		return fmt.Errorf("%w: it has a log but no key %q", sm.ErrStoreCorrupt, s.keys.head())
	}
	if first := s.seen.head.first(); first >= from {
		s.replica = replica{head: head{Last: first - 1}, values: map[string][]byte{}}
	}
	if s.replay(parts) {
		return nil
	}
	s.replica = replica{}
	if from > 1 {
		return errRaced // etcd may have been restored from a backup, so read it all
	}
	return fmt.Errorf("%w: the log does not match the key %q", sm.ErrStoreCorrupt, s.keys.head())
}

// replay applies the records among parts, and reports whether they lead to the head.
func (s *Store) replay(parts []*mvccpb.KeyValue) bool {
	for r := &s.replica; r.head.Last < s.seen.head.Last; {
		var record []byte
		prefix, left := s.keys.record(r.head.Last+1), len(parts)
		for ; len(parts) > 0 && strings.HasPrefix(string(parts[0].Key), prefix); parts = parts[1:] {
			record = append(record, parts[0].Value...)
		}
		if len(parts) == left || !applyRecord(r.values, record) {
			return false
		}
		r.head = r.head.with(record)
	}
	return s.replica.head == s.seen.head
}
