// Package client calls the HTTP API of a subnet manager. It is generated from the API's description,
// and imports neither the server nor the manager.
//
// [New] returns a client. Each of its methods whose name ends in WithResponse returns the status, the body in a field
// such as JSON200, and for a failure a [Failure]. The error tells only of a request that got no answer that could be read.
// Any manager of the subnet will do, since a standby passes requests on to the master.
package client

import (
	"context"
	"net/http"
)

//go:generate go run github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@v2.9.0 -config config.yaml ../api/openapi.yaml

// New returns a client of the manager at a base URL, such as "https://sm1:9470". It sends the token, unless that is "".
// For a certificate authority of your own or a client certificate, pass [WithHTTPClient].
func New(url, token string, options ...ClientOption) (*ClientWithResponses, error) {
	authorize := WithRequestEditorFn(func(_ context.Context, request *http.Request) error {
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		return nil
	})
	return NewClientWithResponses(url, append([]ClientOption{authorize}, options...)...)
}

// Error gives the detail, so that a Failure can be returned as an error.
func (f *Failure) Error() string { return f.Detail }
