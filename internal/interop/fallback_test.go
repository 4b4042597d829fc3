//go:build interop

package interop_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/interop"
	"github.com/ibkit/ibkit/internal/simserver"
	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm/opensmconf"
	"github.com/ibkit/ibkit/topology"
)

var generatedFiles = flag.Int("generated-files", 60, "how many files of each kind to compare with OpenSM")

// compareWithOpenSM requires that OpenSM reads each generated file as we do, unless we refuse it or warn of it.
// The function differ returns what OpenSM does otherwise, or "".
func compareWithOpenSM(t *testing.T, generate func(*writer) (files map[string]string), differ func(t *testing.T, dir string, ours *opensmconf.Result) string) {
	var refused, same, warned, foreseen int
	for seed := range *generatedFiles {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			dir, files := t.TempDir(), generate(&writer{Rand: rand.New(rand.NewPCG(uint64(seed), 21))})
			for name, text := range files {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
			}
			ours, err := (&opensmconf.Loader{File: filepath.Join(dir, "opensm.conf")}).Load()
			if err != nil {
				refused++
				return
			}
			difference := differ(t, dir, ours)
			switch {
			case slices.ContainsFunc(ours.Warnings, tellsOfADifference):
				warned++
				if difference != "" {
					foreseen++
				}
			case difference == "":
				same++
			default:
				t.Errorf("no warning, although %s\n%q", difference, files)
			}
		})
	}
	t.Logf("%d files refused, %d read alike, %d warned of, of which OpenSM did read %d otherwise", refused, same, warned, foreseen)
	assert.Greater(t, same, *generatedFiles/6)
	assert.Positive(t, foreseen)
}

func tellsOfADifference(warning error) bool {
	if placed, ok := errors.AsType[*opensmconf.ParseError](warning); ok {
		warning = placed.Err // the test's folder has OpenSM in its name
	}
	return strings.Contains(strings.ReplaceAll(warning.Error(), "as in OpenSM", ""), "OpenSM")
}

// underOpenSM has OpenSM bring a fabric up from the files in dir, at the first host.
func underOpenSM(t *testing.T, dir string, design *topology.Fabric, flags ...string) (*interop.Process, *interop.Sim, *testfabric.Fabric) {
	sim, fabric := interop.Serve(t, design, simserver.Options{})
	command := sim.Command("node00000", "opensm", append(flags, "-F", "opensm.conf", "-P", "partitions.conf", "-Y", "qos-policy.conf",
		"-f", "stdout", "-d2", "--dump_files_dir", dir)...)
	command.Dir, command.Env = dir, append(command.Env, "OSM_CACHE_DIR="+dir, "OSM_TMP_DIR="+dir)
	opensm := interop.Start(t, command)
	opensm.Await("SUBNET UP")
	return opensm, sim, fabric
}

var dumpedGroup = regexp.MustCompile(`MC Group .* mgid=(\w+):(\w+) .* qkey=(\w+) .* mtu=(\w+) tclass=(\w+) pkey=(\w+) rate=(\w+) .* sl_flow_hop=(\w+)`)

// dumpedGroups reads the groups from what OpenSM writes with sa_db_dump. With no group it may write nothing.
func dumpedGroups(dir string) map[partition.PlannedGroup]bool {
	text, _ := os.ReadFile(filepath.Join(dir, "opensm-sa.dump"))
	groups := map[partition.PlannedGroup]bool{}
	for _, match := range dumpedGroup.FindAllStringSubmatch(string(text), -1) {
		n := func(i int) uint64 {
			value, _ := strconv.ParseUint(match[i], 0, 64)
			return value
		}
		groups[partition.PlannedGroup{PKey: mad.PKey(n(6)), Group: partition.Group{
			MGID: mad.NewGID(mad.SubnetPrefix(n(1)), mad.GUID(n(2))), QKey: mad.QKey(n(3)), MTU: mad.MTU(n(4) & 63), TClass: uint8(n(5)),
			Rate: mad.Rate(n(7) & 63), SL: mad.SL(n(8) >> 28), FlowLabel: uint32(n(8) >> 8 & 0xfffff),
		}}] = true
	}
	return groups
}

