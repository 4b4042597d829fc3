// Gen writes the codecs of package mad, from the structs that are marked
//
//	//mad:layout BYTES [CLASS ATTRIBUTE-ID]
//
// Fields follow one another with no gaps, most significant bit first. A field is
// as wide as its type, or as its `bits:"N"` tag says; a bool is one bit, and the
// tag of an array applies to each element. Unexported fields are reserved bits.
//
// A layout of ClassSA whose name ends in Record also gets component masks. Each
// field is one component, reserved fields and those of nested layouts included.
// A `components` tag changes that: "join" adds the field to the component before
// it, and "8+56" or "16x8" divides it into parts of so many bits.
package main

import (
	"fmt"
	"go/format"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	layouts, err := readLayouts(".")
	if err != nil {
		return err
	}
	for name, text := range emitFiles(layouts) {
		source, err := format.Source(text)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := os.WriteFile(name, source, 0o644); err != nil {
			return err
		}
	}
	return nil
}
