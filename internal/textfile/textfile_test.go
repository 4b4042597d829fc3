package textfile_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/textfile"
)

func TestEveryEncodingGivesTheSameLines(t *testing.T) {
	for name, data := range map[string]string{
		"plain":            "a \né\n",
		"no final newline": "a \né",
		"BOM and CRLF":     "\ufeffa \r\né\r\n",
		"CR":               "a \ré\r",
		"Latin-1":          "a\xa0\n\xe9\n",
		"UTF-16LE":         "\xff\xfea\x00 \x00\r\x00\n\x00\xe9\x00",
		"UTF-16BE, no BOM": "\x00a\x00 \x00\n\x00\xe9",
	} {
		f, err := textfile.Read(textfile.NewReader("f", data), 100)
		require.NoError(t, err, name)
		assert.Equal(t, map[int]string{1: "a ", 2: "é"}, maps.Collect(f.Lines()), name)
	}
}

func TestRefusals(t *testing.T) {
	for data, want := range map[string]string{
		"12345678901":    "f: file is too large: the limit is 10 bytes",
		"ab\né\x00":      "f:2:2: NUL byte: the file is damaged or is not text",
		"\xff\xfea\x00b": "f: UTF-16 text is cut short in the middle of a character",
		"\x1f\x8b":       "f: file is compressed with gzip: unpack it first",
	} {
		_, err := textfile.Read(textfile.NewReader("f", data), 10)
		require.EqualError(t, err, want)
	}
}

func TestOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	_, err := textfile.Open(path, 3)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, os.WriteFile(path, []byte("abc"), 0o600))
	_, err = textfile.Open(path, 2)
	require.ErrorIs(t, err, textfile.ErrTooLarge)
	f, err := textfile.Open(path, 3)
	require.NoError(t, err)
	assert.Equal(t, "abc", f.Text)
}

func TestErrorsStayText(t *testing.T) {
	f := &textfile.File{}
	require.EqualError(t, f.Errorf(3, 0, "bad %s", "\x1b[2J"), `line 3: bad \x1b[2J`)
	assert.Less(t, len(textfile.Quote(strings.Repeat("é", 1000))), 70)
}

func TestClosest(t *testing.T) {
	words := []string{"full", "limited", "both"}
	for word, want := range map[string]string{"ful": "full", "LIMTIED": "limited", "none": "", "": ""} {
		assert.Equal(t, want, textfile.Closest(word, words), word)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfea\x00\r\x00"))
	f.Add([]byte("a\r\n\xe9"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := textfile.Decode("f", data, 1<<10); err == nil {
			assert.True(t, utf8.ValidString(file.Text))
			assert.False(t, strings.ContainsAny(file.Text, "\r\x00"))
		}
	})
}
