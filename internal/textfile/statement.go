package textfile

import "strings"

// Statement returns what one of [File.Lines] holds before its comment, for a reader that looks at comments too.
func (f *File) Statement(number int, line string) Span {
	code, _, _ := strings.Cut(line, "#")
	return Span{Text: line, Line: number, file: f, whole: line}.Slice(0, len(code))
}
