// Package textfile reads the text files that users write. It bounds their
// size, undoes what editors and other systems do to them (byte order marks,
// UTF-16, CRLF and CR line ends, non-breaking spaces), and describes a mistake
// by file, line and column.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The size limits of the files that more than one package opens.
const (
	MaxPartitionsSize = 64 << 20
	MaxQoSPolicySize  = 8 << 20
)

// ErrTooLarge is the cause of the error for input past its size limit.
var ErrTooLarge = errors.New("file is too large")

// File is the decoded content of a text file.
type File struct {
	// Name is what errors call the file. It may be empty.
	Name string
	// Text is valid UTF-8 in which only "\n" ends a line.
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

type namedReader struct {
	io.Reader
	name string
}

func (r namedReader) Name() string { return r.name }

// Read reads a file of at most limit bytes from r.
func Read(r io.Reader, limit int64) (*File, error) {
	name := NameOf(r)
	var data bytes.Buffer
	if size, ok := sizeOf(r); ok {
		if size > limit {
			return nil, tooLarge(name, limit)
		}
		data.Grow(int(size) + bytes.MinRead)
	}
	if _, err := data.ReadFrom(io.LimitReader(r, limit+1)); err != nil {
		if _, named := errors.AsType[*fs.PathError](err); named {
			return nil, err
		}
		return nil, &Error{File: name, Err: err}
	}
	return Decode(name, data.Bytes(), limit)
}

func sizeOf(r io.Reader) (int64, bool) {
	f, ok := r.(fs.File)
	if !ok {
		return 0, false
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}

func tooLarge(name string, limit int64) error {
	if limit%(1<<20) == 0 {
		return &Error{File: name, Err: fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, limit>>20)}
	}
	return &Error{File: name, Err: fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)}
}

// Decode is [Read] for a file that is already in memory. A byte that is not
// part of valid UTF-8 is taken as Latin-1.
func Decode(name string, data []byte, limit int64) (*File, error) {
	if int64(len(data)) > limit {
		return nil, tooLarge(name, limit)
	}
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return nil, &Error{File: name, Err: errors.New("file is compressed with gzip: unpack it first")}
	}
	var text string
	if order := utf16Order(data); order == nil {
		text = fromBytes(data)
	} else if text = fromUTF16(data, order); len(data)%2 != 0 {
		return nil, &Error{File: name, Err: errors.New("UTF-16 text is cut short in the middle of a character")}
	}
	f := &File{Name: name, Text: normalize(text)}
	if at := strings.IndexByte(f.Text, 0); at >= 0 {
		return nil, f.ErrorAt(at, "NUL byte: the file is damaged or is not text")
	}
	return f, nil
}

// utf16Order recognises UTF-16 by its byte order mark or by two leading ASCII
// characters, and returns nil for anything else.
func utf16Order(b []byte) binary.ByteOrder {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		ascii := func(at int) bool { return len(b) >= at+2 && order.Uint16(b[at:])-1 < 0x7f }
		if len(b) >= 2 && order.Uint16(b) == 0xfeff || ascii(0) && ascii(2) {
			return order
		}
	}
	return nil
}

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func fromBytes(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var text strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if size == 1 {
			r = rune(data[0])
		}
		text.WriteRune(r)
		data = data[size:]
	}
	return text.String()
}

func normalize(text string) string {
	for _, swap := range [...][2]string{
		{"\ufeff", ""}, // also in mid-file, where files were concatenated
		{"\r\r\n", "\n"},
		{"\r\n", "\n"},
		{"\r", "\n"},
		{"\u00a0", " "},
	} {
		text = strings.ReplaceAll(text, swap[0], swap[1])
	}
	return strings.TrimSuffix(text, "\x1a") // the end-of-file mark of DOS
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
