// Package plaintext reads the text files that users write, and makes text safe to print.
//
// A host chooses its own node description, and a cable its vendor's name. Either may hold
// control characters that a terminal would obey, so print such text through [Printable].
package plaintext

import (
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
)

// ReadFile reads a file of at most limit bytes, as every reader of this module does. It undoes
// what editors and terminals add: a byte order mark, UTF-16, carriage returns, non-breaking
// spaces and colour codes. In the result, only "\n" ends a line.
func ReadFile(path string, limit int64) (string, error) {
	file, err := textfile.Open(path, limit)
	if err != nil {
		return "", err
	}
	return file.Text, nil
}

// Printable returns text with an escape such as \x1b in place of all that a terminal
// would act on: control characters, direction overrides and bytes that are not UTF-8.
func Printable(text string) string { return textfile.Printable(text) }

// PrintableLines is like [Printable], but keeps line feeds.
func PrintableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

// PrintableJSON takes the output of encoding/json, and escapes the characters in it
// that a terminal would act on. The result decodes to the same values.
func PrintableJSON(encoded []byte) []byte { return textfile.PrintableJSON(encoded) }

// Quote quotes a user's word for an error message, and shortens a very long one.
func Quote(word string) string { return textfile.Quote(word) }

// Count gives a number with a regular English noun, as in "1 cable" and "2 switches".
func Count(n int, noun string) string { return textfile.Count(n, noun) }
