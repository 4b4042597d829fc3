package mad

import (
	"fmt"
	"slices"
	"strings"
)

// emptySet is how a set with no member prints.
const emptySet = "none"

// formatSet joins the names of the bits in set. Bits with no name show in hexadecimal.
func formatSet(set uint, names []string) string {
	var members []string
	for bit, name := range names {
		if set&(1<<bit) != 0 && name != "" {
			members = append(members, name)
			set &^= 1 << bit
		}
	}
	if set != 0 {
		members = append(members, fmt.Sprintf("%#x", set))
	}
	if members == nil {
		return emptySet
	}
	return strings.Join(members, "|")
}

// parseSet reads what formatSet writes, in any case.
func parseSet[T ~uint8 | ~uint16](what, s string, names []string) (T, error) {
	var set T
	if s == emptySet {
		return set, nil
	}
	for member := range strings.SplitSeq(s, "|") {
		if bit := indexFold(names, member); bit >= 0 {
			set |= 1 << bit
			continue
		}
		_, isHex := cutHexPrefix(member)
		n, err := parseNumber(member, 16)
		if !isHex || err != nil || uint64(T(n)) != n {
			return 0, fmt.Errorf("invalid %s %q: want one of %s", what, s, strings.Join(names, ", "))
		}
		set |= T(n)
	}
	return set, nil
}

// formatEnum gives names[value], or the number where there is no name.
func formatEnum[T ~uint8](value T, names []string) string {
	if int(value) < len(names) && names[value] != "" {
		return names[value]
	}
	return fmt.Sprint(uint8(value))
}

// parseEnum reads what formatEnum writes, in any case.
func parseEnum[T ~uint8](what string, names []string) func(string) (T, error) {
	return func(s string) (T, error) {
		if i := indexFold(names, s); i >= 0 {
			return T(i), nil
		}
		n, err := parseNumber(s, 8)
		if err != nil {
			return 0, fmt.Errorf("invalid %s %q: want one of %s", what, s, strings.Trim(strings.Join(names, ", "), ", "))
		}
		return T(n), nil
	}
}

func indexFold(names []string, s string) int {
	return slices.IndexFunc(names, func(name string) bool { return name != "" && strings.EqualFold(name, s) })
}
