package opensmconf

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
)

// The names under which OpenSM looks for its files when it is given no others.
const (
	stockOptions    = "opensm.conf"
	stockPartitions = "partitions.conf"
	stockQoSPolicy  = "qos-policy.conf"
)

// namedFile is the value of an option that names a file.
type namedFile struct {
	option, path string
	at           textfile.Span
}

// inFile tells a line of opensm.conf from an override.
func inFile(at textfile.Span) bool { return at.Line > 0 }

func (r *reader) hadRead(path string) bool {
	_, had := r.before[path]
	return had
}

// neverExisted is false for a file that has gone since it was read, and for a link that leads nowhere.
func (r *reader) neverExisted(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) && !r.hadRead(path)
}

// firstIn returns the file of that name in the first of dirs where there is or was one.
func (r *reader) firstIn(dirs []string, name string) namedFile {
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if !r.neverExisted(path) {
			return namedFile{option: name, path: path, at: textfile.Word("", "")}
		}
	}
	return namedFile{}
}

// orDefault settles a file for which OpenSM has a default. If that exists and is not to be read, it says so.
func (r *reader) orDefault(named namedFile, option, name, flag string) namedFile {
	given, isGiven := r.given[option]
	if isGiven && (named.path != "" || !inFile(given)) {
		return named
	}
	stock := r.firstIn(r.loader.DefaultDirs, name)
	switch {
	case stock.path == "" || sameFile(stock.path, named.path):
	case r.loader.ReadDefaults:
		return stock
	default:
		r.warn(stock.at, "OpenSM would read %s, and this manager does not: name it with %s", stock.path, flag)
	}
	return named
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// isStock reports whether path is where OpenSM looks for the file of that name.
func (r *reader) isStock(path, name string) bool {
	return filepath.Base(path) == name && slices.Contains(r.loader.DefaultDirs, filepath.Dir(path))
}

// source is a file's text, and the bytes from which that was decoded.
type source struct {
	*textfile.File
	saved []byte
}

// recorder keeps what is read from a file.
type recorder struct {
	fs.File
	name string
	seen bytes.Buffer
}

func (r *recorder) Name() string { return r.name }

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.File.Read(p)
	r.seen.Write(p[:n])
	return n, err
}

// open reads a file. These formats have no end mark, so a file counts as cut short
// if it is the start of what was loaded before and stops within a line, or is now empty.
func (r *reader) open(path string, limit int64) (*source, error) {
	opened, err := os.Open(path) //nolint:gosec // Reading the file that the user names is the job.
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	recorded := &recorder{File: opened, name: path}
	file, err := textfile.Read(recorded, limit)
	if err != nil {
		return nil, err
	}
	rest, shortened := strings.CutPrefix(r.before[path], file.Text)
	switch {
	case !shortened || strings.HasSuffix(file.Text, "\n") || strings.TrimSpace(rest) == "":
	case file.Text == "":
		return nil, file.Errorf(1, 1, "the file is now empty: is it being written? If not, put a comment in it")
	default:
		return nil, file.ErrorAt(len(file.Text), "the file now stops within this line: is it cut short? If not, end the line")
	}
	r.texts[path] = file.Text
	return &source{file, recorded.seen.Bytes()}, nil
}

// openNamed returns neither a file nor an error if the option names no file.
func (r *reader) openNamed(named namedFile, limit int64, advice string) (*source, error) {
	if named.path == "" {
		return nil, nil
	}
	file, err := r.open(named.path, limit)
	if errors.Is(err, fs.ErrNotExist) && inFile(named.at) {
		err = named.at.Errorf("%s: %w; %s", named.option, err, advice)
	}
	return file, err
}
