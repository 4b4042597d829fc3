package interop

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Corpus returns a path in the folder that IBKIT_CORPUS names, and skips the test if that is unset.
func Corpus(t testing.TB, elements ...string) string {
	t.Helper()
	dir := os.Getenv("IBKIT_CORPUS")
	if dir == "" {
		t.Skip("IBKIT_CORPUS is not set")
	}
	return filepath.Join(append([]string{dir}, elements...)...)
}

// Tool returns a path in the tools folder beside the corpus, such as that of "opensm-time".
func Tool(t testing.TB, name string) string {
	t.Helper()
	return Corpus(t, "..", "tools", name)
}

// TempFile writes text to a file in a scratch folder, and returns its path.
func TempFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	write(t, path, text)
	return path
}

// Fabricgen writes a benchmark fabric, such as "ft2-64", to a topology file and returns its path.
// Its hosts are described as "node00000 mlx5_0" and so on.
func Fabricgen(t testing.TB, name string, flags ...string) string {
	t.Helper()
	return TempFile(t, name+".net", Run(t, Tool(t, "fabricgen"), append([]string{name}, flags...)...).OK())
}

// RouteJudge grades the tables in a file of dump_fts output against a file of
// ibnetdiscover output, and returns the figures by name: "unreachable", "unmanaged", "credit_loop" and others.
func RouteJudge(t testing.TB, fabricFile, tablesFile string, flags ...string) map[string]float64 {
	t.Helper()
	judge := build(t, "routejudge", Tool(t, "routejudge"), "main.go")
	result := Run(t, judge, append(flags[:len(flags):len(flags)], fabricFile, tablesFile)...)
	figures := map[string]float64{}
	for field := range strings.FieldsSeq(result.Stdout) {
		name, text, _ := strings.Cut(field, "=")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			figures[name] = value
		}
	}
	if _, ok := figures["unreachable"]; !ok {
		result.process.fail("gave no verdict")
	}
	return figures
}

// JudgeRoutes is [RouteJudge] on what ibnetdiscover and dump_fts read from the simulated switches.
func (s *Sim) JudgeRoutes(flags ...string) map[string]float64 {
	s.t.Helper()
	fabric := TempFile(s.t, "fabric.net", s.Run("", "ibnetdiscover").OK())
	tables := TempFile(s.t, "lfts.txt", s.Run("", "dump_fts", "-n").OK())
	return RouteJudge(s.t, fabric, tables, flags...)
}

// Build compiles one of the programs in examples/, such as "refsm", and returns its path.
func Build(t testing.TB, example string) string {
	t.Helper()
	return build(t, example, moduleRoot(t), "./examples/"+example)
}

var built sync.Map // the paths of the programs that are up to date

// build keeps programs in the user's cache, where the go command relinks them only after a change.
func build(t testing.TB, name, dir, target string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	sum := sha256.Sum256([]byte(dir))
	path := filepath.Join(cache, "ibkit-interop", fmt.Sprintf("%x", sum[:6]), name)
	if _, ok := built.Load(path); !ok {
		args := []string{"build", "-buildvcs=false", "-o", path, target}
		Start(t, Command{Name: "go", Args: args, Dir: dir, Limit: 5 * time.Minute}).Wait().OK()
		built.Store(path, true)
	}
	return path
}

func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "examples")); err == nil {
			return dir
		}
	}
	t.Fatal("the working folder is not within the module")
	return ""
}
