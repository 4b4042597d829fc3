package opensmconf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/qos"
)

// maxFileSize bounds opensm.conf, the GUID files and the caches.
const maxFileSize = 8 << 20

// ParseError is a mistake in a file: its File, Line and Column, and the cause in Err.
// It is the same type as [github.com/ibkit/ibkit/topology.ParseError].
type ParseError = textfile.Error

// The names that OpenSM looks for beside opensm.conf when that names no others.
const (
	stockPartitions = "partitions.conf"
	stockQoSPolicy  = "qos-policy.conf"
)

// Loader reads OpenSM's files. Keep one for all reloads: it remembers what it has
// read, so as to notice a file that has gone or has been cut short since. It is not
// safe for concurrent use.
type Loader struct {
	// File is the path of opensm.conf, or "" for none. If it does not mention the partition
	// file or the QoS policy file, partitions.conf and qos-policy.conf beside it are used.
	File string
	// Overrides holds values by option name, such as "sm_priority": "14". They take the place
	// of those in File, as OpenSM's flags do. The value "(null)" stands for no file.
	Overrides map[string]string
	// CacheDir, if set, is OpenSM's cache directory, usually /var/cache/opensm.
	// Its guid2lid and guid2mkey are imported, and never written.
	CacheDir string

	loaded map[string]string // the text of each file at the last good Load, by path
}

// Result is what the files say.
type Result struct {
	// Config has no Store and no Logger.
	Config sm.Config
	// Port is the GUID of the local port to use, or 0 for any.
	Port mad.GUID
	// Warnings tell what has no effect, or is likely a mistake.
	Warnings []error
}

// Load reads all the files. Its error joins the mistakes in all of them.
func (l *Loader) Load() (*Result, error) {
	r := l.read(false)
	if err := errors.Join(r.errs...); err != nil {
		return nil, err
	}
	l.loaded = r.texts
	return &r.Result, nil
}

// Check is [Loader.Load] for files that may be meant for another host: one that
// opensm.conf names and this host lacks is only a warning. It returns the warnings
// even if there are errors.
func (l *Loader) Check() (warnings []error, err error) {
	r := l.read(true)
	return r.Warnings, errors.Join(r.errs...)
}

// reader is one go over the files.
type reader struct {
	Result
	errs     []error
	checking bool
	before   map[string]string
	texts    map[string]string

	// What opensm.conf says that has no place of its own in the Config.
	given                                      map[string]textfile.Span
	engines, vendorOnly                        []string
	partitions, qosPolicy, roots, computeNodes namedFile
	lanes                                      qos.Settings
	firstLaneOption                            textfile.Span
	qos, noEnforcement, heavySweeps            bool
}

// namedFile is the value of an option that names a file.
type namedFile struct {
	option, path string
	at           textfile.Span
}

// inFile tells a line of opensm.conf from an override.
func inFile(at textfile.Span) bool { return at.Line > 0 }

func (l *Loader) read(checking bool) *reader {
	r := &reader{checking: checking, before: l.loaded, texts: map[string]string{}, given: map[string]textfile.Span{}}
	if l.File != "" {
		r.partitions, r.qosPolicy = r.beside(l.File, stockPartitions), r.beside(l.File, stockQoSPolicy)
		file, err := r.open(l.File, maxFileSize)
		if r.ok(err) {
			r.readOptions(file)
		}
	}
	r.override(l.Overrides)
	r.combine()
	r.readPartitions()
	r.readQoS()
	r.readRouting()
	if l.CacheDir != "" {
		r.readCaches(l.CacheDir)
	}
	if len(r.errs) == 0 {
		r.ok(r.Config.Validate())
	}
	return r
}

// maxMessages bounds the errors, and the warnings, about a file that is something else altogether.
const maxMessages = 500

// ok records an error, and reports whether there was none.
func (r *reader) ok(err error) bool {
	if err != nil && len(r.errs) < maxMessages {
		r.errs = append(r.errs, err)
	}
	return err == nil
}

func (r *reader) warn(at textfile.Span, format string, args ...any) {
	switch {
	case len(r.Warnings) < maxMessages:
		r.Warnings = append(r.Warnings, at.Errorf(format, args...))
	case len(r.Warnings) == maxMessages:
		r.Warnings = append(r.Warnings, at.Errorf("further warnings are not shown"))
	}
}

