package mad

import (
	"fmt"
	"strings"
)

// Status is the outcome that a response reports. It is an error, so that
// errors.Is(err, mad.StatusInvalidValue) works on what the clients return.
type Status uint16

// The statuses that all classes share.
const (
	StatusOK                   Status = 0x0000
	StatusBusy                 Status = 0x0001
	StatusRedirect             Status = 0x0002
	StatusBadVersion           Status = 0x0004
	StatusUnsupportedMethod    Status = 0x0008
	StatusUnsupportedAttribute Status = 0x000c
	StatusInvalidValue         Status = 0x001c

	// StatusReturning is the direction bit of a directed SMP, set on the way back.
	StatusReturning Status = 0x8000
)

// The statuses of subnet administration.
const (
	StatusNoResources Status = (iota + 1) << 8
	StatusInvalidRequest
	StatusNoRecords
	StatusTooManyRecords
	StatusInvalidGID
	StatusInsufficientComponents
	StatusRequestDenied
	StatusPrioritySuggested
)

var statusTexts = map[Status]string{
	StatusBusy:                   "busy",
	StatusRedirect:               "redirection required",
	StatusBadVersion:             "unsupported version",
	StatusUnsupportedMethod:      "unsupported method",
	StatusUnsupportedAttribute:   "unsupported attribute",
	StatusInvalidValue:           "invalid value in attribute or modifier",
	StatusNoResources:            "no resources",
	StatusInvalidRequest:         "invalid request",
	StatusNoRecords:              "no records",
	StatusTooManyRecords:         "too many records",
	StatusInvalidGID:             "invalid GID",
	StatusInsufficientComponents: "insufficient components",
	StatusRequestDenied:          "request denied",
	StatusPrioritySuggested:      "another priority suggested",
}

// Error gives the number and what it means.
func (s Status) Error() string {
	var causes []string
	for _, field := range [...]Status{StatusBusy, StatusRedirect, 0x001c, 0xff00} {
		if text, ok := statusTexts[s&field]; ok {
			causes = append(causes, text)
		}
	}
	if causes == nil {
		return fmt.Sprintf("status 0x%04x", uint16(s))
	}
	return fmt.Sprintf("status 0x%04x (%s)", uint16(s), strings.Join(causes, ", "))
}
