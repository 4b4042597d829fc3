//go:build interop

package cluster_test

import (
	"go/doc"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A reader of the godoc copies an Example out alone, so it can use no internal package and no helper of other tests.
func TestExamplesStandAlone(t *testing.T) {
	needsEtcd := map[string]bool{"example_test.go": true, "etcdstore/example_test.go": true}
	names, err := filepath.Glob("*/example*_test.go")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range append(names, "example_test.go") {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		for _, imported := range file.Imports {
			assert.NotContains(t, imported.Path.Value, "/internal", name)
		}
		for _, example := range doc.Examples(file) {
			assert.Equal(t, needsEtcd[name], example.Output == "", "%s must check its output unless it needs etcd", name)
		}
		out, err := exec.Command("go", "list", "-export", "-test", name).CombinedOutput()
		assert.NoError(t, err, "%s", out)
	}
}
