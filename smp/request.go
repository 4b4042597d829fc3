package smp

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

const (
	// An attempt is overdue after this share of Options.Timeout.
	overdueShare = 8
	// firstBusyPause is doubled for each further Busy, until an attempt would be overdue in that time.
	firstBusyPause = time.Millisecond
	// These fields of an SMP are the low half of the transaction ID, which no port changes, and the M_Key.
	idOffset, keyOffset = 12, 24
)

// request takes one operation through its turn at the device, its keys and its attempts. It is the
// [umad.Gate] of those attempts. It holds all that it needs and is reused, so that an SMP costs no allocation.
type request struct {
	shared *shared
	op     operation
	starts semaphore // nil once the first attempt has left it
	turn   turn

	sentAt  time.Time
	stalled bool // it is counted in shared.workers

	wire    umad.Request
	out, in [mad.Size]byte
	data    payload
}

// perform leaves the answer in r.data.
func (r *request) perform(ctx context.Context, packet *mad.DirectedSMP) error {
	devices := r.shared.devices
	if devices != nil {
		if err := devices.enter(ctx, &r.turn, r.op); err != nil {
			return err
		}
	}
	err := r.outlastBusy(ctx, packet)
	if r.stalled {
		r.stalled = false
		r.shared.workers.resume()
	}
	if devices != nil {
		devices.leave(&r.turn, errors.Is(err, umad.ErrTimeout))
	}
	return err
}

// outlastBusy repeats the exchange while the device says Busy, for as long as its attempts would have taken.
func (r *request) outlastBusy(ctx context.Context, packet *mad.DirectedSMP) error {
	err := r.exchange(ctx, packet)
	if !isBusy(err) {
		return err
	}
	r.stall()
	began, patience := time.Now(), r.timeout()*time.Duration(r.shared.options.Attempts)
	for pause := firstBusyPause; isBusy(err) && time.Since(began) < patience; pause = min(2*pause, r.overdue()) {
		select {
		case <-time.After(min(pause, patience-time.Since(began))):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		err = r.exchange(ctx, packet)
	}
	return err
}

// exchange sends packet with each candidate key in turn.
func (r *request) exchange(ctx context.Context, packet *mad.DirectedSMP) error {
	known, own := r.shared.options.MKeys, r.op.route.key
	if len(known) == 1 && (own == 0 || own == known[0]) {
		packet.MKey = known[0]
		return r.send(ctx, packet, 1, nil)
	}
	keys := r.candidateKeys()
	err := r.send(ctx, packet, len(keys), func(attempt int, data []byte) {
		binary.BigEndian.PutUint64(data[keyOffset:], uint64(keys[attempt%len(keys)]))
	})
	if errors.Is(err, umad.ErrTimeout) {
		return fmt.Errorf("%w with any M_Key", umad.ErrTimeout)
	}
	// A late answer to an earlier attempt says nothing of the key that was sent last.
	answersLast := err == nil && [4]byte(r.in[idOffset:]) == [4]byte(r.out[idOffset:])
	last := mad.Key(binary.BigEndian.Uint64(r.out[keyOffset:]))
	if answersLast && (own == 0 || last != own) {
		r.shared.lastKey.Store(int32(slices.Index(known, last)))
	}
	return err
}

// candidateKeys returns the route's key, and then the client's, starting with the one that worked last.
func (r *request) candidateKeys() []mad.Key {
	known, own := r.shared.options.MKeys, r.op.route.key
	keys := make([]mad.Key, 0, len(known)+1)
	if own != 0 {
		keys = append(keys, own)
	}
	first := int(r.shared.lastKey.Load())
	for i := range known {
		if key := known[(first+i)%len(known)]; own == 0 || key != own {
			keys = append(keys, key)
		}
	}
	return keys
}

// send makes the attempts for a number of keys, which revise puts into the packet if there are several.
func (r *request) send(ctx context.Context, packet *mad.DirectedSMP, keys int, revise func(int, []byte)) error {
	r.wire = umad.Request{
		To: r.op.route.address(), Data: packet.Append(r.out[:0]), Revise: revise,
		Timeout: r.timeout(), Attempts: keys * r.shared.options.Attempts, Gate: r, Overdue: r.overdue(),
	}
	answer, err := r.shared.conn.Do(ctx, &r.wire, r.in[:0])
	if err != nil {
		return err
	}
	var response mad.SMP
	if err := response.Decode(mad.Pad(answer)); err != nil {
		return err
	}
	if err := response.Err(); err != nil {
		return err
	}
	if response.AttributeID != packet.AttributeID {
		return fmt.Errorf("the answer holds %s", response.AttributeID.Name(mad.ClassSMP))
	}
	r.data = response.Data
	return nil
}

func (r *request) timeout() time.Duration {
	if r.op.isSlow() {
		return r.shared.options.LongTimeout
	}
	return r.shared.options.Timeout
}

// overdue is the same for a slow Set, which would otherwise keep other devices waiting for longer.
func (r *request) overdue() time.Duration { return max(r.shared.options.Timeout/overdueShare, 1) }

// Enter waits for room in the shared window.
func (r *request) Enter(ctx context.Context) error {
	if err := r.starts.acquire(ctx); err != nil {
		return err
	}
	if err := r.shared.window.acquire(ctx); err != nil {
		r.starts.release()
		return err
	}
	if beforeSend := r.shared.options.BeforeSend; beforeSend != nil {
		if err := beforeSend(ctx); err != nil {
			r.release()
			return err
		}
	}
	r.sentAt = time.Now()
	return nil
}

// Leave gives up the place in the shared window, but not the turn at the device.
func (r *request) Leave() {
	r.release()
	if time.Since(r.sentAt) >= r.wire.Overdue {
		r.stall()
	}
}

func (r *request) release() {
	r.shared.window.release()
	r.starts.release()
	r.starts = nil
}

// stall lets other work start while this request waits for its device.
func (r *request) stall() {
	if !r.stalled {
		r.stalled = true
		r.shared.workers.stall()
	}
}

// semaphore has a place for each element of its capacity. The nil semaphore is no limit.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	if s == nil {
		return nil
	}
	select {
	case s <- struct{}{}: // Trying this first avoids the lock of a context that all workers share.
		return nil
	default:
	}
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s semaphore) release() {
	if s != nil {
		<-s
	}
}
