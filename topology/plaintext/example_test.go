package plaintext_test

import (
	"fmt"

	"github.com/ibkit/ibkit/topology/plaintext"
)

func ExamplePrintable() {
	description := "node7\x1b[2J" // This would clear the screen.
	fmt.Println(plaintext.Printable(description))
	// Output: node7\x1b[2J
}
