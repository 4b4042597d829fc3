package mad_test

import (
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
)

// A read-modify-write of a port's settings, from bytes to bytes.
func Example() {
	answer := make([]byte, 64) // as a device would send it
	answer[17], answer[32] = 5, byte(mad.PortInit)

	var port mad.PortInfo
	if err := port.Decode(answer); err != nil {
		log.Fatal(err)
	}
	fmt.Println("LID", port.LID, "is in", port.State)

	port = port.Unchanged()
	port.State = mad.PortArmed
	packet := mad.SMP{Header: mad.NewHeader(mad.ClassSMP, mad.MethodSet, port.AttributeID(), 1)}
	port.Append(packet.Data[:0])
	fmt.Printf("% x\n", packet.Append(nil)[:4])
	// Output:
	// LID 5 is in Init
	// 01 01 01 02
}

func ExampleParseGUID() {
	guid, err := mad.ParseGUID("0002:c903:000a:1234") // as in sysfs
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(guid, mad.NewGID(mad.DefaultSubnetPrefix, guid))
	// Output: 0x0002c903000a1234 fe80::2:c903:a:1234
}

func ExampleLinkRate() {
	fmt.Println(mad.LinkRate(mad.Width4x, mad.NDR))
	// Output: 400 Gb/s
}

func ExampleKey() {
	fmt.Printf("%#x\n", mad.Key(0x1234))
	// Output: redacted
}
