package ibsim

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/umad"
)

// outbox gathers the frames of concurrent senders, so that one sendmmsg carries them and wakes the simulator once.
type outbox struct {
	mu      sync.Mutex
	waiting [][simwire.FrameSize]byte

	flushing sync.Mutex // guards the rest, and keeps frames in order
	leaving  [][simwire.FrameSize]byte
	batch    batch
}

// post sends a frame. The first to join the queue sends all of it, and is the one to hear of an error.
func (s *socket) post(frame *simwire.Frame) error {
	switch place := s.queue(frame); {
	case place == 0:
		runtime.Gosched() // This lets other senders that are ready join the batch.
	case place < window:
		return nil
	}
	return s.flush()
}

// queue keeps a frame for the next flush, and returns how many are ahead of it.
func (s *socket) queue(frame *simwire.Frame) (place int) {
	out := &s.outbox
	out.mu.Lock()
	defer out.mu.Unlock()
	place = len(out.waiting)
	out.waiting = append(out.waiting, [simwire.FrameSize]byte{})
	frame.Put(&out.waiting[place])
	return place
}

func (s *socket) flush() error {
	out := &s.outbox
	out.flushing.Lock()
	defer out.flushing.Unlock()
	out.mu.Lock()
	out.waiting, out.leaving = out.leaving[:0], out.waiting
	out.mu.Unlock()
	for rest := out.leaving; len(rest) > 0; rest = rest[out.batch.count:] {
		size := min(len(rest), window)
		for i := range size {
			out.batch.point(i, rest[i][:])
		}
		// A simulator that has stopped reading must not hold its senders for ever.
		_ = s.file.SetWriteDeadline(time.Now().Add(s.patience))
		if err := out.batch.transfer(s.raw.Write, unix.SYS_SENDMMSG, size); err != nil {
			return err
		}
	}
	return nil
}

// batch is the argument of sendmmsg or recvmmsg, and its outcome.
type batch struct {
	vectors  [window]unix.Iovec
	messages [window]message
	count    int

	// These are the arguments and results of invoke, which is kept so that a transfer allocates nothing.
	call, size, moved uintptr
	errno             unix.Errno
	invoke            func(fd uintptr) bool
}

// message is the kernel's struct mmsghdr.
type message struct {
	header unix.Msghdr
	length uint32
}

func (b *batch) point(i int, buffer []byte) {
	b.vectors[i].Base = &buffer[0]
	b.vectors[i].SetLen(len(buffer))
	b.messages[i].header.Iov = &b.vectors[i]
	b.messages[i].header.SetIovlen(1)
}

// transfer moves from one to size messages. Its poll is the socket's raw Read or Write.
func (b *batch) transfer(poll func(func(fd uintptr) bool) error, call uintptr, size int) error {
	if b.invoke == nil {
		b.invoke = func(fd uintptr) bool {
			// The socket never blocks, so the scheduler need not hear of the call.
			b.moved, _, b.errno = unix.RawSyscall6(b.call, fd, uintptr(unsafe.Pointer(&b.messages[0])), b.size, 0, 0, 0)
			return b.errno != unix.EAGAIN
		}
	}
	b.count, b.call, b.size = 0, call, uintptr(size)
	err := poll(b.invoke)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return translate(err)
	case err != nil:
		return umad.ErrClosed
	case b.errno != 0:
		return translate(b.errno)
	}
	b.count = int(b.moved)
	return nil
}
