package ibkit_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/ibkit/ibkit/"

// layers lists the folders from the bottom up. A package imports only those of its own folder or of a lower layer.
var layers = [][]string{
	{"mad"},
	{"election", "umad"},
	{"mad/capture", "smp", "sa"},
	{"topology"},
	{"routing", "partition"},
	{"sm/qos", "sm/store", "sm/internal/batch", "sm/internal/loop", "sm/internal/ports"},
	{"sm/lids", "sm/lft", "sm/mcast", "sm/pkeys"},
	{"sm/bringup", "sm/saserver"},
	{"sm/internal"},
	{"sm", "sm/role"},
	{"sm/daemon", "topology/fabrictest"},
	{"examples"},
}

// place returns the most specific folder of layers that holds a package, or "" for the shared internal ones.
func place(pkg string) (folder string, layer int) {
	for i, folders := range layers {
		for _, f := range folders {
			if (pkg == f || strings.HasPrefix(pkg, f+"/")) && len(f) > len(folder) {
				folder, layer = f, i
			}
		}
	}
	return folder, layer
}

func TestImportsRunOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{join .Deps \" \"}}", "./...").Output()
	require.NoError(t, err)
	checked := 0
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		pkg, ours := strings.CutPrefix(fields[0], module)
		folder, layer := place(pkg)
		if folder == "" {
			assert.True(t, !ours || strings.HasPrefix(pkg, "internal/"), "%s is in no layer", pkg)
			// What a package of a layer reaches through a helper is checked with that package, below.
			for _, dep := range fields[1:] {
				assert.False(t, strings.HasPrefix(dep, module+"examples/") || dep == module+"sm/daemon", "%s imports %s", pkg, dep)
			}
			continue
		}
		for _, dep := range fields[1:] {
			checked++
			if depFolder, depLayer := place(strings.TrimPrefix(dep, module)); strings.HasPrefix(dep, module) && depFolder != "" {
				assert.True(t, depFolder == folder || depLayer < layer, "%s imports %s", pkg, dep)
			}
			// Only tests import routetest. If a package did, it would fail here for what routetest imports.
			if strings.HasPrefix(dep, "github.com/") && !strings.HasPrefix(dep, module) && pkg != "routing/internal/routetest" {
				assert.True(t, slices.Contains([]string{"examples", "mad/capture", "sm/daemon"}, folder), "%s imports %s", pkg, dep)
			}
		}
	}
	assert.NotZero(t, checked)
}

// Someone who copies an example out of the module must be able to build it, and its tests too.
func TestExamplesImportNothingPrivate(t *testing.T) {
	const imports = `{{join .Imports " "}} {{join .TestImports " "}} {{join .XTestImports " "}}`
	out, err := exec.Command("go", "list", "-tags", "interop", "-f", "{{.ImportPath}} "+imports, "./examples/...").Output()
	require.NoError(t, err)
	require.NotEmpty(t, out)
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		for _, dep := range fields[1:] {
			private := strings.HasPrefix(dep, module) && strings.Contains(dep, "/internal/")
			assert.False(t, private && !strings.HasPrefix(dep, module+"examples/"), "%s imports %s", fields[0], dep)
		}
	}
}

func TestUsersInheritLittle(t *testing.T) {
	for file, banned := range map[string][]string{
		"go.mod":            {"replace", "tool ", "etcd", "grpc", "prometheus"},
		"sm/cluster/go.mod": {"replace", "tool "},
	} {
		text, err := os.ReadFile(file)
		if os.IsNotExist(err) && file != "go.mod" {
			continue // the root module's zip leaves the other out
		}
		require.NoError(t, err)
		for _, word := range banned {
			assert.NotContains(t, string(text), word, file)
		}
	}
}
