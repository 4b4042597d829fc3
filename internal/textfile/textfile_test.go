package textfile_test

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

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
		"no-break space":   "a\u00a0\né\n",
		"colours":          "\x1b]0;title\a\x1b[1;32ma\x1b(B\x1b[m \x1b[K\r\r\né\x1b[?2004h",
		"UTF-16LE":         "\xff\xfea\x00 \x00\r\x00\n\x00\xe9\x00",
		"UTF-16BE":         "\xfe\xff\x00a\x00 \x00\n\x00\xe9",
	} {
		f, err := textfile.Read(textfile.NewReader("f", data), 100)
		require.NoError(t, err, name)
		assert.Equal(t, map[int]string{1: "a ", 2: "é"}, maps.Collect(f.Lines()), name)
	}
}

func TestRefusals(t *testing.T) {
	for data, want := range map[string]string{
		"12345678901": "f: file is too large: the limit is 10 bytes",
		"ab\né\x00":   "f:2:2: NUL byte: the file is damaged, is not text, or is UTF-16 with no byte order mark",
		"\x1f\x8b":    "f: file is compressed with gzip: unpack it first",
	} {
		_, err := textfile.Read(textfile.NewReader("f", data), 10)
		require.EqualError(t, err, want)
	}
}

func TestBytesThatAreNotUTF8AreKept(t *testing.T) {
	f, err := textfile.Decode("f", []byte("\xe4 \xf6\r\n"), 100)
	require.NoError(t, err)
	assert.Equal(t, "\xe4 \xf6\n", f.Text)
}

func TestLineEndsSurviveEveryChunkBoundary(t *testing.T) {
	const lines = 50_000
	for _, end := range []string{"\n", "\r", "\r\n", "\r\r\n"} {
		for shift := range len(end) + 2 {
			start := strings.Repeat("a", shift)
			f, err := textfile.Read(iotest.HalfReader(strings.NewReader(start+strings.Repeat("é"+end, lines))), 1<<20)
			require.NoError(t, err)
			assert.True(t, f.Text == start+strings.Repeat("é\n", lines), "%q shifted by %d", end, shift)
		}
	}
}

func TestChunksRefuseAStreamPastItsLimits(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("a\n", 1<<20):            "file is too large: the limit is 1 MiB",
		"a\nb\n" + strings.Repeat("c", 1<<19):   "line 3: the line is too long: the limit is 100000 bytes",
		strings.Repeat("a\n", 100_000) + "\x00": "line 100001:1: NUL byte",
	} {
		var last error
		for _, err := range textfile.Chunks(io.MultiReader(strings.NewReader(text)), 1<<20, 100_000) {
			last = err
		}
		require.ErrorContains(t, last, want)
	}
}

func TestCount(t *testing.T) {
	assert.Equal(t, []string{"0 cables", "1 switch", "2 switches"},
		[]string{textfile.Count(0, "cable"), textfile.Count(1, "switch"), textfile.Count(2, "switch")})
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
			assert.False(t, strings.ContainsAny(file.Text, "\r\x00"))
		}
	})
}
