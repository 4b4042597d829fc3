package partition_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/topology"
)

func Example() {
	var policy partition.Policy
	if err := policy.Add(partition.Partition{Name: "red", Key: 1, IPoIB: true, MTU: mad.MTU4096, Rate: mad.Rate100}); err != nil {
		log.Fatal(err)
	}
	if err := policy.AddMember(1, partition.Member{GUID: 0x0002c90300000009, Membership: partition.Full}); err != nil {
		log.Fatal(err)
	}
	text, err := policy.MarshalText()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(text))
	// Output:
	// red=0x0001, ipoib, mtu=5, rate=16 : # 4096 bytes, 100 Gb/s
	// 	0x0002c90300000009=full;
}

func ExamplePlan_Explain() {
	policy, err := partition.Read(strings.NewReader(`
		Default=0x7fff : ALL=limited, SELF=full;
		red=0x1 : 0x0002c90300000009=full;`))
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	plan, err := policy.Plan(fabric, partition.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Explain(0x0002c90300000009, 0x0002c9030000000d))
	// Output:
	// the ports cannot talk
	//   in "red" (0x0001): no: 0x0002c90300000009 is listed as full; 0x0002c9030000000d is no member
	//   in "Default" (0x7fff): no, neither is a full member: 0x0002c90300000009 is limited through ALL; 0x0002c9030000000d is limited through ALL
}

func ExampleRead() {
	_, err := partition.Read(strings.NewReader("Default=0x7fff : ALL=limitd;"))
	fmt.Println(err)
	// Output: line 1:22: invalid membership "limitd": want full, limited or both; did you mean "limited"?
}
