//go:build guest && linux

package ports_test

import (
	"fmt"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
)

const moduleRoot = "../../.."

// targets gives Debian's name for each of Go's architectures.
var targets = map[string]string{
	"386": "i686-linux-gnu", "arm64": "aarch64-linux-gnu", "ppc64le": "powerpc64le-linux-gnu", "s390x": "s390x-linux-gnu",
}

// runGo does not optimize, which saves a third of the time that compiling the standard library takes.
func runGo(t *testing.T, arch, command string, args ...string) {
	env := []string{"GOARCH=" + arch, "CGO_ENABLED=0"}
	args = append([]string{command, "-gcflags=all=-N -l -dwarf=false"}, args...)
	interop.Start(t, interop.Command{Name: "go", Args: args, Dir: moduleRoot, Env: env, Limit: 10 * time.Minute}).Wait().OK()
}

func TestModuleBuilds(t *testing.T) {
	list := interop.Start(t, interop.Command{Name: "go", Args: []string{"list", "./..."}, Dir: moduleRoot}).Wait().OK()
	// The public packages and the programs bring in all the internal ones but the tests' helpers.
	public := slices.DeleteFunc(strings.Fields(list), func(path string) bool { return strings.Contains(path, "/internal/") })
	require.NotEmpty(t, public)
	runGo(t, "386", "build", public...)
	// Apart from the size of a word, only the ports depend on the architecture. TestWireFormatsOnOtherWords builds them for s390x.
	for _, arch := range []string{"arm64", "ppc64le"} {
		runGo(t, arch, "build", "./umad/...")
	}
}

// TestWireFormatsOnOtherWords runs the codecs and the device on a big-endian and on a 32-bit CPU.
func TestWireFormatsOnOtherWords(t *testing.T) {
	for arch, emulator := range map[string]string{"s390x": "qemu-s390x", "386": ""} { // an amd64 host runs 386 itself
		t.Run(arch, func(t *testing.T) {
			runGo(t, arch, "test", "-vet=off", "-exec="+emulator, "./mad", "./umad")
		})
	}
}

// structures gives the kernel's name for each type of package umadabi, and then for each of its named fields in turn.
var structures = map[string]string{
	"Header": "ib_user_mad_hdr id status timeout_ms retries length qpn qkey lid sl path_bits " +
		"grh_present gid_index hop_limit traffic_class gid flow_label pkey_index",
	"Registration": "ib_user_mad_reg_req2 id qpn mgmt_class mgmt_class_version flags method_mask oui rmpp_version",
}

var constants = map[string]string{
	"RegisterAgent": "IB_USER_MAD_REGISTER_AGENT2", "UnregisterAgent": "IB_USER_MAD_UNREGISTER_AGENT", "Version": "IB_USER_MAD_ABI_VERSION",
}

// TestABIIsTheKernels has a C compiler for each architecture check what Go makes of
// package umadabi there, against that architecture's kernel headers.
func TestABIIsTheKernels(t *testing.T) {
	for arch, target := range targets {
		t.Run(arch, func(t *testing.T) {
			var source strings.Builder
			source.WriteString("#include <rdma/ib_user_mad.h>\n")
			claim := func(expression string, value any) {
				fmt.Fprintf(&source, "_Static_assert(%s == %v, \"\");\n", expression, value)
			}
			sizes := types.SizesFor("gc", arch)
			abi := typeCheck(t, arch, sizes).Scope()
			for ours, theirs := range constants {
				claim(theirs, abi.Lookup(ours).(*types.Const).Val())
			}
			for ours, theirs := range structures {
				layout, names := abi.Lookup(ours).Type().Underlying().(*types.Struct), strings.Fields(theirs)
				structure, members := "struct "+names[0], names[1:]
				claim("sizeof("+structure+")", sizes.Sizeof(layout))
				fields := slices.Collect(layout.Fields())
				for i, offset := range sizes.Offsetsof(fields) {
					if fields[i].Name() != "_" {
						claim(fmt.Sprintf("__builtin_offsetof(%s, %s)", structure, members[0]), offset)
						claim(fmt.Sprintf("sizeof(((%s *)0)->%s)", structure, members[0]), sizes.Sizeof(fields[i].Type()))
						members = members[1:]
					}
				}
				require.Empty(t, members)
			}
			interop.Run(t, "clang", "--target="+target, "-fsyntax-only", "-nostdinc", "-I", "/usr/"+target+"/include",
				interop.TempFile(t, "abi.c", source.String())).OK()
		})
	}
}

// typeCheck reads package umadabi as the compiler for an architecture would.
func typeCheck(t *testing.T, arch string, sizes types.Sizes) *types.Package {
	saved := build.Default
	defer func() { build.Default = saved }()
	build.Default.GOARCH, build.Default.CgoEnabled = arch, false

	found, err := build.ImportDir(filepath.Join(moduleRoot, "internal/umadabi"), 0)
	require.NoError(t, err)
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range found.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(found.Dir, name), nil, 0)
		require.NoError(t, err)
		files = append(files, file)
	}
	config := types.Config{Sizes: sizes, Importer: importer.ForCompiler(positions, "source", nil)}
	checked, err := config.Check(found.Name, positions, files, nil)
	require.NoError(t, err)
	return checked
}
