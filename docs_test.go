//go:build interop

package ibkit_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pages returns the text of the manual, by file.
func pages(t *testing.T) map[string]string {
	names, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, name := range append(names, "README.md", "CONTRIBUTING.md", "CHANGELOG.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		texts[name] = string(text)
	}
	return texts
}

func TestLinksOfTheManual(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	code := regexp.MustCompile("(?s)```.*?```")
	all := pages(t)
	for name, text := range all {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := name
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(name), match[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, name)
			if match[2] != "" {
				assert.Contains(t, anchors(all[target]), match[2], "%s links to %s", name, target)
			}
		}
		assert.True(t, name == "README.md" || strings.Contains(all["README.md"], "("+name+")"), "the README does not list %s", name)
	}
}

// anchors returns the names by which a link reaches the headings of a page.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestTheMapListsEveryPublicPackage(t *testing.T) {
	text, err := os.ReadFile("doc.go")
	require.NoError(t, err)
	list := exec.Command("go", "list", "-f", `{{if not (eq .Name "main" "ibkit")}}{{.ImportPath}}{{end}}`, "./...", "../../...")
	list.Dir = "sm/cluster" // Its workspace holds both modules.
	out, err := list.Output()
	require.NoError(t, err)
	require.NotEmpty(t, out)
	for path := range strings.FieldsSeq(string(out)) {
		assert.True(t, strings.Contains(path, "internal") || strings.Contains(string(text), "["+path+"]"), "doc.go does not list %s", path)
	}
}

// given declares what the manual's snippets take for granted.
const given = `
var (
	ctx context.Context; t *testing.T; conn *umad.Conn; client *smp.Client; fabric *topology.Fabric
	manager *sm.Manager; policy *partition.Policy; members []partition.Member; old *routing.Tables
	guid, host mad.GUID; peer, group mad.GID; previous *counters.Scan; err error
	scrape func(context.Context, *umad.Conn) string
)
func must[T any](value T, _ error) T { return value }
`

func TestGoCodeOfTheManualCompiles(t *testing.T) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", "./...", "../../...", "testing")
	list.Dir = "sm/cluster" // its workspace holds both modules
	out, err := list.Output()
	require.NoError(t, err)
	exports, imports := map[string]string{}, ""
	for line := range strings.Lines(string(out)) {
		fields := append(strings.Fields(line), "")
		path := fields[0]
		exports[path] = fields[2]
		// The snippets have a variable with the name of package client.
		public := strings.HasPrefix(path, module) && !strings.Contains(path, "internal") && fields[1] != "main" && fields[1] != "client"
		if public || slices.Contains([]string{"context", "errors", "fmt", "log", "os", "testing", "time", "github.com/prometheus/client_golang/prometheus"}, path) {
			imports += fmt.Sprintf("import %q;", path)
		}
	}
	files, checked := token.NewFileSet(), 0
	packages := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for name, text := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatchIndex(text, -1) {
			code := fmt.Sprintf("//line %s:%d\n%s", name, 1+strings.Count(text[:block[2]], "\n"), text[block[2]:block[3]])
			if !strings.HasPrefix(text[block[2]:], "func ") {
				code = "func _() {\n" + code + "}"
			}
			file, err := parser.ParseFile(files, "", "package manual;"+imports+given+code, 0)
			require.NoError(t, err)
			config := types.Config{Importer: packages, Error: func(err error) {
				assert.Contains(t, err.Error(), "not used")
			}}
			_, _ = config.Check("manual", files, []*ast.File{file}, nil) // each error goes to config.Error
			checked++
		}
	}
	assert.NotZero(t, checked)
}
