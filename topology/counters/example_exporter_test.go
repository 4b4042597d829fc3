package counters_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"

	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/fabrictest"
)

// exporter serves the counters of every port in Prometheus's text format.
func exporter(client *counters.Client, fabric *topology.Fabric) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scan, err := client.Scan(r.Context(), fabric)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		write := func(name string, port *topology.Port, value uint64) {
			fmt.Fprintf(w, "ib_%s{node=\"%v\",port=\"%d\"} %d\n", name, port.Node.GUID(), port.Number, value)
		}
		for sample := range scan.Failed() {
			write("unreadable", sample.Port, 1)
		}
		for counter := range counters.All() {
			for _, sample := range scan.Samples {
				if value, ok := sample.Value(counter); ok {
					write(counter.String()+"_total", sample.Port, value)
				}
			}
		}
	}
}

// A counter exporter. A silent node spoils only its own samples.
func Example() {
	ctx := context.Background()
	design, _ := topology.Load("ft2-16")
	sim, err := fabrictest.Options{}.Start(ctx, design)
	if err != nil {
		log.Fatal(err)
	}
	defer sim.Close()
	sim.Count(sim.Port("leaf002", 3), counters.SymbolErrors, 7)
	sim.Silence(sim.Node("node00003"))

	handler := exporter(counters.NewClient(sim.Conn()), sim.Topology()) // or what topology.Discover finds
	page := httptest.NewRecorder()
	handler(page, httptest.NewRequestWithContext(ctx, http.MethodGet, "/metrics", nil))
	fmt.Print(regexp.MustCompile(`.* 0\n`).ReplaceAllString(page.Body.String(), "")) // all but the zeros
	// Output:
	// ib_unreadable{node="0x0002c90300000010",port="1"} 1
	// ib_symbol_errors_total{node="0x0002c9030000004c",port="3"} 7
}
