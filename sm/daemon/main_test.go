package daemon_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ibkit/ibkit/sm/daemon"
)

// The tests run the package's example as a program.
func TestMain(m *testing.M) {
	daemon.OpenSMDirs = nil // The files of an OpenSM on this host must not count.
	testscript.Main(m, map[string]func(){"refsm": Example})
}
