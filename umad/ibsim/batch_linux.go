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
	out := &s.outbox
	out.mu.Lock()
	place := len(out.waiting)
	out.waiting = append(out.waiting, [simwire.FrameSize]byte{})
	frame.Put(&out.waiting[place])
	out.mu.Unlock()
	switch {
	case place == 0:
		runtime.Gosched() // lets others that are ready join
	case place < window:
		return nil
	}
	return s.flush()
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
	var count uintptr
	var errno unix.Errno
	b.count = 0
	err := poll(func(fd uintptr) bool {
		// The socket never blocks, so the scheduler need not hear of the call.
		count, _, errno = unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(&b.messages[0])), uintptr(size), 0, 0, 0)
		return errno != unix.EAGAIN
	})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return translate(err)
	case err != nil:
		return umad.ErrClosed
	case errno != 0:
		return translate(errno)
	}
	b.count = int(count)
	return nil
}
