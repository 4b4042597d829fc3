package mad_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ibkit/ibkit/mad"
)

func TestATrapForABadMKeyTellsTheSender(t *testing.T) {
	request := mad.DirectedSMP{Header: mad.NewHeader(mad.ClassSMPDirected, mad.MethodSet, mad.AttrPKeyTable, 0), DrSLID: mad.PermissiveLID}
	request.SetHops(4, 3)
	copy(request.ReturnPath[1:], []byte{7, 2, 9})
	sender := func(from mad.LID) (mad.LID, string) {
		notice := mad.NewBadMKeyNotice(mad.NodeSwitch, from, &request)
		lid, back := notice.Sender()
		return lid, back.String()
	}
	notice := mad.NewBadMKeyNotice(mad.NodeSwitch, mad.PermissiveLID, &request)
	assert.Equal(t, []byte{0x83, 0, 7, 2, 9, 0}, notice.Details[23:29], "dr_trunc_hop and dr_rtn_path of rdma-core's ntc_256")
	lid, back := sender(mad.PermissiveLID)
	assert.Equal(t, mad.PermissiveLID, lid)
	assert.Equal(t, "0,9,2,7", back)

	request.SetHops(41, 40)
	lid, _ = sender(mad.PermissiveLID)
	assert.Zero(t, lid, "the path does not fit")

	request.DrSLID = 12
	lid, _ = sender(mad.PermissiveLID)
	assert.Equal(t, mad.LID(12), lid)

	request.Class = mad.ClassSMP
	lid, _ = sender(5)
	assert.Equal(t, mad.LID(5), lid)
}
