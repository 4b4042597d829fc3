package opensmconf_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/opensmconf"
)

func TestOnlyVirtEnabled2TurnsAnExtensionOn(t *testing.T) {
	for text, want := range map[string]sm.VendorConfig{
		"virt_enabled 0": {},
		"virt_enabled 1": {},
		"virt_enabled 2": {VirtualPorts: true},
		"routing_engine ar_ftree\nar_sl_mask 0xffff": {},
	} {
		loader := opensmconf.Loader{File: filepath.Join(t.TempDir(), "opensm.conf")}
		require.NoError(t, os.WriteFile(loader.File, []byte(text), 0o600))
		result, err := loader.Load()
		require.NoError(t, err)
		assert.Equal(t, want, result.Config.Vendor, text)
	}
}
