package smp

import (
	"errors"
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

// isBusy reports whether a device has discarded a request for now.
func isBusy(err error) bool {
	status, ok := errors.AsType[mad.Status](err)
	return ok && status&mad.StatusBusy != 0
}

// isRefusal reports whether a device has answered that it will not do what was asked.
func isRefusal(err error) bool {
	status, ok := errors.AsType[mad.Status](err)
	return ok && status&mad.StatusBusy == 0
}

// operation is what one SMP asks.
type operation struct {
	method    mad.Method
	attribute mad.AttributeID
	modifier  uint32
	route     Route
}

// isSlow reports whether op is a Set with which switches are known to take long.
func (op operation) isSlow() bool {
	switch {
	case op.method != mad.MethodSet:
		return false
	case op.attribute == mad.AttrPortInfo:
		return op.modifier&^mad.ExtendedSpeedsModifier == 0
	}
	return op.attribute == mad.AttrSLToVLTable && op.modifier&(mad.SLToVLAllInputs|mad.SLToVLAllOutputs) != 0
}

func (op operation) wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{op.method, op.attribute, op.modifier, op.route, err}
}
