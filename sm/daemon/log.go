package daemon

import (
	"io"
	"log/slog"
	"os"
	"sync"
)

// openSMLog is where OpenSM logs unless it is told otherwise.
const openSMLog = "/var/log/opensm.log"

// startLog logs to standard error, and also to the file that the options name. A file that cannot
// be opened is no reason to leave the subnet without a manager.
func startLog(d *Daemon) {
	d.progress = newStatusLine(d.stderr)
	process := d.started.Process
	d.out.verbose = d.out.verbose || process.Verbose
	if d.out.verbose {
		d.logLevel.Set(slog.LevelDebug)
	}
	var err error
	switch path := logPath(d); path {
	case "", "stderr":
		d.Log = newLogger(d, d.progress)
	case "stdout":
		d.Log = newLogger(d, d.out)
	default:
		d.logFile = &logFile{path: path, limit: process.LogLimit}
		d.Log = newLogger(d, io.MultiWriter(d.logFile, d.progress))
		err = d.logFile.open(process.EraseLog)
	}
	if err != nil {
		d.Log.Warn("the log goes to standard error only", "error", err)
	}
}

func logPath(d *Daemon) string {
	path := d.started.Process.LogFile
	if path == "" && (d.asOpenSM || d.parent != nil) {
		path = openSMLog
	}
	// A trial must not write into, or erase, the log of the manager that runs the real subnet.
	trial := d.simulated() && !d.asOpenSM && !d.Flags.Changed("log_file") && path == openSMLog
	resultIsJSON := d.flags.once && d.out.json && path == "stdout"
	if d.flags.dryRun || trial || resultIsJSON {
		return ""
	}
	return path
}

func newLogger(d *Daemon, w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: &d.logLevel}
	if d.out.json {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// endLog puts the error that ends the program in the log file. Main prints it to standard error.
func endLog(d *Daemon, cause error) {
	if d.logFile == nil {
		return
	}
	if cause != nil && cause.Error() != "" {
		newLogger(d, d.logFile).Error("stopped", "error", cause)
	}
	d.logFile.replace(nil)
}

func reopenLogFile(d *Daemon) {
	if d.logFile == nil {
		return
	}
	if err := d.logFile.open(false); err != nil {
		d.Log.Warn("the log file was not reopened", "error", err)
	}
}

// logFile is a file that logrotate may move or truncate.
type logFile struct {
	path  string
	limit int64

	mu   sync.Mutex
	file *os.File // nil if it could not be opened
}

// open keeps the present file if it fails.
func (l *logFile) open(erase bool) error {
	mode := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if erase {
		mode |= os.O_TRUNC
	}
	file, err := os.OpenFile(l.path, mode, 0o640) //nolint:gosec // The log holds no key.
	if err == nil {
		l.replace(file)
	}
	return err
}

func (l *logFile) replace(file *os.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		_ = l.file.Close() // Nothing is buffered, so nothing can be lost.
	}
	l.file = file
}

// Write never fails, so that a full disk does not keep a line from standard error.
func (l *logFile) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return len(line), nil
	}
	if l.limit > 0 {
		info, err := l.file.Stat()
		if err == nil && info.Size()+int64(len(line)) > l.limit {
			_ = l.file.Truncate(0) // A pipe or a device has no size to limit.
		}
	}
	_, _ = l.file.Write(line)
	return len(line), nil
}
