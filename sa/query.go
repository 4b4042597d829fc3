package sa

import "github.com/ibkit/ibkit/mad"

// Bound limits the MTU, the rate or the packet lifetime of a path or a group. The zero value accepts any.
type Bound[T mad.MTU | mad.Rate | mad.Lifetime] struct {
	set      bool
	selector mad.Selector
	value    T
}

// Exactly accepts only value.
func Exactly[T mad.MTU | mad.Rate | mad.Lifetime](value T) Bound[T] {
	return Bound[T]{true, mad.Exactly, value}
}

// GreaterThan accepts what is larger or faster than value.
func GreaterThan[T mad.MTU | mad.Rate | mad.Lifetime](value T) Bound[T] {
	return Bound[T]{true, mad.GreaterThan, value}
}

// LessThan accepts what is smaller or slower than value.
func LessThan[T mad.MTU | mad.Rate | mad.Lifetime](value T) Bound[T] {
	return Bound[T]{true, mad.LessThan, value}
}

// The functions below copy one field of a query into a record, and return its components if it was given.

func (b Bound[T]) put(selector *mad.Selector, value *T, components mad.ComponentMask) mad.ComponentMask {
	if !b.set {
		return 0
	}
	*selector, *value = b.selector, b.value
	return components
}

func put[T comparable](field *T, value T, component mad.ComponentMask) mad.ComponentMask {
	if value == *new(T) {
		return 0
	}
	return putOptional(field, &value, component)
}

func putOptional[T any](field, value *T, component mad.ComponentMask) mad.ComponentMask {
	if value == nil {
		return 0
	}
	*field = *value
	return component
}
