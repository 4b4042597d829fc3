package topology

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/mad"
)

// cursor takes a line apart from the left, skipping blanks between the parts.
// It keeps the first mistake, so a run of calls needs one check.
type cursor struct {
	rest string
	err  error
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }
func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }

func (c *cursor) skipBlanks() {
	for c.rest != "" && isBlank(c.rest[0]) {
		c.rest = c.rest[1:]
	}
}

// run takes the longest prefix of bytes that match.
func (c *cursor) run(match func(byte) bool) string {
	c.skipBlanks()
	end := 0
	for end < len(c.rest) && match(c.rest[end]) {
		end++
	}
	taken := c.rest[:end]
	c.rest = c.rest[end:]
	return taken
}

func (c *cursor) word() string { return c.run(isAlphanumeric) }

// token takes all up to the next blank.
func (c *cursor) token() string { return c.run(func(c byte) bool { return !isBlank(c) }) }

// peek reports whether text comes next.
func (c *cursor) peek(text string) bool {
	c.skipBlanks()
	return strings.HasPrefix(c.rest, text)
}

// until takes text that is not escaped, and the first closing after which the rest of
// the line passes the test. With no test, it is the first of all.
func (c *cursor) until(closing string, test func(after cursor) bool) string {
	for rest := c.rest; ; {
		_, after, found := strings.Cut(rest, closing)
		if !found {
			c.rest = ""
			c.fail(fmt.Errorf("the line lacks a %q or what should follow it: is it cut short?", closing))
			return ""
		}
		if test == nil || test(cursor{rest: after}) {
			text := c.rest[:len(c.rest)-len(after)-len(closing)]
			c.rest = after
			return text
		}
		rest = after
	}
}

func (c *cursor) atEnd() bool {
	c.skipBlanks()
	return c.rest == ""
}

// accept takes text if it comes next.
func (c *cursor) accept(text string) bool {
	c.skipBlanks()
	var found bool
	c.rest, found = strings.CutPrefix(c.rest, text)
	return found
}

func (c *cursor) expect(text string) {
	if !c.accept(text) {
		c.want(strconv.Quote(text), c.rest)
	}
}

func (c *cursor) want(what, found string) {
	if found == "" {
		found = c.rest
	}
	if found == "" {
		c.fail(fmt.Errorf("the line ends where %s should be: is it cut short?", what))
	} else {
		c.fail(fmt.Errorf("want %s, found %s", what, textfile.Quote(found)))
	}
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// number takes a number in decimal, or in hexadecimal after "0x".
func (c *cursor) number(what string, low, high uint64) uint64 {
	word := c.word()
	n, err := strconv.ParseUint(word, 10, 64)
	if len(word) > 2 && strings.EqualFold(word[:2], "0x") {
		n, err = strconv.ParseUint(word[2:], 16, 64)
	}
	if err != nil || n < low || n > high {
		c.want(fmt.Sprintf("%s from %d to %d", what, low, high), word)
		return low
	}
	return n
}

// hexField takes a label and a hexadecimal number with no prefix.
func (c *cursor) hexField(label string, low, high uint64) uint64 {
	c.expect(label)
	word := c.word()
	n, err := strconv.ParseUint(word, 16, 64)
	if err != nil || n < low || n > high {
		c.want(fmt.Sprintf("a hexadecimal number from %X to %X after %q", low, high, label), word)
		return low
	}
	return n
}

func (c *cursor) lid() mad.LID { return mad.LID(c.number("a LID", 0, uint64(mad.PermissiveLID))) }
func (c *cursor) lmc() mad.LMC { return mad.LMC(c.number("an LMC", 0, uint64(mad.MaxLMC))) }

func (c *cursor) portNumber() mad.PortNumber {
	return mad.PortNumber(c.number("a port number", 1, maxPorts))
}

func (c *cursor) guid() mad.GUID {
	word := c.word()
	guid, err := mad.ParseGUID(word)
	if err != nil {
		c.want("a GUID", word)
	}
	return guid
}

// quoted takes a name in double quotes.
func (c *cursor) quoted() string {
	c.expect(`"`)
	name, rest, closed := strings.Cut(c.rest, `"`)
	c.rest = rest
	if !closed {
		c.want("a closing quote", "")
	}
	return name
}

// description takes text in double quotes. It is not escaped, so it runs to the line's last quote.
func (c *cursor) description() string {
	c.expect(`"`)
	end := strings.LastIndexByte(c.rest, '"')
	if end < 0 {
		c.rest = ""
		c.want("a closing quote", "")
		return ""
	}
	text := c.rest[:end]
	c.rest = c.rest[end+1:]
	return text
}

// widthOf reads a width such as "4x" or "4X". Anything else stands for unknown.
func widthOf(text string) mad.Width {
	width, err := mad.ParseWidth(text)
	if err != nil {
		return 0
	}
	return width.Best()
}

// laneSpeeds holds the speeds by the rate of a lane in Gb/s, as iblinkinfo and the lists of links print it.
var laneSpeeds = map[string]mad.Speed{
	"2.5": mad.SDR, "5": mad.DDR, "5.0": mad.DDR, "10": mad.QDR, "10.0": mad.QDR, "FDR10": mad.FDR10,
	"14": mad.FDR, "14.0625": mad.FDR, "25": mad.EDR, "25.78125": mad.EDR, "50": mad.HDR, "53.125": mad.HDR,
	"100": mad.NDR, "106.25": mad.NDR, "200": mad.XDR, "212.5": mad.XDR,
}

// link takes a width and a speed, as in "4xHDR" or "4x HDR". Question marks stand for unknown.
func (c *cursor) link() (width mad.Width, speed mad.Speed) {
	if !c.accept("??") {
		lanes := c.run(isDigit)
		var err error
		width, err = mad.ParseWidth(lanes + "x")
		if err != nil || !c.accept("x") && !c.accept("X") {
			c.want("a link width such as 4x", lanes+c.rest)
		}
	}
	if !c.accept("???") {
		name := c.word()
		var err error
		speed, err = mad.ParseSpeed(name)
		if err != nil || name == "" {
			c.want("a link speed such as HDR", name)
		}
	}
	return width, speed
}
