package umad

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ibkit/ibkit/internal/umadabi"
)

type kernelFile struct{ *os.File }

// openKernel does not block, so that Close ends a Read and a taken issm device is an error.
func openKernel(path string) (kernel, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return kernelFile{file}, nil
}

func (f kernelFile) register(r *umadabi.Registration) error {
	return f.ioctl(umadabi.RegisterAgent, unsafe.Pointer(r))
}

func (f kernelFile) unregister(agent uint32) error {
	return f.ioctl(umadabi.UnregisterAgent, unsafe.Pointer(&agent))
}

func (f kernelFile) ioctl(request uintptr, argument unsafe.Pointer) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var errno unix.Errno
	if raw.Control(func(fd uintptr) { _, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(argument)) }) != nil {
		return os.ErrClosed
	}
	if errno != 0 {
		return errno
	}
	return nil
}
