package doctor_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/doctor"
	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

func Example() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16")
	sim, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	sim.Degrade(sim.Port("leaf001", 2), mad.Width1x, 0)

	report, err := doctor.Options{Interval: time.Millisecond}.Examine(ctx, smp.NewClient(sim.Conn()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("healthy:", report.Healthy())
	if finding := report.Finding(doctor.LinkDegraded); finding != nil {
		fmt.Println(finding.Summary)
		fmt.Println(finding.Details[0])
	}
	// Output:
	// healthy: false
	// links run below their ability
	// "leaf001" (0x0002c90300000048) port 2: 1x EDR to "node00005 mlx5_0" (0x0002c90300000018) port 1, and both ends can do 4x EDR
}
