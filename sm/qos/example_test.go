package qos_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/qos"
	"github.com/ibkit/ibkit/topology"
)

func Example() {
	policy, err := qos.ReadPolicy(strings.NewReader(`
		qos-ulps
			default         : 0
			any, pkey 0x200 : 5
		end-qos-ulps`))
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := topology.Load("ft2-16")
	if err != nil {
		log.Fatal(err)
	}
	query := mad.PathRecord{PKey: 0x8200}
	level := policy.Classifier(fabric, nil).Level(fabric.Local.GUID, 0x0002c90300000009, &query, mad.PathMaskPKey)

	var settings qos.Settings
	tables := settings.Tables(fabric.Local, mad.VLs4)
	fmt.Printf("SL %d, on lane %d of a link that has four\n", level.SL, tables.SLToVL.VLs[level.SL])
	// Output: SL 5, on lane 1 of a link that has four
}
