package smp

import (
	"context"

	"github.com/ibkit/ibkit/mad"
)

// Query is [Client.Get] for an attribute whose request has content: it sends attr, and replaces it with the answer.
func (c *Client) Query(ctx context.Context, route Route, modifier uint32, attr mad.Attribute) error {
	op := operation{mad.MethodGet, attr.AttributeID(), modifier, route}
	answer, err := c.do(ctx, op, attr.Append(nil))
	if err != nil {
		return err
	}
	return op.wrap(attr.Decode(answer[:]))
}
