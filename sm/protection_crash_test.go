package sm_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// hookedStore can be full, and can ask before and after each commit whether its manager still lives.
type hookedStore struct {
	sm.Store
	full atomic.Bool
	dead atomic.Pointer[func() bool]
}

func (s *hookedStore) isDead() bool {
	dead := s.dead.Load()
	return dead != nil && (*dead)()
}

func (s *hookedStore) Commit(ctx context.Context, epoch sm.Epoch, changes map[string][]byte) error {
	if s.full.Load() || s.isDead() {
		return errDiskFull
	}
	defer s.isDead()
	return s.Store.Commit(ctx, epoch, changes)
}

// A point is a commit's start or end, a Set of PortInfo, or a packet by which the state is copied.
func TestAManagerThatIsKilledWhileKeysChangeLocksNobodyOut(t *testing.T) {
	stride := 23
	if *thorough {
		stride = 1
	}
	for i, layout := range []string{"alone", "separate stores", "a shared store"} {
		for _, rotating := range []bool{false, true} {
			t.Run(fmt.Sprint(layout, " rotating=", rotating), func(t *testing.T) {
				point := 1 + 2*i%stride
				for killed := true; killed && !t.Failed(); point += stride {
					simulateSmall(t, testfabric.Options{}, func(_ *testing.T, r *rig) { killed = r.killAt(int32(point), layout, rotating) })
				}
				t.Log("the last point was", point-stride)
			})
		}
	}
}

// killAt reports whether the change of keys got as far as a point.
func (r *rig) killAt(point int32, layout string, rotating bool) bool {
	disk := &hookedStore{Store: &sm.MemoryStore{Shared: layout == "a shared store"}}
	first, second := r.tenants(disk), r.tenants(ownStore())
	if layout == "a shared store" {
		second.Store = disk.Store
	}
	first.Priority, second.Priority = 9, 5
	first.Keys.Unprotected, second.Keys.Unprotected = true, true
	a := r.bringUp(first)
	first.Keys.Unprotected, second.Keys.Unprotected = false, false
	var b *manager
	if layout != "alone" {
		b = r.start(r.hosts[len(r.hosts)-1], second)
		b.await((*sm.Snapshot).Warm)
		r.settle()
	}
	if rotating {
		require.NoError(r.t, a.Reload(r.t.Context(), first))
	}
	early, late := r.hosts[4], r.hosts[8]
	r.Cut(early)
	r.settle()

	var passed atomic.Int32
	ctx, kill := context.WithCancel(r.t.Context())
	defer kill()
	dead := func() bool {
		if passed.Add(1) >= point {
			kill()
		}
		return ctx.Err() != nil
	}
	disk.dead.Store(&dead)
	r.SetFilter(func(p testfabric.Packet) bool {
		if p.From.GUID != a.port.GUID {
			return false
		}
		return ctx.Err() != nil || (isCopying(p) || p.Method == mad.MethodSet && p.AttributeID == mad.AttrPortInfo) && dead()
	})
	if rotating {
		_ = a.RotateSecret(ctx)
	} else {
		_ = a.Reload(ctx, first)
	}
	killed := ctx.Err() != nil
	a.crash()
	r.SetFilter(nil)
	disk.dead.Store(nil)
	r.Cut(late)

	// Nobody has to wait for a lease.
	const soon = 10 * time.Second
	isProtecting := func(s *sm.Snapshot) bool { return s.Up() && s.Protected() }
	if b != nil {
		b.within(soon, isProtecting)
		r.settle()
		r.requireProtected(b, early, late)
	}
	a = r.start(r.hosts[0], first)
	a.within(soon, isProtecting)
	r.Restore(early)
	r.Restore(late)
	r.settle()
	r.requireProtected(a)
	r.requireHealthy()
	if b != nil {
		r.requireProtected(b)
	}
	return killed
}
