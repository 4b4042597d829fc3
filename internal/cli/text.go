package cli

import (
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
)

// Safe returns text with an escape such as \x1b in place of all that a terminal
// would act on: control characters, direction overrides and bytes that are not UTF-8.
func Safe(text string) string { return textfile.Printable(text) }

// SafeLines is [Safe], but keeps line feeds.
func SafeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Safe(line)
	}
	return strings.Join(lines, "\n")
}
