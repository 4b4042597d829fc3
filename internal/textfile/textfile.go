// Package textfile reads the text files that users write. It bounds their
// size, undoes what editors and other systems do to them (byte order marks,
// UTF-16, CRLF and CR line ends, non-breaking spaces, a terminal's colour codes),
// and describes a mistake by file, line and column.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"
)

// The size limits of the files that more than one package opens.
const (
	MaxPartitionsSize = 64 << 20
	MaxQoSPolicySize  = 8 << 20
)

// MaxNameMapSize is the size limit of a node name map.
const MaxNameMapSize = 64 << 20

// ErrTooLarge is the cause of the error for input past its size limit.
var ErrTooLarge = errors.New("file is too large")

// File is the decoded content of a text file.
type File struct {
	// Name is what errors call the file. It may be empty.
	Name string
	// Text is UTF-8 in which only "\n" ends a line. Bytes that are not UTF-8 stay as they
	// are in the file, so that two names which differ there still differ.
	Text string
}

// Open reads the file at path, which may hold at most limit bytes.
func Open(path string, limit int64) (*File, error) {
	f, err := os.Open(path) //nolint:gosec // Reading the file that the user names is the job.
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(f, limit)
}

// NameOf returns what errors call r: its name if it has one, as an [os.File] does.
func NameOf(r io.Reader) string {
	if file, ok := r.(interface{ Name() string }); ok {
		return file.Name()
	}
	return ""
}

// NewReader returns a reader of text for which [NameOf] gives name.
func NewReader(name, text string) io.Reader { return namedReader{strings.NewReader(text), name} }

// sizedReader is a reader of what is in memory.
type sizedReader interface {
	io.Reader
	Len() int
}

type namedReader struct {
	sizedReader
	name string
}

func (r namedReader) Name() string { return r.name }

// Read reads a file of at most limit bytes from r.
func Read(r io.Reader, limit int64) (*File, error) {
	var text strings.Builder
	if size, ok := sizeOf(r); ok && size <= limit {
		text.Grow(int(size))
	}
	for chunk, err := range Chunks(r, limit, limit) {
		if err != nil {
			return nil, err
		}
		text.WriteString(chunk)
	}
	return &File{Name: NameOf(r), Text: text.String()}, nil
}

// Decode is [Read] for a file that is already in memory.
func Decode(name string, data []byte, limit int64) (*File, error) {
	return Read(namedReader{bytes.NewReader(data), name}, limit)
}

// Lines yields each line, without its line end, and its number from 1.
func (f *File) Lines() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(f.Text) {
			number++
			if !yield(number, strings.TrimSuffix(line, "\n")) {
				return
			}
		}
	}
}

// Errorf returns an [*Error] at a line and column; 0 stands for unknown.
func (f *File) Errorf(line, column int, format string, args ...any) error {
	return &Error{File: f.Name, Line: line, Column: column, Err: fmt.Errorf(format, args...)}
}

// ErrorAt returns an [*Error] at a byte offset in Text. It takes time in
// proportion to the offset.
func (f *File) ErrorAt(offset int, format string, args ...any) error {
	before := f.Text[:offset]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return f.Errorf(strings.Count(before, "\n")+1, Column(line, len(line)), format, args...)
}

// Column returns the column, in characters from 1, of a byte offset in a line.
func Column(line string, offset int) int {
	return utf8.RuneCountInString(line[:offset]) + 1
}
