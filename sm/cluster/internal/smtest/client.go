package smtest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
)

// Description is the OpenAPI file, made strict: a response may have no field that it does not list.
type Description struct {
	*openapi3.T
	router routers.Router
}

// Describe reads and checks the file that the API serves.
func Describe(t testing.TB) *Description {
	response, err := Direct(api.NewHandler(new(sm.Manager), api.Options{}), "127.0.0.1:1")(httptest.NewRequest(http.MethodGet, "http://localhost/openapi.yaml", nil))
	require.NoError(t, err)
	doc, err := openapi3.NewLoader().LoadFromIoReader(response.Body)
	require.NoError(t, err)
	require.NoError(t, doc.Validate(t.Context()))
	for _, schema := range doc.Components.Schemas {
		closeObjects(schema.Value)
	}
	doc.Servers = nil
	router, err := gorillamux.NewRouter(doc)
	require.NoError(t, err)
	return &Description{doc, router}
}

func closeObjects(schema *openapi3.Schema) {
	schema.AdditionalProperties.Has = new(false)
	for _, property := range schema.Properties {
		closeObjects(property.Value)
	}
	if schema.Items != nil {
		closeObjects(schema.Items.Value)
	}
}

// Direct calls a handler with no network, as if from an address. It ends a stream after a minute.
func Direct(handler http.Handler, from string) func(*http.Request) (*http.Response, error) {
	return func(r *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
		defer cancel()
		recorder := httptest.NewRecorder()
		r = r.WithContext(ctx)
		r.RemoteAddr = from
		handler.ServeHTTP(recorder, r)
		return recorder.Result(), nil
	}
}

// Client fails its test if any response departs from the description.
type Client struct {
	T           testing.TB
	Description *Description
	URL         string
	Send        func(*http.Request) (*http.Response, error)
}

// Response has the Status 0, and the error as its Body, if none came.
type Response struct {
	Status int
	Header http.Header
	Body   string

	t testing.TB
}

// Do sends a request such as "GET /v1/status", with headers such as "If-Match: *". Any goroutine may call it.
func (c *Client) Do(route, body string, headers ...string) Response {
	c.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, strings.NewReader(body))
	if !assert.NoError(c.T, err) {
		return Response{t: c.T}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, text, err := c.exchange(request)
	if err != nil {
		return Response{Body: err.Error(), t: c.T}
	}
	return Response{response.StatusCode, response.Header, string(text), c.T}
}

func (c *Client) exchange(request *http.Request) (*http.Response, []byte, error) {
	c.T.Helper()
	response, err := c.Send(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, nil, err
	}
	route := request.Method + " " + request.URL.RequestURI()
	if described, parameters, err := c.Description.router.FindRoute(request); err == nil {
		input := &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: described, PathParams: parameters},
			Status:                 response.StatusCode, Header: response.Header, Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}
		assert.NoError(c.T, openapi3filter.ValidateResponse(request.Context(), input.SetBodyBytes(text)), route)
	} else {
		assert.GreaterOrEqual(c.T, response.StatusCode, http.StatusBadRequest, "%s is not described", route)
	}
	return response, text, nil
}

// RoundTrip lets another client have its responses checked.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	response, text, err := c.exchange(request)
	if err == nil {
		response.Body = io.NopCloser(bytes.NewReader(text))
	}
	return response, err
}

// Insist repeats a change until it is confirmed, as a client must when a busy machine stalls etcd or the manager.
func (c *Client) Insist(route, body string) {
	c.T.Helper()
	again := []int{http.StatusAccepted, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	response := c.Do(route, body)
	for deadline := time.Now().Add(Patience); slices.Contains(again, response.Status) && time.Now().Before(deadline); response = c.Do(route, body) {
		time.Sleep(10 * time.Millisecond)
	}
	assert.Contains(c.T, []int{http.StatusOK, http.StatusCreated}, response.Status, "%s: %s", route, response.Body)
}

// Is requires a status, and that the body contains each text.
func (r Response) Is(status int, texts ...string) Response {
	r.t.Helper()
	require.Equal(r.t, status, r.Status, r.Body)
	for _, text := range texts {
		require.Contains(r.t, r.Body, text)
	}
	return r
}

// Decode requires a body of JSON, and status 200.
func Decode[T any](r Response) (value T) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal([]byte(r.Is(http.StatusOK).Body), &value))
	return value
}

// List returns the items of all the pages. The path must have a query.
func List[T any](c *Client, path string) (items []T) {
	c.T.Helper()
	for after := ""; ; {
		page := Decode[struct {
			Items []T
			Next  string
		}](c.Do("GET "+path+"&after="+after, ""))
		if items, after = append(items, page.Items...), page.Next; after == "" {
			return items
		}
	}
}
