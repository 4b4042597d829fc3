package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ibkit/ibkit/examples/internal/diags/diagstest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"sminfo": main}) }

func TestScripts(t *testing.T) { diagstest.RunScripts(t) }
