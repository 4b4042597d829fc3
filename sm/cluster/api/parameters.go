package api

import (
	"encoding"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// parameter reads a part of the path, or else of the query.
func parameter[T any](r *http.Request, name string, parse func(string) (T, error)) (value T, err error) {
	text := r.PathValue(name)
	if text == "" {
		text = r.URL.Query().Get(name)
	}
	if text == "" {
		return value, invalid.errorf("the parameter %q is missing", name)
	}
	if value, err = parse(text); err != nil {
		return value, invalid.errorf("the parameter %q: %v", name, err)
	}
	return value, nil
}

// optional sets a value if the query has the parameter. An empty one is refused, since an unset variable in a script must not select everything.
func optional[T any](r *http.Request, name string, value *T, parse func(string) (T, error)) (err error) {
	if r.URL.Query().Has(name) {
		*value, err = parameter(r, name, parse)
	}
	return err
}

func asText(text string) (string, error) { return text, nil }

func parseText[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](text string) (T, error) {
	var value T
	err := P(&value).UnmarshalText([]byte(text))
	return value, err
}

func oneOf[T ~string](values ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if !slices.Contains(values, T(text)) {
			return "", fmt.Errorf("%.40q is not one of %v", text, values)
		}
		return T(text), nil
	}
}

func pageLimit(r *http.Request) (int, error) {
	text := r.URL.Query().Get("limit")
	if text == "" {
		return defaultPage, nil
	}
	limit, _ := strconv.Atoi(text)
	if limit < 1 || limit > maxPage {
		return 0, invalid.errorf(`the parameter "limit" must be from 1 to %d`, maxPage)
	}
	return limit, nil
}
