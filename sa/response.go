package sa

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/umad"
)

// shortSwitchInfoRecord is the length of a SwitchInfoRecord without SwitchInfo's reserved tail, as OpenSM sends it.
const shortSwitchInfoRecord = 24

// Response is a successful answer.
type Response struct {
	Header mad.SAHeader
	// Data holds the records.
	Data []byte

	request Request
	from    mad.LID
	cut     bool
}

func parseResponse(req Request, port umad.PortInfo, answer []byte) (*Response, error) {
	r := &Response{request: req, from: port.SMLID}
	// A refusal may stop after the common header.
	if err := r.Header.Header.Decode(answer); err != nil {
		return nil, err
	}
	if err := r.Header.Err(); err != nil {
		return nil, err
	}
	if err := r.Header.Decode(answer); err != nil {
		return nil, err
	}
	if r.Header.Method != req.Method.Response() {
		return nil, fmt.Errorf("the answer is a %v", r.Header.Method)
	}
	r.Data = answer[mad.SAHeaderSize:]
	r.cut = r.isTable() && port.NoRMPP && len(answer) >= mad.Size
	return r, nil
}

func (r *Response) isTable() bool {
	return r.Header.Method == mad.MethodGetTableResp || r.Header.Method == mad.MethodGetMultiResp
}

// AttributeOf is satisfied by *T when T is an attribute, such as [mad.PathRecord].
type AttributeOf[T any] interface {
	*T
	mad.Attribute
}

// Records decodes the records of an answer. It returns those that it has along with [ErrIncomplete].
func Records[T any, P AttributeOf[T]](r *Response) ([]T, error) {
	blank := P(new(T))
	encoded, err := r.split(blank.AttributeID(), len(blank.Append(nil)))
	if err != nil {
		return nil, r.failed(err)
	}
	records := make([]T, len(encoded))
	for i, data := range encoded {
		if err := P(&records[i]).Decode(data); err != nil {
			return nil, r.failed(err)
		}
	}
	if r.cut {
		return records, r.failed(ErrIncomplete)
	}
	return records, nil
}

func (r *Response) failed(err error) error {
	if r.request.Attribute == nil {
		return err
	}
	return r.request.failed(r.from, err)
}

// split returns each record's bytes, of which there are at least size.
func (r *Response) split(id mad.AttributeID, size int) ([][]byte, error) {
	// The paths that answer a MultiPathRecord may carry the ID of either.
	if got := r.Header.AttributeID; got != id && (got != mad.AttrMultiPathRecord || id != mad.AttrPathRecord) {
		return nil, fmt.Errorf("the answer holds %s, not %s", got.Name(mad.ClassSA), id.Name(mad.ClassSA))
	}
	least := size
	if id == mad.AttrSwitchInfoRecord {
		least = shortSwitchInfoRecord
	}
	stride := 8 * int(r.Header.AttributeOffset)
	switch {
	case !r.isTable():
		stride = len(r.Data)
	case len(r.Data) == 0 || stride == 0 && isZero(r.Data):
		return nil, nil
	}
	if stride < max(least, 1) {
		return nil, fmt.Errorf("the answer's records have %d bytes, not %d: %w", stride, size, mad.ErrShort)
	}
	// Outside RMPP a table is padded to a whole MAD.
	padded := r.isTable() && !r.Header.RMPP.Active
	var records [][]byte
	for record := range slices.Chunk(r.Data, stride) {
		switch {
		case padded && isZero(record), len(record) < min(size, stride) && (r.cut || isZero(record)):
			return records, nil
		case len(record) < least:
			return nil, fmt.Errorf("the answer ends inside a record: %w", mad.ErrShort)
		case len(record) < size:
			record = slices.Concat(record, make([]byte, size-len(record)))
		}
		records = append(records, record)
	}
	return records, nil
}

func isZero(b []byte) bool { return !slices.ContainsFunc(b, func(x byte) bool { return x != 0 }) }

// Table returns all records that agree with template in the components of mask:
//
//	sa.Table(ctx, client, mad.NodeRecord{Info: mad.NodeInfo{DeviceID: 0x101b}}, mad.NodeMaskDeviceID)
//
// No match is an empty table, not an error. See also [ErrIncomplete].
func Table[T comparable, P AttributeOf[T]](ctx context.Context, c *Client, template T, mask mad.ComponentMask) ([]T, error) {
	return table[T, P](ctx, c, template, mask, 0)
}

// Get returns the one record that agrees with template in the components of mask.
// It fails with [mad.StatusNoRecords] or [mad.StatusTooManyRecords] if there is not just one.
func Get[T comparable, P AttributeOf[T]](ctx context.Context, c *Client, template T, mask mad.ComponentMask) (T, error) {
	return single[T, P](ctx, c, mad.MethodGet, template, mask)
}

func table[T comparable, P AttributeOf[T]](ctx context.Context, c *Client, template T, mask mad.ComponentMask, modifier uint32) ([]T, error) {
	req := Request{Method: mad.MethodGetTable, Attribute: P(&template), Mask: mask, Modifier: modifier}
	records, err := exchange[T, P](ctx, c, req, template)
	if errors.Is(err, mad.StatusNoRecords) {
		return nil, nil
	}
	return records, err
}

func single[T comparable, P AttributeOf[T]](ctx context.Context, c *Client, method mad.Method, record T, mask mad.ComponentMask) (T, error) {
	records, err := exchange[T, P](ctx, c, Request{Method: method, Attribute: P(&record), Mask: mask}, record)
	if len(records) == 0 {
		return *new(T), err
	}
	return records[0], err
}

func exchange[T comparable, P AttributeOf[T]](ctx context.Context, c *Client, req Request, record T) ([]T, error) {
	if err := checkFits[T, P](record); err != nil {
		return nil, req.failed(0, err)
	}
	response, err := c.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	return Records[T, P](response)
}

// checkFits refuses a value that is too wide for its field, which would otherwise ask for something else.
func checkFits[T comparable, P AttributeOf[T]](record T) error {
	var sent T
	if err := P(&sent).Decode(P(&record).Append(nil)); err != nil || sent == record {
		return err
	}
	return misfit("the attribute", reflect.ValueOf(record), reflect.ValueOf(sent))
}

func misfit(name string, given, sent reflect.Value) error {
	if given.Kind() == reflect.Struct {
		for i := range given.NumField() {
			if !given.Field(i).Equal(sent.Field(i)) {
				return misfit(given.Type().Field(i).Name, given.Field(i), sent.Field(i))
			}
		}
	}
	return fmt.Errorf("%s cannot hold %v", name, given)
}
