package topology

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
)

// The header row of a plan is among its first rows, and is short.
const maxTitleRows, maxHeaderSize = 100, 1 << 12

// planColumns tells which column of a plan holds what. A column that the plan lacks is -1.
type planColumns struct {
	separator    rune
	header       []string
	ends         [2]endColumns
	width, speed int
}

type endColumns struct{ name, adapter, port int }

func newCSVReader(text string, separator rune) *csv.Reader {
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

func cell(row []string, column int) string {
	if column < 0 || column >= len(row) {
		return ""
	}
	return row[column]
}

// holdsCable is false for an empty row, a comment and a header that is repeated.
func (c *planColumns) holdsCable(row []string) bool {
	filled, repeats := false, true
	for _, end := range c.ends {
		filled = filled || cell(row, end.name)+cell(row, end.adapter)+cell(row, end.port) != ""
		repeats = repeats && strings.EqualFold(cell(row, end.name), strings.TrimSpace(cell(c.header, end.name)))
	}
	isComment := strings.HasPrefix(row[0], "#") && !slices.ContainsFunc(row[1:], func(text string) bool { return text != "" })
	return filled && !repeats && !isComment
}

const (
	sideWords = `(?:(from|source|src|local|a|aend|aside|enda|sidea|1)|(to|destination|dest|dst|target|remote|peer|b|bend|bside|endb|sideb|z|zend|zside|2))?`
	roleWords = `(?:(device|devicename|node|nodename|name|host|hostname|switch|switchname)|(adapter|hca|nic)|((?:switch|host|device)?port(?:number|no)?|interface))?`
)

var (
	// columnTitle matches a side and a role in either order, once all but letters and digits are gone.
	columnTitle = regexp.MustCompile(`^(?:` + sideWords + roleWords + `|` + roleWords + sideWords + `)$`)
	notInTitle  = regexp.MustCompile(`[^\pL\d]+`)
)

// titleOf returns the end that a column is about, or -1 if its title does not say, and the field that is to hold its number.
func titleOf(title string) (side int, role func(*endColumns) *int) {
	m := columnTitle.FindStringSubmatch(title)
	if m == nil || title == "" {
		return -1, nil
	}
	side = slices.IndexFunc([]string{m[1] + m[9], m[2] + m[10]}, func(word string) bool { return word != "" })
	switch {
	case m[4]+m[7] != "":
		return side, func(c *endColumns) *int { return &c.adapter }
	case m[5]+m[8] != "":
		return side, func(c *endColumns) *int { return &c.port }
	default:
		return side, func(c *endColumns) *int { return &c.name }
	}
}

// findPlanHeader returns the columns of a plan, the text below its header row, and the number of that line, which is 0 if there is none.
func findPlanHeader(text string) (columns planColumns, rest string, headerLine int) {
	for line := range strings.Lines(text) {
		text, headerLine = text[len(line):], headerLine+1
		if headerLine > maxTitleRows {
			break
		}
		if columns, ok := parsePlanHeader(line); ok {
			return columns, text, headerLine
		}
	}
	return planColumns{}, "", 0
}

// parsePlanHeader reports whether line is the header row of a plan.
func parsePlanHeader(line string) (planColumns, bool) {
	for _, separator := range ",;\t" {
		if len(line) > maxHeaderSize || !strings.ContainsRune(line, separator) {
			continue
		}
		row, err := newCSVReader(line, separator).Read()
		none := endColumns{-1, -1, -1}
		c := planColumns{separator: separator, header: row, ends: [2]endColumns{none, none}}
		if err == nil && c.assign() {
			return c, true
		}
	}
	return planColumns{}, false
}

// assign reports whether the header names both ends and a port.
func (c *planColumns) assign() bool {
	titles := make([]string, len(c.header))
	for i, text := range c.header {
		titles[i] = notInTitle.ReplaceAllString(strings.ToLower(text), "")
	}
	c.width = slices.IndexFunc(titles, func(title string) bool { return title == "width" || title == "linkwidth" })
	c.speed = slices.IndexFunc(titles, func(title string) bool { return title == "speed" || title == "linkspeed" })
	for i, title := range titles {
		if side, role := titleOf(title); side >= 0 && *role(&c.ends[side]) < 0 {
			*role(&c.ends[side]) = i
		}
	}
	// In "Host,Adapter,Switch,Port", each name starts an end and the columns after it belong to that.
	var current *endColumns
	for i, title := range titles {
		side, role := titleOf(title)
		if role == nil {
			continue
		}
		for j := range c.ends {
			end := &c.ends[j]
			if end.name == i || end.name < 0 && side < 0 && role(end) == &end.name {
				end.name, current = i, end
				break
			}
		}
		if current != nil && side < 0 && *role(current) < 0 {
			*role(current) = i
		}
	}
	return c.ends[0].name >= 0 && c.ends[1].name >= 0 && max(c.ends[0].port, c.ends[1].port) >= 0
}
