//go:build interop

package ibkit_test

import (
	"go/doc"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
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

// uncheckedExamples lists the Examples that have no output to check, and why.
var uncheckedExamples = map[string]string{
	"umad.Example":           "needs an adapter",
	"umad.ExampleLocalPorts": "needs an adapter",
	"umad/ibsim.Example":     "needs a running simulator",
	"sm/daemon.Example":      "ends the process; the package's tests run it as a program",
	"sm/storetest.Example":   "needs a testing.T",
}

// Each file with Examples is copied out alone, as a reader of the godoc would take it, so it can use no helper of other tests.
func TestGodocExamplesCompileInAnotherModule(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", "{{range .TestGoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .XTestGoFiles}}{{$.ImportPath}}/{{.}} {{end}}", "./...").Output()
	require.NoError(t, err)
	m, copied := newUserModule(t), 0
	for _, name := range strings.Fields(strings.ReplaceAll(string(out), module, "")) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		examples := doc.Examples(file)
		if len(examples) == 0 || strings.Contains(name, "internal/") {
			continue
		}
		for _, example := range examples {
			id := filepath.Dir(name) + ".Example" + example.Name
			assert.Equal(t, example.Output == "", uncheckedExamples[id] != "", "%s must check its output, or be listed as unchecked", id)
		}
		// As an ordinary file it is only compiled, which is much faster than linking a test.
		m.copy(name, filepath.Join(strings.TrimSuffix(name, ".go"), "example.go"))
		copied++
	}
	require.Greater(t, copied, 20)
	m.run("build", "./...")
}
