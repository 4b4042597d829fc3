package dryrun

import (
	"fmt"
	"reflect"

	"github.com/ibkit/ibkit/mad"
)

// Change is one field that a Set changes. Old is empty if it is not known.
type Change struct{ Field, Old, New string }

// Changes lists the fields in which two values of one attribute differ, and all if old is nil.
// Each entry of a table is a field. Keys print redacted.
func Changes(old, written mad.Attribute) []Change {
	var before reflect.Value
	if old != nil {
		before = reflect.ValueOf(old).Elem()
	}
	return appendChanges(nil, "", before, reflect.ValueOf(written).Elem())
}

func appendChanges(changes []Change, name string, old, written reflect.Value) []Change {
	if old.IsValid() && old.Equal(written) {
		return changes
	}
	part := func(get func(reflect.Value) reflect.Value) reflect.Value {
		if old.IsValid() {
			return get(old)
		}
		return old
	}
	switch {
	case written.Kind() == reflect.Array:
		for i := range written.Len() {
			changes = appendChanges(changes, fmt.Sprintf("%s[%d]", name, i), part(func(v reflect.Value) reflect.Value { return v.Index(i) }), written.Index(i))
		}
	case written.Kind() == reflect.Struct:
		if name != "" {
			name += "."
		}
		for field, value := range written.Fields() {
			if field.IsExported() {
				changes = appendChanges(changes, name+field.Name, part(func(v reflect.Value) reflect.Value { return v.FieldByIndex(field.Index) }), value)
			}
		}
	case old.IsValid():
		changes = append(changes, Change{name, fmt.Sprint(old), fmt.Sprint(written)})
	default:
		changes = append(changes, Change{Field: name, New: fmt.Sprint(written)})
	}
	return changes
}
