package ibsim

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/umad"
)

// socket is a datagram socket that is bound first and connected later, which
// package net cannot do. Unconnected, it would queue only ten messages.
type socket struct {
	file *os.File
	raw  syscall.RawConn

	// One recvmmsg fills many buffers. They are a byte too long, to show up oversized messages.
	buffers     [window][simwire.FrameSize + 1]byte
	vectors     [window]unix.Iovec
	messages    [window]message
	next, count int
	errno       syscall.Errno
	fill        func(fd uintptr) bool
}

// message is the kernel's struct mmsghdr.
type message struct {
	header unix.Msghdr
	length uint32
}

func bind(name string) (*socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	s := &socket{file: os.NewFile(uintptr(fd), "ibsim")}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		return nil, errors.Join(fmt.Errorf("binding socket %q: %w", name, err), s.Close())
	}
	for i := range s.messages {
		s.vectors[i].Base = &s.buffers[i][0]
		s.vectors[i].SetLen(len(s.buffers[i]))
		s.messages[i].header.Iov = &s.vectors[i]
		s.messages[i].header.SetIovlen(1)
	}
	s.fill = s.receiveBatch
	s.raw, err = s.file.SyscallConn()
	return s, err
}

func (s *socket) connect(name string) error {
	var refusal error
	err := s.raw.Control(func(fd uintptr) { refusal = unix.Connect(int(fd), &unix.SockaddrUnix{Name: name}) })
	return translate(errors.Join(err, refusal))
}

// limit ends reads and writes after d, or never if d is 0.
func (s *socket) limit(d time.Duration) {
	var deadline time.Time
	if d != 0 {
		deadline = time.Now().Add(d)
	}
	_ = s.file.SetDeadline(deadline) // fails only once closed, as the next read or write does
}

func (s *socket) write(b []byte) error {
	_, err := s.file.Write(b)
	return translate(err)
}

// read returns the next message, which is valid until the next call.
func (s *socket) read() ([]byte, error) {
	if s.next == s.count {
		if err := s.raw.Read(s.fill); errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, translate(err)
		} else if err != nil {
			return nil, umad.ErrClosed
		}
		if s.errno != 0 {
			return nil, translate(s.errno)
		}
	}
	s.next++
	return s.buffers[s.next-1][:s.messages[s.next-1].length], nil
}

func (s *socket) receiveBatch(fd uintptr) (done bool) {
	// The socket never blocks, so the scheduler need not hear of the call.
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, fd, uintptr(unsafe.Pointer(&s.messages[0])), window, 0, 0, 0)
	s.next, s.count, s.errno = 0, 0, errno
	if errno == 0 {
		s.count = int(n)
	}
	return errno != unix.EAGAIN
}

// Close ends waiting reads and writes.
func (s *socket) Close() error { return s.file.Close() }

func translate(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, os.ErrClosed):
		return umad.ErrClosed
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the simulator does not answer: %w", os.ErrDeadlineExceeded)
	case errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ENOTCONN), errors.Is(err, unix.ECONNRESET):
		return ErrNotRunning
	}
	return err
}
