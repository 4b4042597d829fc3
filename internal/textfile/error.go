package textfile

import (
	"strconv"
	"strings"
)

// Error is a mistake in a text file. Public packages expose it by an alias.
type Error struct {
	// File is the file's name, or empty if the text came from elsewhere.
	File string
	// Line and Column count from 1. Zero means that the mistake has no such place.
	Line, Column int
	// Err is the cause.
	Err error
}

// Error formats the mistake as compilers do: "file:line:column: cause".
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		if place == "" {
			place = "line "
		} else {
			place += ":"
		}
		place += strconv.Itoa(e.Line)
		if e.Column > 0 {
			place += ":" + strconv.Itoa(e.Column)
		}
	}
	if place != "" {
		place += ": "
	}
	return Printable(place + e.Err.Error())
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Closest returns the candidate of which word is most likely a misspelling,
// or "" if none is near. Case is ignored, and the first of equals wins.
func Closest(word string, candidates []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", min(len(word)/3, 3)+1
	for _, c := range candidates {
		if max(len(c)-len(word), len(word)-len(c)) >= bestDistance {
			continue
		}
		if d := editDistance(word, strings.ToLower(c)); d < bestDistance {
			best, bestDistance = c, d
		}
	}
	return best
}

// Suggest returns `; did you mean "x"?` for the [Closest] candidate, or "".
func Suggest(word string, candidates ...string) string {
	if c := Closest(word, candidates); c != "" {
		return "; did you mean " + strconv.Quote(c) + "?"
	}
	return ""
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	width := len(b) + 1
	rows := make([]int, 3*width)
	older, above, row := rows[:width], rows[width:2*width], rows[2*width:]
	for j := range above {
		above[j] = j
	}
	for i := range len(a) {
		row[0] = i + 1
		for j := range len(b) {
			change := above[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, row[j]+1, above[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
		older, above, row = above, row, older
	}
	return above[len(b)]
}
