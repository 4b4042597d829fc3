package ibsim_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibkit/ibkit/smp"
	"github.com/ibkit/ibkit/umad"
	"github.com/ibkit/ibkit/umad/ibsim"
)

// This asks a simulator that is already running, such as "ibsim -s fabric.net", which switch a host is cabled to.
func Example() {
	ctx := context.Background()
	port, err := ibsim.Dial(ctx, ibsim.Options{Node: "node00003 mlx5_0"})
	if err != nil {
		log.Fatal(err)
	}
	conn := umad.NewConn(port)
	defer conn.Close()
	fmt.Println(smp.NewClient(conn).NodeDescription(ctx, smp.Directed(1)))
}
