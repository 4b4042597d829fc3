//go:build guest && linux

package guest_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// activity matches the one figure that changes between two runs of a tool.
var activity = regexp.MustCompile(`(activity count |ActCount\.+)\d+`)

// same returns what a C tool prints on adapter 1, and checks that ours prints that too.
func (r *rig) same(tool, args string) string {
	r.t.Helper()
	want, got := r.run(1, tool, args).OK(), r.run(1, ours(tool), args)
	assert.NotEmpty(r.t, want, "%s %s", tool, args)
	assert.Equal(r.t, activity.ReplaceAllString(want, "$1"), activity.ReplaceAllString(got.OK(), "$1"), "%s %s", tool, args)
	assert.Empty(r.t, got.Stderr, "%s %s", tool, args)
	return want
}

func TestToolsPrintWhatTheCToolsPrint(t *testing.T) {
	forEachManager(t, func(t *testing.T, m manager) {
		r := newRig(t, 2)
		r.startManager(m, settings{}).Await(subnetUp)
		leaf := r.hosts[1].Peer
		for _, args := range []string{
			"-D NI 0", "-D PI 0,1 2", fmt.Sprintf("-G ND %v", r.hosts[5].GUID), fmt.Sprintf("-c NI %v 0,%d", r.LID(leaf), leaf.Number),
			fmt.Sprint("PKeys ", r.lid(0)), fmt.Sprint("GI ", r.lid(1)), fmt.Sprint("SI ", r.LID(leaf)),
			"-D SL2VL 0,1 2", "-D VLArb 0,1 2", "-D MEPI 0,1 2",
		} {
			r.same("smpquery", args)
		}
		assert.Contains(t, r.same("sminfo", ""), "SMINFO_MASTER")
		r.same("sminfo", fmt.Sprint("-G ", r.hosts[0].GUID))

		nodes := len(r.Topology().Nodes())
		assert.Equal(t, nodes, strings.Count(r.same("saquery", "NR"), "NodeRecord dump"))
		assert.Equal(t, nodes*nodes, strings.Count(r.same("saquery", "-p"), "PathRecord dump"), "over 100 segments")
		for _, args := range []string{"-c", "PIR", "LR", "SL2VL", "VLAR", "--smkey 1 PKTR", "LFTR", "GIR", "SWIR", "SMIR", "-g", "-s", "-D"} {
			r.same("saquery", args)
		}
	})
}
