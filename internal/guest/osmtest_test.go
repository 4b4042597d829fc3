//go:build guest && linux

package guest_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOsmtestPasses(t *testing.T) {
	forEachManager(t, func(t *testing.T, m manager) {
		r := newRig(t, 2)
		r.startManager(m, settings{}).Await(subnetUp)
		inventory := filepath.Join(t.TempDir(), "inventory")
		for _, flow := range []string{"c", "v", "a", "s", "m"} {
			result := r.start("osmtest", "-g", r.hosts[1].GUID.String(), "-f", flow, "-i", inventory, "-l", "stdout").Wait()
			assert.Regexp(t, `OSMTEST: TEST ".*" PASS`, result.OK(), "flow %s", flow)
		}
	})
}
