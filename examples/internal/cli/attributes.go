package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"

	"github.com/ibkit/ibkit/mad"
)

// PrintAttributes is [Program.PrintJSON] for the structs of package mad. After each code of an MTU or a rate it adds
// a field with the real unit, such as "MTUBytes" after "MTU", and "RateGbps" after "Rate".
func (p *Program) PrintAttributes(value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	types := map[string]reflect.Type{}
	findFields(reflect.ValueOf(value), types)
	return p.PrintJSON(json.RawMessage(numberField.ReplaceAllFunc(text, func(field []byte) []byte {
		match := numberField.FindSubmatch(field)
		code, _ := strconv.ParseUint(string(match[2]), 10, 8)
		switch types[string(match[1])] {
		case reflect.TypeFor[mad.MTU]():
			return fmt.Appendf(bytes.Clone(field), `, "%sBytes": %d`, match[1], mad.MTU(code).Bytes())
		case reflect.TypeFor[mad.Rate]():
			return fmt.Appendf(bytes.Clone(field), `, "%sGbps": %v`, match[1], mad.Rate(code).Gbps())
		}
		return field
	})))
}

var numberField = regexp.MustCompile(`(?m)^ *"(\w+)": (\d+)`)

// findFields notes the type of each field within a value, by name.
func findFields(value reflect.Value, types map[string]reflect.Type) {
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		findFields(value.Elem(), types)
	case reflect.Slice:
		for i := range value.Len() {
			findFields(value.Index(i), types)
		}
	case reflect.Struct:
		for field, content := range value.Fields() {
			types[field.Name] = field.Type
			findFields(content, types)
		}
	default:
	}
}
