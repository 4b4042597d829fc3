package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ibkit/ibkit/sm/daemon"
)

func TestMain(m *testing.M) {
	// The files of an OpenSM on this host must not count.
	isolated := func() {
		daemon.OpenSMDirs = []string{filepath.Join(os.Getenv("WORK"), "etc")}
		_ = os.Setenv("OSM_CACHE_DIR", filepath.Join(os.Getenv("WORK"), "cache"))
		main()
	}
	testscript.Main(m, map[string]func(){"refsm": isolated, "opensm": isolated})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}
