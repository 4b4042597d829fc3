package health_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/umad"
)

// printBadCables is a whole tool. On a real host, conn comes from umad.Open.
func printBadCables(ctx context.Context, conn *umad.Conn, pause time.Duration) error {
	client := smp.NewClient(conn)
	fabric, err := topology.Discover(ctx, client)
	if fabric == nil {
		return err
	}
	var scans []*health.Scan
	for range 4 {
		time.Sleep(pause)
		scan, err := health.NewClient(client).Scan(ctx, fabric)
		if err != nil {
			return err
		}
		scans = append(scans, scan)
	}
	for _, link := range health.Judge(scans...) {
		if link.State != health.Healthy {
			worst := link.Evidence[0]
			fmt.Printf("%v: cable %q has %s at %q\n", link.State, link.Ends[0].Serial, worst.Symptom, worst.Port.Node.Description)
		}
	}
	return scans[3].Err()
}

func Example() {
	design, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := fabrictest.Options{}.Start(context.Background(), design)
	if err != nil {
		log.Fatal(err)
	}
	defer fabric.Close()
	fabric.Decay(fabric.Port("leaf001", 5), 1e-3, time.Hour)
	if err := printBadCables(context.Background(), fabric.Conn(), time.Millisecond); err != nil {
		fmt.Println(err)
	}
	// Output: failing: cable "SIM000000001105" has symbol-errors at "leaf001"
}
