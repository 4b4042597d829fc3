package client_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/api"
	"github.com/ibkit/ibkit/sm/cluster/client"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A tenant gets two hosts by name, and then one of them is looked up.
func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	fabric := must(fabrictest.Options{Unmanaged: true}.Start(ctx, must(topology.Load("ft2-16"))))
	defer fabric.Close()
	manager, token := must(sm.New(fabric.Conn(), sm.Config{})), rand.Text()
	server := must(api.Listen("127.0.0.1:0", api.Options{Token: token}))
	go func() { _ = manager.Run(ctx) }()
	go func() { _ = server.Serve(ctx, manager) }()

	c := must(client.New(server.URL(), token))
	applied := must(c.ApplyBatchWithResponse(ctx, client.Batch{Edits: []client.PartitionEdit{{
		Key:      "0x0010",
		Settings: &client.PartitionSettings{Name: "blue", Exclusive: true},
		Add:      client.Addition{Hosts: []string{"node00002", "node00003"}, Membership: client.MembershipFull},
	}}}))
	if failure := applied.ApplicationProblemJSONDefault; failure != nil {
		log.Fatal(failure)
	}
	port := must(c.GetHostWithResponse(ctx, "node00003")).JSON200.Adapters[0].Ports[0]
	fmt.Println(port.Peer.Name, port.Peer.Number, port.RateGbps, port.Partitions[0].Name)
	// Output: leaf000 4 100 blue
}
