//go:build interop

package ibkit_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// userModule is a module of a user's, which depends on this one as it is in the working tree.
type userModule struct {
	t   *testing.T
	dir string
}

const userModulePath = "example.com/mine"

func newUserModule(t *testing.T) userModule {
	m := userModule{t, t.TempDir()}
	root, err := os.Getwd()
	require.NoError(t, err)
	m.copy("go.mod", "go.mod")
	m.copy("go.sum", "go.sum")
	ours := strings.TrimSuffix(module, "/")
	m.run("mod", "edit", "-module", userModulePath, "-require", ours+"@v0.0.0", "-replace", ours+"="+root)
	return m
}

// copy copies a file into the module, and points its imports of examples/ at the copies.
func (m userModule) copy(from, to string) {
	text, err := os.ReadFile(from)
	require.NoError(m.t, err)
	to = filepath.Join(m.dir, to)
	require.NoError(m.t, os.MkdirAll(filepath.Dir(to), 0o700))
	moved := strings.ReplaceAll(string(text), `"`+module+"examples/", `"`+userModulePath+"/examples/")
	require.NoError(m.t, os.WriteFile(to, []byte(moved), 0o600))
}

func (m userModule) run(args ...string) string {
	command := exec.Command("go", args...)
	command.Dir, command.Env = m.dir, append(os.Environ(), "GOWORK=off")
	out, err := command.CombinedOutput()
	require.NoError(m.t, err, "%s", out)
	return string(out)
}

func TestExamplesBuildInAnotherModule(t *testing.T) {
	m := newUserModule(t)
	require.NoError(t, filepath.WalkDir("examples", func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			m.copy(path, path)
		}
		return err
	}))
	m.run("list", "-export", "-test", "./...") // This compiles the programs and their tests.
	require.Contains(t, m.run("run", "./examples/refsm", "--sim=ft2-16", "--once"), "subnet up")
}
