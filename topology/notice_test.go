package topology_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
)

func TestNoticesAreFoundAndDescribed(t *testing.T) {
	fabric, err := topology.Load("ft2-16")
	require.NoError(t, err)
	host, leaf := fabric.Local, fabric.Local.Peer.EndPort()
	host.Info.LID, leaf.Info.LID = 1, 7
	index := fabric.Index()

	integrity := func(port byte) mad.Notice {
		return mad.Notice{Generic: true, Trap: mad.TrapLinkIntegrity, IssuerLID: 7, Details: [54]byte{3: 7, 4: port, 21: 1}}
	}
	vendor := integrity(3)
	vendor.Generic, vendor.Producer = false, 0x2c9
	for _, c := range []struct {
		notice mad.Notice
		port   *topology.Port
		text   string
	}{
		{mad.NewGIDNotice(mad.TrapGIDInService, 7, mad.NewGID(mad.DefaultSubnetPrefix, host.GUID)), host, "trap 64 (port in service): fe80::2:c903:0:5"},
		{mad.NewGIDNotice(mad.TrapGroupCreated, 7, mad.NewGID(0xff12<<48, host.GUID)), nil, "trap 66 (multicast group created): ff12::2:c903:0:5"},
		{mad.NewLinkStateNotice(7), leaf, "trap 128 (link state changed): LID 7"},
		{mad.NewLinkStateNotice(8), nil, "trap 128 (link state changed): LID 8"},
		{integrity(3), leaf.Node.Port(3), "trap 129 (link integrity threshold reached): LID 7 port 3"},
		{integrity(200), nil, "trap 129 (link integrity threshold reached): LID 7 port 200"},
		{mad.Notice{Generic: true, Trap: 999, IssuerLID: 1}, host, "trap 999 from LID 1"},
		{vendor, leaf, "a trap of vendor 0x2c9 from LID 7"},
	} {
		assert.Same(t, c.port, index.ByNotice(c.notice), c.text)
		assert.Equal(t, c.text, c.notice.String())
	}
}
