package sa_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/umad"
)

// openPort stands for umad.Open(umad.Options{}), with an SA that has one path and accepts any change.
func openPort() umad.Port {
	return newFakePort(func(m message) []byte {
		if m.Method == mad.MethodGetTable {
			return m.table(64, &mad.PathRecord{SLID: 9, DLID: 18, MTU: mad.MTU4096, Rate: mad.Rate200})
		}
		return m.echo()
	})
}

func Example() {
	conn := umad.NewConn(openPort())
	defer conn.Close()

	query := sa.PathQuery{SLID: 9, DLID: 18, SL: new(mad.SL(0)), Rate: sa.GreaterThan(mad.Rate56)}
	paths, err := sa.NewClient(conn).Paths(context.Background(), query)
	if err != nil {
		log.Fatal(err)
	}
	for _, path := range paths {
		fmt.Printf("%v to %v: MTU %v, %v\n", path.SLID, path.DLID, path.MTU, path.Rate)
	}
	// Output: 9 to 18: MTU 4096, 200 Gb/s
}

func ExampleClient_StayJoined() {
	ctx, conn := context.Background(), umad.NewConn(openPort())
	defer conn.Close()

	membership, err := sa.NewClient(conn).StayJoined(ctx, sa.JoinRequest{MGID: mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)})
	if err != nil {
		log.Fatal(err)
	}
	defer membership.Close(ctx)
	fmt.Println(membership.Record().JoinState, "member of", membership.Record().MGID)
	// Output: full member of ff12:401b:ffff::ffff:ffff
}

// The record is renewed until Close, and lapses within 30 s if the process dies.
func ExampleClient_Register() {
	ctx, conn := context.Background(), umad.NewConn(openPort())
	defer conn.Close()

	registration, err := sa.NewClient(conn).Register(ctx, mad.ServiceRecord{ID: 0x1234, Name: mad.NewServiceName("storage"), Lease: 30})
	if err != nil {
		log.Fatal(err)
	}
	defer registration.Close(ctx)
}

func ExampleClient_Subscribe() {
	ctx, conn := context.Background(), umad.NewConn(openPort())
	defer conn.Close()

	filter := sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapGIDInService, mad.TrapGIDOutOfService}}
	subscription, err := sa.NewClient(conn).Subscribe(ctx, filter)
	if err != nil {
		log.Fatal(err)
	}
	defer subscription.Close(ctx)
	for notice := range subscription.Notices() {
		fmt.Println(notice)
	}
}
