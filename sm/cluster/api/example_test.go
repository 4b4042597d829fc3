package api_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"strings"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// One request creates a tenant's partition, and returns when the ports hold it.
func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	fabric := must(fabrictest.Options{Unmanaged: true}.Start(ctx, must(topology.Load("ft2-16"))))
	defer fabric.Close()
	manager := must(sm.New(fabric.Conn(), sm.Config{}))
	go func() { _ = manager.Run(ctx) }()

	token := rand.Text()
	server := must(api.Listen("127.0.0.1:0", api.Options{Token: token}))
	go func() { _ = server.Serve(ctx, manager) }()

	tenant := `{"name": "blue", "ipoib": true, "members": [{"port": "ALL_CAS", "membership": "full"}]}`
	request := must(http.NewRequest(http.MethodPut, server.URL()+"/v1/partitions/0x10", strings.NewReader(tenant)))
	request.Header.Set("Authorization", "Bearer "+token)
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output: 201 Created
}
