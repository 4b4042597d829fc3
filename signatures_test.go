//go:build interop

package ibkit_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// parts lists the packages from which a subnet manager can be assembled.
var parts = []string{"sm/bringup", "sm/lft", "sm/lids", "sm/mcast", "sm/pkeys", "sm/role", "sm/saserver"}

// exportedTypes returns the types that an exported name shows: its own, and those of its exported fields and methods.
func exportedTypes(object types.Object) []types.Type {
	shown := []types.Type{types.Unalias(object.Type())}
	if _, isType := object.(*types.TypeName); !isType {
		return shown
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			shown = append(shown, method.Type())
		}
	}
	structure, isStruct := object.Type().Underlying().(*types.Struct)
	if !isStruct {
		return append(shown, object.Type().Underlying())
	}
	for field := range structure.Fields() {
		if field.Exported() {
			shown = append(shown, field.Type())
		}
	}
	return shown
}

func TestThePartsNameNoInternalType(t *testing.T) {
	out, err := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./examples/minism").Output()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	require.NotContains(t, exports, module+"sm", "minism and the parts do without it")
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, part := range parts {
		pkg, err := packages.Import(module + part)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if !token.IsExported(name) {
				continue
			}
			for _, shown := range exportedTypes(pkg.Scope().Lookup(name)) {
				assert.NotContains(t, shown.String(), "/internal/", "%s.%s", part, name)
			}
		}
	}
}
