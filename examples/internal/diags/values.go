package diags

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology/plaintext"
)

// parseUint reads a number as C does: hexadecimal after "0x", and octal after "0". Unlike C it refuses
// a word that only starts with a number, such as "08" or "0,1", which is never meant as that number.
func parseUint(s string, bits int) (uint64, error) {
	digits, base := strings.TrimPrefix(strings.TrimSpace(s), "+"), 10
	switch {
	case strings.HasPrefix(digits, "0x"), strings.HasPrefix(digits, "0X"):
		digits, base = digits[len("0x"):], 16
	case strings.HasPrefix(digits, "0"):
		base = 8
	}
	return strconv.ParseUint(digits, base, bits)
}

// ParseLID reads any LID, as the C tools do.
func ParseLID(s string) (mad.LID, error) {
	n, err := parseUint(s, 16)
	if err != nil {
		return 0, fmt.Errorf("invalid LID %s", plaintext.Quote(s))
	}
	return mad.LID(n), nil
}

// ParseUnicastLID reads a LID that a port can have.
func ParseUnicastLID(s string) (mad.LID, error) {
	lid, err := ParseLID(s)
	if err != nil || !lid.IsUnicast() {
		return 0, fmt.Errorf("invalid LID %s: want 1 to %d, where a leading 0 means octal; use -D for a directed route and -G for a GUID",
			plaintext.Quote(s), mad.MaxUnicastLID)
	}
	return lid, nil
}

// ParsePort reads a port's number.
func ParsePort(s string) (mad.PortNumber, error) {
	n, err := parseUint(s, 8)
	if err != nil {
		return 0, fmt.Errorf("invalid port number %s: want 0 to 255", plaintext.Quote(s))
	}
	return mad.PortNumber(n), nil
}

// parsePath reads a directed route. Scripts that build one hop by hop leave a comma at its end.
func parsePath(s string) (mad.Path, error) { return mad.ParsePath(strings.TrimSuffix(s, ",")) }

func parseTimeout(s string) (time.Duration, error) {
	n, err := parseUint(s, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("invalid timeout %s: want a positive number of milliseconds", plaintext.Quote(s))
	}
	return time.Duration(n) * time.Millisecond, nil
}

// ParseGUID reads a GUID as the C tools do, for which plain digits are decimal or octal, or in any form
// of [mad.ParseGUID]. Sixteen digits that start with 0 are hexadecimal, since that is how tools print GUIDs.
func ParseGUID(s string) (mad.GUID, error) {
	n, err := parseUint(s, 64)
	if err != nil || len(s) == 16 && s[0] == '0' {
		return mad.ParseGUID(s)
	}
	return mad.GUID(n), nil
}

// ParseKey reads a key as the C tools do. Its error does not repeat s.
func ParseKey(s string) (mad.Key, error) {
	n, err := parseUint(s, 64)
	if err != nil {
		return 0, errors.New("invalid key: want a 64-bit number, in decimal or after 0x")
	}
	return mad.Key(n), nil
}

// ReadIfAsked returns s, or for "x" a line of standard input, which keeps a key out of the process list.
func ReadIfAsked(s string) string {
	if s != "x" {
		return s
	}
	fmt.Fprint(os.Stderr, "Key: ")
	// What could not be read fails to parse.
	if input := int(os.Stdin.Fd()); term.IsTerminal(input) {
		typed, _ := term.ReadPassword(input)
		fmt.Fprintln(os.Stderr)
		return strings.TrimSpace(string(typed))
	}
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	return strings.TrimSpace(line)
}
