package umad_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/umad"
)

func Example() {
	port, err := umad.Open(umad.Options{}) // Options{Adapter: "mlx5_0"} would choose an adapter.
	if err != nil {
		log.Fatal(err) // The error says what to do, such as which module to load.
	}
	conn := umad.NewConn(port)
	defer conn.Close()
	info, err := conn.Info()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.Adapter, "has LID", info.LID)
}

func ExampleLocalPorts() {
	ports, err := umad.LocalPorts(umad.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, port := range ports {
		fmt.Println(port, port.LinkLayer, port.State, port.Width, port.Speed)
	}
}

// A Conn carries any MAD. This one asks the local node its name, as package smp would.
func ExampleConn_Do() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16")
	fabric, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()

	packet := mad.DirectedSMP{
		Header: mad.NewHeader(mad.ClassSMPDirected, mad.MethodGet, mad.AttrNodeDescription, 0),
		DrSLID: mad.PermissiveLID, DrDLID: mad.PermissiveLID,
	}
	answer, err := fabric.Conn().Do(ctx, &umad.Request{To: umad.Address{LID: mad.PermissiveLID}, Data: packet.Append(nil)}, nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := packet.Decode(answer); err != nil {
		log.Fatal(err)
	}
	fmt.Println(mad.NodeDescription{Text: packet.Data}, packet.Err())
	// Output: node00000 mlx5_0 <nil>
}

// One host answers a vendor class with the bytes that it was sent, and another host asks it.
func ExampleConn_Handle() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16")
	fabric, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()
	host := fabric.Port("node00005", 1)
	conn := umad.NewConn(fabric.Attach(host))
	defer conn.Close()

	echo := umad.Service{Class: 0x0f, Methods: []mad.Method{mad.MethodGet}}
	_, err = conn.Handle(echo, func(request *umad.Packet) {
		var header mad.Header
		if header.Decode(request.Data) == nil {
			header = header.Reply(mad.StatusOK)
			header.Append(request.Data[:0])
			_ = conn.Send(request.Addr, request.Data) // If this fails, the sender asks again.
		}
	})
	if err != nil {
		log.Fatal(err)
	}

	header := mad.NewHeader(echo.Class, mad.MethodGet, 1, 0)
	request := append(header.Append(nil), "hello"...)
	answer, err := fabric.Conn().Do(ctx, &umad.Request{To: umad.Address{LID: host.LID(), QP: 1}, Data: mad.Pad(request)}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", answer[len(request)-len("hello"):len(request)])
	// Output: hello
}
