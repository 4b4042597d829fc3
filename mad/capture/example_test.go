package capture_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/mad/capture"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

// This records a query and its answer in a pcap file, and reads them back.
func Example() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16")
	fabric, err := fabrictest.Options{Unmanaged: true}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()

	var file bytes.Buffer
	writer, err := capture.NewWriter(&file)
	if err != nil {
		log.Fatal(err)
	}
	conn := umad.NewConn(capture.Tap(fabric.Attach(design.Local), writer))
	if _, err := smp.NewClient(conn).NodeDescription(ctx, smp.Directed(1)); err != nil {
		log.Fatal(err)
	}
	if err := conn.Close(); err != nil {
		log.Fatal(err)
	}

	reader, err := capture.NewReader(&file)
	if err != nil {
		log.Fatal(err)
	}
	for {
		packet, err := reader.Read()
		if err != nil {
			break // The error is io.EOF at the end.
		}
		var name mad.NodeDescription
		if packet.MAD.Attribute(&name) == nil {
			fmt.Printf("%v %q\n", packet.MAD.Method, name)
		}
	}
	// Output:
	// Get ""
	// GetResp "leaf000"
}
