package sa

import (
	"context"
	"errors"
	"fmt"

	"github.com/ibkit/ibkit/mad"
)

// ErrAliasRefused is returned when the SA leaves an alias GUID unassigned, as it does if another port has it.
var ErrAliasRefused = errors.New("the alias GUID was not assigned")

// GUIDQuery selects blocks of ports' GUIDs.
type GUIDQuery struct {
	LID   mad.LID
	Block *uint8
}

// GUIDs returns the blocks of GUID tables that match q.
func (c *Client) GUIDs(ctx context.Context, q GUIDQuery) ([]mad.GUIDInfoRecord, error) {
	var r mad.GUIDInfoRecord
	mask := put(&r.LID, q.LID, mad.GUIDInfoMaskLID) | putOptional(&r.Block, q.Block, mad.GUIDInfoMaskBlock)
	return Table(ctx, c, r, mask)
}

// SetAlias puts an alias GUID at an index, from 1 on, of the GUID table of the
// port at lid, and returns it. With a guid of 0 the SA chooses one.
func (c *Client) SetAlias(ctx context.Context, lid mad.LID, index uint8, guid mad.GUID) (mad.GUID, error) {
	record, mask := aliasRecord(lid, index, guid)
	answer, err := single(ctx, c, mad.MethodSet, record, mask)
	if err != nil {
		return 0, err
	}
	got := answer.GUIDs[index%mad.GUIDsPerBlock]
	if got == 0 || guid != 0 && got != guid {
		err := fmt.Errorf("%w: %v at index %d of LID %v", ErrAliasRefused, guid, index, lid)
		return 0, &Error{Method: mad.MethodSet, Attribute: mad.AttrGUIDInfoRecord, Err: err}
	}
	return got, nil
}

// DeleteAlias empties an index of the GUID table of the port at lid.
func (c *Client) DeleteAlias(ctx context.Context, lid mad.LID, index uint8) error {
	record, mask := aliasRecord(lid, index, 0)
	_, err := single(ctx, c, mad.MethodDelete, record, mask)
	return err
}

func aliasRecord(lid mad.LID, index uint8, guid mad.GUID) (mad.GUIDInfoRecord, mad.ComponentMask) {
	record, slot := mad.GUIDInfoRecord{LID: lid, Block: index / mad.GUIDsPerBlock}, int(index%mad.GUIDsPerBlock)
	record.GUIDs[slot] = guid
	return record, mad.GUIDInfoMaskLID | mad.GUIDInfoMaskBlock | mad.GUIDInfoMaskGUIDs.Element(slot)
}
