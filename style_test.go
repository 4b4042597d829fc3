package ibkit_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheMethodsOfTheManagersTypesStayTogether(t *testing.T) {
	files := map[string][]string{} // by folder and type
	require.NoError(t, fs.WalkDir(os.DirFS("."), "sm", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || function.Recv == nil {
				continue
			}
			owner := path.Dir(name) + "." + strings.TrimPrefix(types.ExprString(function.Recv.List[0].Type), "*")
			if !slices.Contains(files[owner], name) {
				files[owner] = append(files[owner], name)
			}
		}
		return nil
	}))
	require.NotEmpty(t, files["sm.Manager"])
	for owner, names := range files {
		assert.LessOrEqual(t, len(names), 3, "%s has methods in %v", owner, names)
	}
}
