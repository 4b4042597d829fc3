package textfile

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode"
)

// Span is a piece of one line that remembers its place, for errors. It has no
// white space at either end.
type Span struct {
	// Text is the piece itself.
	Text string
	// Line is the number of its line.
	Line int

	file   *File
	whole  string
	offset int
}

// Statements yields each line that holds more than white space and a comment,
// which runs from "#" to the end of the line.
func (f *File) Statements() iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for number, line := range f.Lines() {
			span := f.Statement(number, line)
			if span.Text != "" && !yield(span) {
				return
			}
		}
	}
}

// Statement returns what one of [File.Lines] holds before its comment, for a reader that looks at comments too.
func (f *File) Statement(number int, line string) Span {
	code, _, _ := strings.Cut(line, "#")
	return Span{Text: line, Line: number, file: f, whole: line}.Slice(0, len(code))
}

// Slice returns the part of s between two byte offsets, trimmed.
func (s Span) Slice(from, to int) Span {
	text := strings.TrimLeftFunc(s.Text[from:to], unicode.IsSpace)
	s.offset += to - len(text)
	s.Text = strings.TrimRightFunc(text, unicode.IsSpace)
	return s
}

// End returns the empty Span that follows s.
func (s Span) End() Span { return s.Slice(len(s.Text), len(s.Text)) }

// Cut splits s around the first of the ASCII characters in separators.
func (s Span) Cut(separators string) (before, after Span, found bool) {
	at := strings.IndexAny(s.Text, separators)
	if at < 0 {
		return s, s.End(), false
	}
	return s.Slice(0, at), s.Slice(at+1, len(s.Text)), true
}

// Split yields the pieces between the ASCII characters in separators, except empty ones.
func (s Span) Split(separators string) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		for rest := s; rest.Text != ""; {
			var piece Span
			piece, rest, _ = rest.Cut(separators)
			if piece.Text != "" && !yield(piece) {
				return
			}
		}
	}
}

// Quoted returns the text as [Quote] gives it.
func (s Span) Quoted() string { return Quote(s.Text) }

// Errorf returns an [*Error] at the start of s.
func (s Span) Errorf(format string, args ...any) error {
	return s.file.Errorf(s.Line, Column(s.whole, s.offset), format, args...)
}

// Number reads s as a number from 0 to most, in decimal or in hexadecimal after
// "0x". It refuses a number that C would read as octal, and so as another value.
// The error calls the number what.
func (s Span) Number(what string, most uint64) (uint64, error) {
	digits, base := s.Text, 10
	if len(digits) > 2 && strings.EqualFold(digits[:2], "0x") {
		digits, base = digits[2:], 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	switch {
	case err != nil || n > most:
		limit := strconv.FormatUint(most, 10)
		if most > 1<<12 {
			limit = fmt.Sprintf("%#x", most)
		}
		return 0, s.Errorf("invalid %s %s: want a number from 0 to %s", what, s.Quoted(), limit)
	case base == 10 && digits[0] == '0' && n > 7:
		return 0, s.Errorf("ambiguous %s %s: write 0x before a hexadecimal number, and no zero before a decimal one", what, s.Quoted())
	}
	return n, nil
}

// Word returns a Span for text that is in no file. Its errors name source in place of one.
func Word(source, text string) Span {
	return Span{Text: text, file: &File{Name: source}, whole: text}.Slice(0, len(text))
}
