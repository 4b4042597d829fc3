package opensmconf

import (
	"errors"
	"path/filepath"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

// maxFileSize bounds opensm.conf, the GUID files and the caches.
const maxFileSize = 8 << 20

// ParseError is a mistake in a file: its File, Line and Column, and the cause in Err.
// It is the same type as [github.com/ibkit/ibkit/topology.ParseError].
type ParseError = textfile.Error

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
	// DefaultDirs lists where OpenSM looks for the files that it is not given, such as /etc/opensm.
	// An opensm.conf, partitions.conf or qos-policy.conf that OpenSM would read there is a warning,
	// unless it is named, or ReadDefaults has it read as OpenSM does.
	DefaultDirs  []string
	ReadDefaults bool

	loaded map[string]string // the text of each file at the last good Load, by path
}

// Result is what the files say.
type Result struct {
	// Config has no Store and no Logger.
	Config sm.Config
	// Port is the GUID of the local port to use, or 0 for any.
	Port mad.GUID
	// Process holds the options that are for the program around the manager to carry out.
	Process Process
	// Warnings tell what has no effect, is likely a mistake, or means something else to OpenSM.
	Warnings []error
}

// Process tells how a program is to run and where it is to log.
type Process struct {
	// Daemon asks to run in the background.
	Daemon bool
	// LogFile is a path, "stdout", "stderr", or "" if none is named.
	LogFile string
	// EraseLog asks to empty LogFile at the start, and LogLimit whenever it has that many bytes, unless that is 0.
	EraseLog bool
	LogLimit int64
	// Verbose asks for details in the log.
	Verbose bool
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

// Check fails exactly when [Loader.Load] would, and returns the warnings even then.
// The Loader does not remember the files that it checks.
func (l *Loader) Check() (warnings []error, err error) {
	r := l.read(true)
	return r.Warnings, errors.Join(r.errs...)
}

// reader holds the state of one reading of all the files.
type reader struct {
	// partitionsAbsent is set if the options name a partitions file that this host has never had.
	partitionsAbsent bool
	Result
	loader      *Loader
	errs        []error
	checking    bool
	silenced    bool // there have been too many warnings
	before      map[string]string
	texts       map[string]string
	optionsText string

	// What opensm.conf says that has no place of its own in the Config.
	given                                      map[string]textfile.Span
	engines, vendorOnly                        []string
	partitions, qosPolicy, roots, computeNodes namedFile
	names                                      namedFile
	lanes                                      qos.Settings
	firstLaneOption                            textfile.Span
	qos, noEnforcement, heavySweeps            bool
}

// readOptions reads opensm.conf and the overrides, and no other file.
func (l *Loader) readOptions(checking bool) *reader {
	r := &reader{loader: l, checking: checking, before: l.loaded, texts: map[string]string{}, given: map[string]textfile.Span{}}
	path := l.File
	if path == "" {
		path = r.orDefault(namedFile{}, "", stockOptions, "-F").path
	}
	if path != "" {
		beside := []string{filepath.Dir(path)}
		r.partitions, r.qosPolicy = r.firstIn(beside, stockPartitions), r.firstIn(beside, stockQoSPolicy)
		file, err := r.open(path, maxFileSize)
		if r.ok(err) {
			r.optionsText = file.Text
			r.readOptions(file)
		}
	}
	r.override(l.Overrides)
	return r
}

func (l *Loader) read(checking bool) *reader {
	r := l.readOptions(checking)
	r.combine()
	readPartitions(r)
	readQoS(r)
	readRouting(r)
	r.readNames()
	if l.CacheDir != "" {
		readCaches(r, l.CacheDir)
	}
	if len(r.errs) == 0 {
		r.ok(r.Config.Validate())
	}
	return r
}

// readNames does without a map that opensm.conf names and that cannot be read, as OpenSM does.
func (r *reader) readNames() {
	if r.names.path == "" {
		return
	}
	names, err := topology.ReadNameMapFile(r.names.path)
	switch {
	case err == nil:
		r.Config.Names, r.texts[r.names.path] = names, ""
	case inFile(r.names.at) && !r.hadRead(r.names.path):
		r.warn(r.names.at, "%s: %w; nodes go by their descriptions", r.names.option, err)
	default:
		r.ok(err)
	}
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
	case !r.silenced:
		r.silenced = true
		r.Warnings = append(r.Warnings, at.Errorf("further warnings are not shown"))
	}
}

// tolerate makes a warning of an error in a file that the manager does without.
func (r *reader) tolerate(err error) {
	if err != nil {
		r.Warnings = append(r.Warnings, err)
	}
}
