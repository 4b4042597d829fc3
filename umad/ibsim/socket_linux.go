package ibsim

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibkit/ibkit/internal/simwire"
	"github.com/ibkit/ibkit/umad"
)

// socket is a datagram socket that is bound first and connected later, which
// package net cannot do. Unconnected, it would queue only ten messages.
type socket struct {
	file     *os.File
	raw      syscall.RawConn
	patience time.Duration // for room to post a frame

	// One recvmmsg fills many buffers. They are a byte too long, to show up oversized messages.
	buffers [window][simwire.FrameSize + 1]byte
	inbox   batch
	next    int

	outbox outbox
}

func bind(name string) (*socket, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	s := &socket{file: os.NewFile(uintptr(fd), "ibsim"), patience: patience}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: name}); err != nil {
		return nil, errors.Join(fmt.Errorf("binding socket %q: %w", name, err), s.Close())
	}
	for i := range s.buffers {
		s.inbox.point(i, s.buffers[i][:])
	}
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
	_ = s.file.SetDeadline(deadline) // This fails only once the socket is closed, as the next read or write does.
}

func (s *socket) write(b []byte) error {
	_, err := s.file.Write(b)
	return translate(err)
}

// read returns the next message, which is valid until the next call.
func (s *socket) read() ([]byte, error) {
	if s.next == s.inbox.count {
		s.next = 0
		if err := s.inbox.transfer(s.raw.Read, unix.SYS_RECVMMSG, window); err != nil {
			return nil, err
		}
	}
	s.next++
	return s.buffers[s.next-1][:s.inbox.messages[s.next-1].length], nil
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
