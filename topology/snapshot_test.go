package topology_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func TestSnapshotKeepsAllButKeys(t *testing.T) {
	fabric := load(t, mixedFile)
	leaf := fabric.Node(0x10)
	leaf.Switch.LinearFDBTop, leaf.Info.Revision, leaf.Port(0).Path = 20, 7, mad.NewPath(2, 5)
	uncabled := leaf.Port(4)
	uncabled.Info = mad.PortInfo{State: mad.PortDown, PhysState: mad.PhysDisabled, MTUCap: mad.MTU4096, MKey: 0x5ec2e75ec2e7}

	text, err := json.Marshal(map[string]*topology.Fabric{"inside": fabric})
	require.NoError(t, err)
	assert.NotContains(t, string(text), "5ec2e7")
	var decoded map[string]*topology.Fabric
	require.NoError(t, json.Unmarshal(text, &decoded))
	uncabled.Info.MKey = 0
	assert.Equal(t, fabric, decoded["inside"])
}

// versionOne must stay readable for good.
const versionOne = `{"format":"ibkit-fabric","version":1,"local":{"node":"0x2","port":1},"note":["from a later writer"],"nodes":[
{"guid":"0x1","type":"Switch","description":"leaf","port_count":2,"ports":[
  {"number":0,"guid":"0x1","lid":1},
  {"number":1,"state":"Active","width":"4x","speed":"NDR","peer":{"node":"0x2","port":1}},
  {"number":2,"state":"Down","phys_state":"Disabled"}]},
{"guid":"0x2","type":"CA","description":"?","description_hex":"ff","port_count":1,"ports":[
  {"number":1,"guid":"0x3","lid":4,"lmc":1,"width":"4x","speed":"NDR","peer":{"node":"0x1","port":1}}]}
]}`

func TestSnapshotOfVersionOne(t *testing.T) {
	fabric := readText(t, versionOne)
	assert.Equal(t, "\xff", fabric.Local.Node.Description)
	assert.Equal(t, mad.Rate400, fabric.Local.Peer.Rate())
	assert.Equal(t, mad.PhysDisabled, fabric.Node(1).Port(2).Info.PhysState)
	assert.Same(t, fabric.Local, fabric.Index().ByLID(5))

	for _, c := range []struct{ old, new, want string }{
		{`"version":1`, `"version":2`, "version 2, and this program reads up to 1"},
		{`"lmc":1,`, `"lmc":1,,`, "line 7"},
		{`"number":2`, `"number":3`, "line 2: \"leaf\" (0x0000000000000001) cannot have such a port 3"},
		{`"type":"CA"`, `"type":"Toaster"`, "line 6"},
		{`"local":{"node":"0x2"`, `"local":{"node":"0x9"`, "the local port"},
	} {
		_, err := topology.Read(strings.NewReader(strings.Replace(versionOne, c.old, c.new, 1)))
		assert.ErrorContains(t, err, c.want)
	}
}
