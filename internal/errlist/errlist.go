// Package errlist has the methods of an error that holds a list of others.
package errlist

import (
	"fmt"
	"strings"
)

// Text gives a headline and the first few errors, one to a line.
func Text[E error](headline string, list []E) string {
	const shown = 5
	lines := []string{headline}
	for _, err := range list[:min(shown, len(list))] {
		lines = append(lines, err.Error())
	}
	if more := len(list) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n\t")
}

// Unwrap returns the list as [errors.Is] wants it.
func Unwrap[E error](list []E) []error {
	errs := make([]error, len(list))
	for i, err := range list {
		errs[i] = err
	}
	return errs
}
