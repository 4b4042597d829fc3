package smp

import (
	"fmt"

	"github.com/ibkit/ibkit/mad"
)

// Error is the failure of one SMP. It wraps [umad.ErrTimeout], a [mad.Status] or another cause.
type Error struct {
	Method    mad.Method
	Attribute mad.AttributeID
	Modifier  uint32
	Route     Route
	Err       error
}

// Error names the operation, the route and the cause.
func (e *Error) Error() string {
	modifier := ""
	if e.Modifier != 0 {
		modifier = fmt.Sprintf(" (modifier %#x)", e.Modifier)
	}
	return fmt.Sprintf("%v %s%s at %v: %v", e.Method, e.Attribute.Name(mad.ClassSMP), modifier, e.Route, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// operation is what one SMP asks.
type operation struct {
	method    mad.Method
	attribute mad.AttributeID
	modifier  uint32
	route     Route
}

func (op operation) wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{op.method, op.attribute, op.modifier, op.route, err}
}