// beside returns the file of that name next to opensm.conf, if there is or was one.
func (r *reader) beside(conf, name string) namedFile {
	path := filepath.Join(filepath.Dir(conf), name)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && !r.hadRead(path) {
		return namedFile{}
	}
	return namedFile{option: name + " beside " + conf, path: path, at: textfile.Word("", "")}
}

func (r *reader) hadRead(path string) bool {
	_, had := r.before[path]
	return had
}

// open reads a file. These formats have no end mark, so a file counts as cut short
// if it is the start of what was loaded before and stops within a line.
func (r *reader) open(path string, limit int64) (*textfile.File, error) {
	file, err := textfile.Open(path, limit)
	if err != nil {
		return nil, err
	}
	rest, shortened := strings.CutPrefix(r.before[path], file.Text)
	if shortened && file.Text != "" && !strings.HasSuffix(file.Text, "\n") && strings.TrimSpace(rest) != "" {
		return nil, file.ErrorAt(len(file.Text), "the file now stops within this line: is it cut short? If not, end the line")
	}
	r.texts[path] = file.Text
	return file, nil
}

// openNamed returns nil if the option names no file, or that cannot be read.
func (r *reader) openNamed(named namedFile, limit int64, advice string) *textfile.File {
	if named.path == "" {
		return nil
	}
	file, err := r.open(named.path, limit)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		r.ok(err)
	case r.checking && inFile(named.at):
		r.warn(named.at, "%s: this host has no %s, and a manager does not start without it; %s", named.option, named.path, advice)
	case inFile(named.at):
		r.ok(named.at.Errorf("%s: %w; %s", named.option, err, advice))
	default:
		r.ok(err)
	}
	return file
}

func (r *reader) readPartitions() {
	const advice = `for one open partition, which is what OpenSM makes of a missing file, write "Default=0x7fff, ipoib : ALL=full;" to it`
	file := r.openNamed(r.partitions, textfile.MaxPartitionsSize, advice)
	if file == nil {
		return
	}
	policy, err := partition.Read(textfile.NewReader(file.Name, file.Text))
	if r.ok(err) {
		r.Config.Partitions = policy
		r.remarksOn(file, policy.Check(nil, partition.Options{AllowBoth: r.Config.Isolation.AllowBoth, IgnoreSLs: !r.qos}))
	}
}

func (r *reader) readQoS() {
	named := r.qosPolicy
	if r.qos {
		r.Config.QoS = &r.lanes
	} else if r.firstLaneOption.Text != "" {
		r.warn(r.firstLaneOption, "%s and the other lane options have no effect without qos TRUE (-Q)", r.firstLaneOption.Text)
	}
	// Every file that OpenSM generates names this one, and few sites have it.
	if _, err := os.Lstat(named.path); errors.Is(err, fs.ErrNotExist) && inFile(named.at) &&
		filepath.Base(named.path) == stockQoSPolicy && !r.hadRead(named.path) {
		if r.qos {
			r.warn(named.at, "%s: this host has no %s, so paths take the SL of their partition", named.option, named.path)
		}
		return
	}
	if !r.qos && named.path != "" {
		r.warn(named.at, "the QoS policy %s has no effect without qos TRUE (-Q)", named.path)
		if !r.checking || inFile(named.at) {
			return
		}
	}
	file := r.openNamed(named, textfile.MaxQoSPolicySize, "for no policy, set the option to (null)")
	if file == nil {
		return
	}
	policy, err := qos.ReadPolicy(textfile.NewReader(file.Name, file.Text))
	if r.ok(err) {
		r.Config.QoSPolicy = policy
		r.remarksOn(file, policy.Check(r.Config.Partitions))
	}
}

// remarksOn keeps the warnings about a policy, each with the file's name.
func (r *reader) remarksOn(file *textfile.File, warnings []error) {
	for _, warning := range warnings {
		if _, placed := errors.AsType[*ParseError](warning); !placed {
			warning = &ParseError{File: file.Name, Err: warning}
		}
		r.Warnings = append(r.Warnings, warning)
	}
}

func (r *reader) readRouting() {
	options := sm.EngineOptions{Names: r.engines, Roots: r.readGUIDs(r.roots), ComputeNodes: r.readGUIDs(r.computeNodes)}
	if len(options.Names)+len(options.Roots)+len(options.ComputeNodes) == 0 {
		return
	}
	var err error
	if r.Config.Routing, err = sm.Engines(options); err != nil {
		r.ok(fmt.Errorf("routing_engine: %w", err))
	}
}
