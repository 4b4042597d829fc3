package sa_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// A watcher of port events. A switch reports only that one of its links has changed,
// so the watcher reads that switch again to see which.
func Example_watcher() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16")
	sim, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	conn := sim.Conn() // on a real fabric, umad.NewConn of what umad.Open returns

	subscription, err := sa.NewClient(conn).Subscribe(ctx, sa.NoticeFilter{Traps: []mad.TrapNumber{mad.TrapLinkStateChanged}})
	if err != nil {
		log.Fatal(err)
	}
	defer subscription.Close(ctx)
	client := smp.NewClient(conn)
	fabric, err := topology.Discover(ctx, client)
	if fabric == nil {
		log.Fatal(err)
	}

	sim.Cut(sim.Port("node00005", 1))
	for notice := range subscription.Notices() {
		port := fabric.Index().ByNotice(notice.Notice)
		if port == nil {
			continue // a new switch, which is found when its neighbour reports
		}
		now, err := topology.Refresh(ctx, client, fabric, port.Node)
		if now == nil {
			log.Fatal(err)
		}
		for _, change := range topology.Diff(fabric, now) {
			fmt.Println(change)
		}
		fabric = now
		if fabric.Node(sim.Node("node00005").GUID()) == nil {
			break // a real watcher goes on
		}
	}
	// Output:
	// node missing: "node00005 mlx5_0" (0x0002c90300000018)
	// link missing: "node00005 mlx5_0" (0x0002c90300000018) port 1 to "leaf001" (0x0002c90300000048) port 2
}
