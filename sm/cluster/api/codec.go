package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// allowWrite gives a client that has stopped reading no hold on the server.
func allowWrite(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTime))
}

func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	allowWrite(w)
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

func sendJSON[T any](w http.ResponseWriter, status int, contentType string, value T) error {
	body, err := json.Marshal(value)
	if err == nil {
		send(w, status, contentType, append(body, '\n'))
	}
	return err
}

func reply[T any](w http.ResponseWriter, status int, value T) error {
	return sendJSON(w, status, "application/json", value)
}

func readAll(r *http.Request) ([]byte, error) {
	text, err := io.ReadAll(r.Body)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge.errorf("the body is larger than %d MiB", maxBody>>20)
	}
	if err != nil {
		return nil, invalid.errorf("read the body: %v", err)
	}
	return text, nil
}

func readBody[T any](r *http.Request) (*T, error) {
	text, err := readAll(r)
	if err != nil {
		return nil, err
	}
	return decodeBody[T](text)
}

func readOptionalBody[T any](r *http.Request) (*T, error) {
	text, err := readAll(r)
	if err != nil || len(text) == 0 {
		return new(T), err
	}
	return decodeBody[T](text)
}

// decodeBody is strict, since a misspelt field that was passed over could change who can talk to whom.
func decodeBody[T any](text []byte) (*T, error) {
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); !utf8.Valid(text) {
		return nil, invalid.errorf("the body is not UTF-8")
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil, invalid.errorf("the body must be a JSON object")
	}
	// Unlike a Decoder, Unmarshal refuses what follows the object.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, invalid.errorf("line %d of the body: %v", 1+bytes.Count(text[:syntax.Offset-1], []byte("\n")), syntax)
	}
	if name := repeatedField(json.NewDecoder(bytes.NewReader(text))); name != "" {
		return nil, invalid.errorf("the body: an object has the field %q twice", name)
	}
	decoder, value := json.NewDecoder(bytes.NewReader(text)), new(T)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, invalid.errorf("line %d of the body: the field %q cannot take this %s", 1+bytes.Count(text[:wrong.Offset], []byte("\n")), wrong.Field, wrong.Value)
	}
	if err != nil {
		return nil, invalid.errorf("the body: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return value, nil
}

// repeatedField reads one well-formed value. Decoding would merge the fields that it finds, in any case of letters.
func repeatedField(decoder *json.Decoder) string {
	decoder.UseNumber() // so that no number is out of range
	token, _ := decoder.Token()
	if _, nested := token.(json.Delim); !nested {
		return ""
	}
	seen := map[string]bool{}
	for decoder.More() {
		if token == json.Delim('{') {
			field, _ := decoder.Token()
			name := strings.ToLower(fmt.Sprint(field))
			if seen[name] {
				return name
			}
			seen[name] = true
		}
		if name := repeatedField(decoder); name != "" {
			return name
		}
	}
	_, _ = decoder.Token()
	return ""
}

const defaultPage, maxPage = 100, 1000

type page[V any] struct {
	Items []V    `json:"items"`
	Total int    `json:"total"`
	Next  string `json:"next,omitzero"`
}

// replyPage sends the items that follow the cursor, in the order of their keys. The cursor
// is a key, not a position, so a change between pages neither skips nor repeats the others.
func replyPage[T, V any](w http.ResponseWriter, r *http.Request, items []T, key func(int, T) string, view func(T) V) error {
	limit, err := pageLimit(r)
	if err != nil {
		return err
	}
	type entry struct {
		key   string
		index int
	}
	var rest []entry
	after := r.URL.Query().Get("after")
	for i, item := range items {
		if k := key(i, item); k > after {
			rest = append(rest, entry{k, i})
		}
	}
	slices.SortFunc(rest, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	result := page[V]{Items: []V{}, Total: len(items)}
	if len(rest) > limit {
		rest, result.Next = rest[:limit], rest[limit-1].key
	}
	for _, e := range rest {
		result.Items = append(result.Items, view(items[e.index]))
	}
	return reply(w, http.StatusOK, result)
}

// byPosition is the key of items that have no identity.
func byPosition[T any](i int, _ T) string { return strconv.Itoa(1e9 + i) }

// viewAll never returns nil, which JSON would give as null.
func viewAll[T, V any](items []T, view func(T) V) []V {
	views := make([]V, len(items))
	for i, item := range items {
		views[i] = view(item)
	}
	return views
}
