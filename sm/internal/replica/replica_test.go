package replica

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/link/linktest"
	"github.com/ibkit/ibkit/smp"
)

const lease = time.Second

func isSecret(key string, _ []byte) bool { return key == "secret" }

// standby is a Copy, and the Master that listens to it.
type standby struct {
	mu         sync.Mutex
	values     map[string][]byte
	generation uint64
	last       Update
	fetched    map[string][]byte
}

func (s *standby) Describe(mad.GUID) (Description, map[string][]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Description{Follows: true, Generation: s.generation}, maps.Clone(s.values)
}

func (s *standby) Apply(_ mad.GUID, update *Update) (uint64, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if update.Generation != s.generation {
		return 0, false
	}
	maps.Copy(s.values, update.Changes)
	maps.DeleteFunc(s.values, func(_ string, value []byte) bool { return value == nil })
	s.generation++
	s.last = *update
	return s.generation, true
}

func (s *standby) Heard(_ context.Context, _ mad.GUID, _ Description, fetch func() (map[string][]byte, error)) error {
	values, err := fetch()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetched = values
	return err
}

func (*standby) Failed(mad.GUID, error)                {}
func (*standby) Wanted(_ Description, key string) bool { return key != "local" }

func (s *standby) state() (map[string][]byte, Update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.values), s.last
}

func start(t *testing.T, key mad.Key, s *standby) (*linktest.Pair, *Publisher) {
	pair := linktest.NewPair(t)
	pair.Listen(t, key, NewHandler(s, isSecret, func() []byte { return nil }))
	p := NewPublisher(t.Context(), Config{
		Conn: pair.Conn, Self: pair.Near.GUID, Key: func() mad.Key { return key }, IsSecret: isSecret, Lease: lease,
		Routes: func(mad.GUID) []smp.Route { return []smp.Route{pair.Route} },
	}, s)
	t.Cleanup(p.Wait)
	p.SetPeers([]mad.GUID{pair.Far.GUID})
	return pair, p
}

func TestSecretsNeedAKeyOfTheSitesOwn(t *testing.T) {
	for key, want := range map[mad.Key]map[string][]byte{
		0x5a17:              {"policy": {2}, "secret": {3}, "empty": {}, "local": {9}},
		election.DefaultKey: {"policy": {2}, "secret": {8}, "empty": {}, "local": {9}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &standby{values: map[string][]byte{"policy": {1}, "old": {7}, "secret": {8}, "local": {9}}}
			_, p := start(t, key, s)
			require.NoError(t, p.Publish(map[string][]byte{"policy": {2}, "secret": {3}, "empty": {}, "local": {4}}).Wait(t.Context()))
			values, last := s.state()
			assert.Equal(t, want, values)
			assert.Equal(t, key == election.DefaultKey, len(last.Withheld) == 1)
			assert.Equal(t, map[string][]byte{"policy": {1}}, s.fetched)
		})
	}
}

// Whatever the wire does, a standby whose lease runs has all that the master has acknowledged.
func TestStandbyHasEverythingOrKnows(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random, s := rand.New(rand.NewPCG(seed, 0)), &standby{values: map[string][]byte{}}
			pair, p := start(t, 0x5a17, s)
			values, leased := map[string][]byte{}, 0
			for i := range 60 {
				faults := testfabric.Faults{Latency: 20 * time.Microsecond}
				if i < 50 {
					faults.Loss, faults.Jitter = []float64{0, 0, 0.3, 1}[random.IntN(4)], time.Duration(random.IntN(30))*time.Millisecond
				}
				pair.SetFaults(faults)
				time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
				values = maps.Clone(values)
				delete(values, fmt.Sprint(random.IntN(5)))
				values[fmt.Sprint(random.IntN(5))] = fmt.Appendf(nil, "%0*d", random.IntN(150), i)
				began := time.Now()
				require.NoError(t, p.Publish(values).Wait(t.Context()))
				require.LessOrEqual(t, time.Since(began), lease)
				if held, last := s.state(); time.Now().Before(last.Until) {
					require.Equal(t, values, held, "seed %d, step %d", seed, i)
					leased++
				}
			}
			held, _ := s.state()
			assert.Equal(t, values, held)
			assert.Greater(t, leased, 10)
		})
	}
}
