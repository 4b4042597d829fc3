package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NoLimit is the limit of a file that may have any size.
const NoLimit = 1 << 62

const blockSize = 64 << 10

// Chunks yields the text that [Read] would give, some whole lines at a time, for a file that
// is too large to hold. It refuses a file of more than limit bytes, and a line that has grown
// past lineLimit bytes. An error is the last thing that it yields.
func Chunks(r io.Reader, limit, lineLimit int64) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		c := &chunker{name: NameOf(r), limit: limit, lineLimit: lineLimit, raw: &io.LimitedReader{R: r, N: limit + 1}}
		size, known := sizeOf(r)
		if known && size > limit {
			yield("", c.tooLarge())
			return
		}
		c.decoded = transform.NewReader(c.raw, unicode.BOMOverride(transform.Nop))
		for !c.ended {
			chunk, err := c.next()
			if !yield(chunk, err) || err != nil {
				return
			}
		}
	}
}

func sizeOf(r io.Reader) (int64, bool) {
	switch r := r.(type) {
	case sizedReader:
		return int64(r.Len()), true
	case fs.File:
		info, err := r.Stat()
		if err == nil && info.Mode().IsRegular() {
			return info.Size(), true
		}
	}
	return 0, false
}

type chunker struct {
	name             string
	limit, lineLimit int64
	raw              *io.LimitedReader
	decoded          io.Reader

	block    bytes.Buffer
	openLine []string // the pieces of a line whose end has not been read
	openSize int64
	lines    int // in the chunks so far
	ended    bool
}

// next reads blocks until one ends a line.
func (c *chunker) next() (string, error) {
	for {
		block, err := c.readBlock()
		if err != nil {
			return "", err
		}
		end := wholeLines(block)
		if c.ended {
			end = len(block)
		}
		if end > 0 || c.ended {
			text := strings.Join(append(c.openLine, block[:end]), "")
			c.openLine, c.openSize = []string{block[end:]}, int64(len(block)-end)
			return c.clean(text)
		}
		c.openLine = append(c.openLine, block)
		c.openSize += int64(len(block))
		if c.openSize > c.lineLimit {
			return "", &Error{File: c.name, Line: c.lines + 1, Err: fmt.Errorf("the line is too long: the limit is %s", sizeText(c.lineLimit))}
		}
	}
}

func (c *chunker) readBlock() (string, error) {
	c.block.Reset()
	_, err := io.CopyN(&c.block, c.decoded, blockSize)
	c.ended = err != nil
	_, namesFile := errors.AsType[*fs.PathError](err)
	switch {
	case c.raw.N == 0:
		return "", c.tooLarge()
	case err == nil || errors.Is(err, io.EOF):
		return c.block.String(), nil
	case namesFile:
		return "", err
	}
	return "", &Error{File: c.name, Err: err}
}

// wholeLines returns the length of the lines that surely end in block. The CRs at its end may belong to a CRLF.
func wholeLines(block string) int {
	return strings.LastIndexAny(strings.TrimRight(block, "\r"), "\r\n") + 1
}

func (c *chunker) tooLarge() error {
	return &Error{File: c.name, Err: fmt.Errorf("%w: the limit is %s", ErrTooLarge, sizeText(c.limit))}
}

func sizeText(size int64) string {
	if size%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", size>>20)
	}
	return fmt.Sprintf("%d bytes", size)
}

// terminalCodes matches what a terminal's log holds beside the text: colours, changes of mode and window titles.
var terminalCodes = regexp.MustCompile(`\x1b(?:\[[0-?]*[mKhl]|\][^\a\x1b\r\n]*(?:\a|\x1b\\)|\(B|[=>])`)

func (c *chunker) clean(text string) (string, error) {
	if c.lines == 0 && strings.HasPrefix(text, "\x1f\x8b") {
		return "", &Error{File: c.name, Err: errors.New("file is compressed with gzip: unpack it first")}
	}
	if strings.IndexByte(text, '\x1b') >= 0 {
		text = terminalCodes.ReplaceAllLiteralString(text, "")
	}
	for _, swap := range [...][2]string{
		{"\ufeff", ""}, // A mark appears in mid-file where files were concatenated.
		{"\r\r\n", "\n"},
		{"\r\n", "\n"},
		{"\r", "\n"},
		{"\u00a0", " "},
	} {
		text = strings.ReplaceAll(text, swap[0], swap[1])
	}
	if c.ended {
		text = strings.TrimSuffix(text, "\x1a") // This is the end-of-file mark of DOS.
	}
	before, _, hasNUL := strings.Cut(text, "\x00")
	c.lines += strings.Count(before, "\n")
	if hasNUL {
		line := before[strings.LastIndexByte(before, '\n')+1:]
		return "", &Error{
			File: c.name, Line: c.lines + 1, Column: Column(line, len(line)),
			Err: errors.New("NUL byte: the file is damaged, is not text, or is UTF-16 with no byte order mark"),
		}
	}
	return text, nil
}
