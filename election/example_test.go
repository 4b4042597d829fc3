package election_test

import (
	"fmt"
	"log"
	"time"

	"github.com/ibkit/ibkit/election"
	"github.com/ibkit/ibkit/mad"
)

// A standby follows a master, which falls silent after one second.
func Example() {
	const self, master mad.GUID = 2, 1
	start := time.Now()
	now := start
	m, err := election.New(election.Config{GUID: self}, now)
	if err != nil {
		log.Fatal(err)
	}
	m.Recognize(now, master, true)

	for now.Sub(start) < 2*time.Second {
		actions := m.Actions()
		if len(actions) == 0 {
			now = m.Deadline() // a real driver waits for this, or for a packet
			m.Tick(now)
		}
		for _, action := range actions {
			switch a := action.(type) {
			case election.Discover:
				m.Discovered(now, []election.Found{{GUID: master, Paths: 2}})
			case election.Request:
				if now.Sub(start) < time.Second {
					m.Responded(now, a, mad.SMInfo{GUID: master, Key: election.DefaultKey, State: mad.SMMaster}, nil)
				}
			case election.RoleChanged:
				fmt.Printf("%v: %v (%s)\n", now.Sub(start), a.To, a.Reason)
			}
		}
	}
	// Output:
	// 0s: standby (master-found)
	// 1.29s: master (master-lost)
}
