package opensmconf

import (
	"bytes"
	"regexp"
	"time"
	"unicode"
)

// Sites keep OpenSM as a standby for the same files. This file warns where it would read them otherwise.

// leniency is what OpenSM's reader of a format puts up with.
type leniency uint8

const (
	strict        leniency = iota
	takesCRLF              // a CR at the end of a line
	skipsBadLines          // that, and a line that it does not know
)

// checkSavedForm warns of the first thing that an editor has put in a file and that OpenSM takes for text.
func checkSavedForm(r *reader, file *source, reads leniency, consequence string) {
	line, what := firstOddity(file.saved, reads)
	if what != "" {
		r.Warnings = append(r.Warnings, file.Errorf(line, 0, "%s, because of %s: save the file as plain UTF-8 with Unix line ends", consequence, what))
	}
}

const byteOrderMark = '\ufeff'

func firstOddity(saved []byte, reads leniency) (number int, what string) {
	if bytes.IndexByte(saved, 0) >= 0 {
		return 1, "UTF-16"
	}
	for line := range bytes.Lines(saved) {
		number++
		text := bytes.TrimRight(line, "\r\n")
		if bytes.IndexByte(text, '\r') >= 0 {
			return number, "CR line ends"
		}
		code, _, _ := bytes.Cut(line, []byte("#"))
		if reads == skipsBadLines && len(bytes.Trim(code, " \t\r\n"+string(byteOrderMark))) == 0 {
			continue
		}
		for _, c := range string(code) {
			switch {
			case c > ' ' && c < unicode.MaxASCII || c == ' ' || c == '\t' || c == '\n' || c == '\r' && reads >= takesCRLF:
			case c == '\r':
				return number, "CRLF line ends"
			case c == byteOrderMark:
				return number, "a byte order mark"
			case unicode.IsSpace(c) || unicode.IsControl(c):
				return number, "an unusual space or a control character"
			}
		}
	}
	return 0, ""
}

// checkLineLengths warns of the first line that does not fit OpenSM's buffer of that size.
func checkLineLengths(r *reader, file *source, longest int) {
	for number, line := range file.Lines() {
		if len(line) > longest {
			r.Warnings = append(r.Warnings, file.Errorf(number, 0, "OpenSM breaks this line after %d bytes, and takes the rest for a new one", longest))
			return
		}
	}
}

// OpenSM takes the one character after each number of a list for the separator.
var extraSeparator = regexp.MustCompile(`\s[,:]|(^|,),`)

func checkLaneList(r *reader, s setting) {
	if extraSeparator.MatchString(s.value.Text) {
		r.warn(s.value, "OpenSM shifts the entries of %s at a space before a separator, or at a comma too many", s.name.Text)
	}
}

// checkKeyLease warns where OpenSM would change the lease or the sweeps, so that the lease outlasts a sweep's interval.
func checkKeyLease(r *reader) {
	keys, interval := &r.Config.Keys, r.Config.Sweep.Interval
	if interval == 0 {
		interval = 10 * time.Second
	}
	if keys.Protection > 0 && keys.Lease > 0 && (interval < 0 || interval >= keys.Lease) {
		r.warn(r.given["m_key_lease_period"], "OpenSM changes m_key_lease_period or sweep_interval until the lease is the longer: this manager takes both as written")
	}
}
