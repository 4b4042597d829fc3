//go:build !linux

package ibsim

import (
	"errors"
	"fmt"
	"time"

	"github.com/ibkit/ibkit/internal/simwire"
)

var errNotLinux = fmt.Errorf("%w: ibsim's sockets exist only on Linux", errors.ErrUnsupported)

type socket struct{}

func bind(string) (*socket, error)        { return nil, errNotLinux }
func (*socket) connect(string) error      { return errNotLinux }
func (*socket) limit(time.Duration)       {}
func (*socket) write([]byte) error        { return errNotLinux }
func (*socket) post(*simwire.Frame) error { return errNotLinux }
func (*socket) queue(*simwire.Frame) int  { return 0 }
func (*socket) flush() error              { return errNotLinux }
func (*socket) read() ([]byte, error)     { return nil, errNotLinux }
func (*socket) Close() error              { return nil }
