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
//
// With -check it writes nothing, and fails if the output is out of date.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"go/format"
	"log"
	"os"
)

func main() {
	check := flag.Bool("check", false, "fail if the generated files are out of date")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*check); err != nil {
		log.Fatal(err)
	}
}

func run(check bool) error {
	layouts, err := readLayouts(".")
	if err != nil {
		return err
	}
	for name, text := range emitFiles(layouts) {
		source, err := format.Source(text)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if old, _ := os.ReadFile(name); bytes.Equal(old, source) {
			continue
		}
		if check {
			return fmt.Errorf("%s is out of date: run go generate ./mad", name)
		}
		if err := os.WriteFile(name, source, 0o644); err != nil {
			return err
		}
	}
	return nil
}
