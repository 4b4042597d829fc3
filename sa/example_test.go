package sa_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// simulate stands in for a real fabric, on which the connection is umad.NewConn(port).
func simulate(ctx context.Context) *fabrictest.Fabric {
	design, _ := topology.Load("ft2-16")
	fabric, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	return fabric
}

func Example() {
	ctx := context.Background()
	fabric := simulate(ctx)
	defer fabric.Close()

	from, to := fabric.Port("node00000", 1).LID(), fabric.Port("node00009", 1).LID()
	query := sa.PathQuery{SLID: from, DLID: to, SL: new(mad.SL(0)), Rate: sa.GreaterThan(mad.Rate56)}
	paths, err := sa.NewClient(fabric.Conn()).Paths(ctx, query)
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range paths {
		fmt.Printf("MTU %v, %v\n", path.MTU, path.Rate)
	}
	// Output: MTU 4096, 100 Gb/s
}

func ExampleClient_StayJoined() {
	ctx := context.Background()
	fabric := simulate(ctx)
	defer fabric.Close()
	client := sa.NewClient(fabric.Conn())

	membership, err := client.StayJoined(ctx, sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)})
	if err != nil {
		log.Fatal(err)
	}
	defer membership.Close(ctx)
	fmt.Println(membership.Record().JoinState, "member of", membership.Record().MGID)
	// Output: full member of ff12:401b:ffff::ffff:ffff
}

// The record is renewed until Close, and lapses within 30 s if the process dies.
func ExampleClient_Register() {
	ctx := context.Background()
	fabric := simulate(ctx)
	defer fabric.Close()
	client := sa.NewClient(fabric.Conn())

	registration, err := client.Register(ctx, mad.ServiceRecord{ID: 0x1234, Name: mad.NewServiceName("storage"), Lease: 30})
	if err != nil {
		log.Fatal(err)
	}
	defer registration.Close(ctx)

	// Any host that shares a partition with this one can now look the service up.
	found, err := client.Service(ctx, sa.ServiceQuery{Name: "storage"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found.Name, "is offered by port", found.GID.GUID())
	// Output: storage is offered by port 0x0002c90300000005
}

func ExampleClient_Subscribe() {
	ctx := context.Background()
	fabric := simulate(ctx)
	defer fabric.Close()
	client := sa.NewClient(fabric.Conn())

	filter := sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGIDInService, mad.TrapGIDOutOfService}}
	subscription, err := client.Subscribe(ctx, filter)
	if err != nil {
		log.Fatal(err)
	}
	defer subscription.Close(ctx)

	fabric.Cut(fabric.Port("node00005", 1))
	notice := <-subscription.Notices()
	fmt.Println(notice.Trap == mad.TrapGIDOutOfService, notice.GID())
	// Output: true fe80::2:c903:0:19
}
