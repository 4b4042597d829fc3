package opensmconf_test

import (
	"fmt"
	"log"

	"github.com/ibkit/ibkit/sm/opensmconf"
)

func Example() {
	loader := opensmconf.Loader{File: "testdata/opensm.conf", Overrides: map[string]string{"sm_priority": "14"}}
	result, err := loader.Load()
	if err != nil {
		log.Fatal(err)
	}
	for _, warning := range result.Warnings {
		fmt.Println(warning)
	}
	config := result.Config // ready for sm.New
	fmt.Println(config.Priority, config.Keys.M, config.Partitions.Partition(0x10))
	// Output:
	// testdata/opensm.conf:3:16: only NVIDIA's subnet manager has the engine ar_ftree: ftree is used, with no adaptive routing
	// testdata/opensm.conf:4:1: unknown option "sweep_intervall" has no effect; did you mean "sweep_interval"?
	// 14 redacted "storage" (0x0010)
}