func TestOpenSMReadsPartitionsAlikeOrWeWarn(t *testing.T) {
	compareWithOpenSM(t, (*writer).partitionSite, func(t *testing.T, dir string, ours *opensmconf.Result) string {
		design := loadFabric(t, "ft2-16")
		opensm, _, fabric := underOpenSM(t, dir, design, "--once")
		opensm.Wait() // with any status: under the shim it sometimes crashes as it exits
		config := ours.Config
		plan, err := config.Partitions.Plan(design, partition.Options{Self: hostGUID(0), AllowBoth: config.Isolation.AllowBoth, IgnoreSLs: config.QoS == nil})
		require.NoError(t, err)
		used := map[mad.PKey]bool{}
		for port := range design.EndPorts() {
			theirs := slices.DeleteFunc(fabric.PKeys(port), func(key mad.PKey) bool { return !key.IsValid() })
			want := plan.Keys(port.GUID)
			if len(theirs) == 0 || theirs[0] != want[0] || !slices.Equal(slices.Sorted(slices.Values(theirs)), slices.Sorted(slices.Values(want))) {
				return fmt.Sprintf("%v holds %v under OpenSM and %v here", port, theirs, want)
			}
			for _, key := range want {
				used[key.Full()] = true
			}
		}
		// OpenSM drops a partition that has no port, and its groups.
		theirs, want := dumpedGroups(dir), map[partition.PlannedGroup]bool{}
		for _, group := range plan.Groups() {
			if used[group.PKey] {
				want[partition.PlannedGroup{Group: group.Group, PKey: group.PKey}] = true
			}
		}
		if !maps.Equal(theirs, want) {
			return fmt.Sprintf("OpenSM has the groups %v, and we %v", theirs, want)
		}
		return ""
	})
}

func TestOpenSMReadsQoSPoliciesAlikeOrWeWarn(t *testing.T) {
	compareWithOpenSM(t, (*writer).qosSite, func(t *testing.T, dir string, ours *opensmconf.Result) string {
		design := loadFabric(t, "ft2-16")
		_, sim, _ := underOpenSM(t, dir, design)
		client := sa.NewClient(sim.Dial("node00001"))
		design.Local = design.Index().ByGUID(hostGUID(0))
		plan, err := ours.Config.Partitions.Plan(design, partition.Options{})
		require.NoError(t, err)
		classifier := ours.Config.QoSPolicy.Classifier(design, plan)
		for pair := range 16 {
			from, to := hostGUID(pair/4), hostGUID(pair%4)
			for _, q := range []sa.PathQuery{{}, {PKey: 0xffff}, {PKey: 0x8001}, {ServiceID: 0x10005}, {ServiceID: 0x10648ca}, {QoSClass: new(uint16(5))}} {
				q.SGID, q.DGID = mad.NewGID(mad.DefaultSubnetPrefix, from), mad.NewGID(mad.DefaultSubnetPrefix, to)
				if from == to || q.PKey == 0x8001 && !plan.Key(from, 1).Matches(plan.Key(to, 1)) {
					continue
				}
				record, mask := mad.PathRecord{PKey: q.PKey, ServiceID: q.ServiceID, QoSClass: 5}, mad.ComponentMask(0)
				for bit, given := range map[mad.ComponentMask]bool{
					mad.PathMaskPKey: q.PKey != 0, mad.PathMaskServiceID: q.ServiceID != 0, mad.PathMaskQoSClass: q.QoSClass != nil,
				} {
					if given {
						mask |= bit
					}
				}
				level := classifier.Level(from, to, &record, mask)
				path, err := client.Path(t.Context(), q)
				if err != nil || path.SL != level.SL || level.MTU != 0 && path.MTU > level.MTU {
					return fmt.Sprintf("OpenSM gives %+v SL %d and MTU %v (%v), and we %+v", q, path.SL, path.MTU, err, level)
				}
			}
		}
		return ""
	})
}

// readByOpenSM returns what the options in a file mean to OpenSM, which can write them out.
func readByOpenSM(t *testing.T, path string) *opensmconf.Result {
	written := filepath.Join(t.TempDir(), "written.conf")
	interop.Run(t, "opensm", "-F", path, "-c", written).OK()
	result, err := (&opensmconf.Loader{File: written, Overrides: map[string]string{"partition_config_file": "(null)", "qos_policy_file": "(null)"}}).Load()
	if err != nil {
		return &opensmconf.Result{}
	}
	result.Warnings = nil
	return result
}

func TestOpenSMReadsOptionsAlikeOrWeWarn(t *testing.T) {
	compareWithOpenSM(t, (*writer).optionsSite, func(t *testing.T, dir string, ours *opensmconf.Result) string {
		theirs := readByOpenSM(t, filepath.Join(dir, "opensm.conf")).Config
		view := func(r *opensmconf.Result) string {
			c := r.Config
			return fmt.Sprint(c.Priority, c.Addresses.LMC, uint64(c.Keys.M), c.Keys.Protection, c.Keys.Lease, c.Isolation, c.Sweep.Interval, c.QoS != nil, c.Routing)
		}
		if want, got := view(ours), view(&opensmconf.Result{Config: theirs}); want != got {
			return fmt.Sprintf("OpenSM reads %s, and we %s", got, want)
		}
		return ""
	})
}

func TestTheFileThatWeCreateHoldsOpenSMsDefaults(t *testing.T) {
	text, err := new(opensmconf.Loader).Options()
	require.NoError(t, err)
	ours, theirs := readByOpenSM(t, interop.TempFile(t, "ours.conf", string(text))), readByOpenSM(t, interop.TempFile(t, "empty.conf", ""))
	require.NotZero(t, theirs.Config.Sweep.Interval)
	assert.True(t, reflect.DeepEqual(theirs, ours), "%+v\n%+v", theirs, ours)
}
