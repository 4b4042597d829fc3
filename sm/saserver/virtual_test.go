package saserver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/saserver"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/umad"
)

func TestVirtualPortsThatShareALIDAreToldApart(t *testing.T) {
	const redPod, bluePod mad.GUID = 0x71, 0x72
	r := newRig(t, saserver.Config{}, openAll)
	run := func(host int, pods ...mad.GUID) {
		fabric, v := r.subnet.Fabric.Clone(), new(topology.Virtualization)
		for i, guid := range pods {
			v.Ports = append(v.Ports, topology.VirtualPort{Index: mad.VPortIndex(i + 1), Info: mad.VPortInfo{State: mad.PortActive, GUID: guid}})
		}
		fabric.Index().ByGUID(r.hosts[host].GUID).Virtual = v
		r.see(fabric)
		r.reload("red=0x10,ipoib,defmember=full: #1,0x71; blue=0x20,ipoib,defmember=full: #3,0x72;")
	}
	run(6, redPod, bluePod)
	gid := func(guid mad.GUID) mad.GID { return mad.NewGID(mad.DefaultSubnetPrefix, guid) }
	ask := func(lid mad.LID, sender mad.GUID, request []byte) mad.Status {
		var header mad.Header
		require.NoError(t, header.Decode(r.Answer(request, umad.Address{LID: lid, QP: mad.QP1, Global: umad.GlobalRoute{GID: gid(sender)}}, nil)))
		return header.Status
	}
	path := encode(mad.MethodGet, &mad.PathRecord{SGID: gid(redPod), DGID: r.gid(1)}, mad.PathMaskSGID|mad.PathMaskDGID)
	group := mad.IPoIBBroadcastGID(red, mad.ScopeLink)
	join := encode(mad.MethodSet, &mad.MCMemberRecord{MGID: group, PortGID: gid(redPod), JoinState: mad.JoinFull},
		mad.MCMemberMaskMGID|mad.MCMemberMaskPortGID|mad.MCMemberMaskJoinState)
	for _, request := range [][]byte{path, join} {
		assert.NotEqual(t, mad.StatusOK, ask(r.lid(6), bluePod, request))
		assert.NotEqual(t, mad.StatusOK, ask(r.lid(6), r.hosts[6].GUID, request), "its host")
		assert.NotEqual(t, mad.StatusOK, ask(r.lid(5), redPod, request), "its GID from another LID")
		assert.Equal(t, mad.StatusOK, ask(r.lid(6), redPod, request))
	}
	assert.Equal(t, []mad.GUID{redPod}, r.members(group))

	front, reached := r.hosts[6].Peer, false
	for _, block := range r.SwitchMFT(front.Node.GUID()) {
		for mlid, mask := range block.MLIDs {
			reached = reached || mlid == r.group(group).Record.MLID && mask>>front.Number&1 != 0
		}
	}
	assert.True(t, reached, "the group's tree leads to the pod's physical port")

	run(6, bluePod)
	assert.Empty(t, r.members(group))
}
