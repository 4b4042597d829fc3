package metrics_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/sm/cluster/internal/smtest"
	"github.com/ibkit/ibkit/sm/cluster/metrics"
	"github.com/ibkit/ibkit/topology/counters"
)

// observe starts a manager with both collectors, and returns a function that scrapes them.
func observe(t *testing.T, subnet *smtest.Subnet, host int, chosen ...counters.Counter) (*smtest.Manager, func() string) {
	manager, registry := subnet.Start(t, host, sm.Config{Health: sm.HealthConfig{Interval: time.Minute}}), prometheus.NewPedanticRegistry()
	ports := metrics.NewPortCollector(manager.Manager, counters.NewClient(manager.Conn), "a", chosen...)
	registry.MustRegister(metrics.NewCollector(manager.Manager, "a"), ports)
	go ports.Run(t.Context(), 10*time.Second)
	return manager, func() string {
		recorder := httptest.NewRecorder()
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
		require.Equal(t, http.StatusOK, recorder.Code, recorder.Body)
		return recorder.Body.String()
	}
}

func requireLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		name := regexp.MustCompile(`^\w+`).FindString(line)
		require.Contains(t, regexp.MustCompile(`(?m)^`+name+`\{.*$`).FindAllString(text, -1), line)
	}
}

// busyScrape returns the metrics of a master that has had something of every kind to report.
func busyScrape(t *testing.T) (text string) {
	synctest.Test(t, func(t *testing.T) {
		subnet := smtest.NewSubnet(t, smtest.Small)
		manager, scrape := observe(t, subnet, 0)
		manager.Until((*sm.Snapshot).Up)
		host := subnet.Hosts[3]
		subnet.Rename(host.Node, "odd \"\n\xff")
		subnet.Count(host, counters.XmitBytes, 4000)
		subnet.Count(host, counters.SymbolErrors, 1<<20)
		_, err := sa.NewClient(subnet.Connect(t, host)).Path(t.Context(), sa.PathQuery{SLID: subnet.LID(host), DLID: subnet.LID(subnet.Hosts[9])})
		require.NoError(t, err)
		subnet.Degrade(subnet.Hosts[5], mad.Width1x, mad.SDR)
		subnet.Decay(subnet.Hosts[6], 1e-3, 0)
		require.NoError(t, manager.DisablePort(t.Context(), subnet.Hosts[7].Node.GUID(), 1, ""))
		spine := subnet.Hosts[0].Peer.Node.Port(5).Peer.Node
		require.NoError(t, manager.Drain(t.Context(), sm.DrainTarget{Node: spine.GUID()}, sm.DrainOptions{}))
		time.Sleep(5 * time.Minute)
		text = scrape()
		requireLines(t, text,
			`ibkit_links{speed="SDR",subnet="a",width="1x"} 1`, `ibkit_link_verdicts{state="failing",subnet="a"} 1`,
			`ibkit_sm_drains{cause="requested",state="drained",subnet="a"} 1`, `ibkit_sm_drains{cause="failing",state="deferred",subnet="a"} 0`,
			`ibkit_sm_disabled_ports{subnet="a"} 1`, `ibkit_sm_switch_gone{subnet="a"} 0`,
			fmt.Sprintf(`ibkit_port_width_lanes{node="%v",port="1",subnet="a"} 1`, subnet.Hosts[5].Node.GUID()),
			fmt.Sprintf(`ibkit_port_rate_bytes_per_second{node="%v",port="1",subnet="a"} 3.125e+08`, subnet.Hosts[5].Node.GUID()))
		require.Regexp(t, `ibkit_link_below_ability\{.*`+subnet.Hosts[5].Node.GUID().String()+`.*speed="SDR"`, text)
		require.Regexp(t, `ibkit_link_unhealthy\{.*`+subnet.Hosts[6].Node.GUID().String()+`.*state="failing",subnet="a",symptom="symbol-errors"`, text)
		require.Contains(t, text, "ibkit_sm_route_drift_lids{")
		port := fmt.Sprintf(`node="%v",port="1",subnet="a"}`, host.Node.GUID())
		requireLines(t, text,
			`ibkit_sm_role{role="master",subnet="a"} 1`, `ibkit_sm_role{role="standby",subnet="a"} 0`,
			`ibkit_sm_subnet_up{subnet="a"} 1`, `ibkit_sm_store_up{subnet="a"} 1`, `ibkit_sm_store_lag_seconds{subnet="a"} 0`,
			`ibkit_sa_answers_total{attribute="PathRecord",status="0x0000",subnet="a"} 1`, `ibkit_sa_reply_duration_seconds_count{subnet="a"} 1`,
			`ibkit_port_xmit_bytes_total{`+port+` 4000`, `ibkit_port_saturated{counter="symbol_errors",`+port+` 1`)
		require.Regexp(t, `ibkit_sm_sweep_duration_seconds_count\S+ [1-9]`, text)
		require.Regexp(t, `ibkit_sm_routing_duration_seconds_count\S+ [1-9]`, text)
		require.Contains(t, text, `description="odd \"\\`)
	})
	return text
}

func TestRulesUseMetricsThatExist(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	require.NoError(t, err)
	text, names := busyScrape(t), regexp.MustCompile(`ibkit_\w+`).FindAllString(string(rules), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		require.Contains(t, text, "\n"+name+"{")
	}
}

func TestPairAndFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := smtest.NewSubnet(t, smtest.Small)
		master, first := observe(t, subnet, 0)
		_, second := observe(t, subnet, 9)
		time.Sleep(time.Minute)
		requireLines(t, first(), `ibkit_sm_peers{role="standby",subnet="a"} 1`, `ibkit_sm_role_changes_total{subnet="a"} 1`)
		requireLines(t, second(), `ibkit_sm_peers{role="master",subnet="a"} 1`, `ibkit_sm_subnet_up{subnet="a"} 0`)
		require.NotContains(t, second(), "ibkit_port_")

		require.NoError(t, master.Handover(t.Context(), 0))
		time.Sleep(time.Second)
		require.NotContains(t, first(), "ibkit_port_")
		require.Contains(t, second(), "ibkit_port_")

		master.Crash()
		time.Sleep(time.Minute)
		subnet.Silence(subnet.Hosts[5].Node)
		time.Sleep(20 * time.Minute)
		requireLines(t, first(), `ibkit_sm_healthy{subnet="a"} 0`)
		requireLines(t, second(), `ibkit_sm_peers{role="standby",subnet="a"} 0`, `ibkit_sm_role_changes_total{subnet="a"} 2`,
			`ibkit_sm_subnet_up{subnet="a"} 0`, `ibkit_sm_degraded_ports{subnet="a"} 1`)
	})
}

func TestAPortThatGoesDownKeepsItsSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := smtest.NewSubnet(t, smtest.Small)
		manager, scrape := observe(t, subnet, 0, counters.LinkDowned, counters.RcvBytes, counters.RcvBytes)
		manager.Until((*sm.Snapshot).Up)
		host, spine := subnet.Hosts[3], subnet.Hosts[0].Peer.Node.Port(5).Peer.Node
		subnet.Count(host, counters.RcvBytes, 800)
		time.Sleep(15 * time.Second)
		series := func() []string { return regexp.MustCompile(`(?m)^ibkit_port_.*\}`).FindAllString(scrape(), -1) }
		before := series()
		require.NotContains(t, strings.Join(before, ""), "xmit_bytes")

		subnet.Cut(host)
		subnet.PowerOff(spine)
		time.Sleep(30 * time.Second)
		require.Subset(t, series(), before)
		atHost := fmt.Sprintf(`{node="%v",port="1",subnet="a"}`, host.Node.GUID())
		atSwitch := fmt.Sprintf(`{node="%v",port="%d",subnet="a"}`, host.Peer.Node.GUID(), host.Peer.Number)
		requireLines(t, scrape(), `ibkit_sm_switch_gone{subnet="a"} 1`,
			`ibkit_port_rate_bytes_per_second`+atSwitch+` 0`, `ibkit_port_link_downed_total`+atSwitch+` 1`,
			`ibkit_port_width_lanes`+atHost+` 0`, `ibkit_port_rcv_bytes_total`+atHost+` 800`, `ibkit_port_readable`+atHost+` 0`)

		subnet.Restore(host)
		subnet.Reboot(spine)
		time.Sleep(30 * time.Second)
		require.Equal(t, before, series())
	})
}

func TestTheDefaultSeriesAreFew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		subnet := smtest.NewSubnet(t, smtest.Small)
		_, scrape := observe(t, subnet, 0)
		time.Sleep(2 * time.Minute)
		const cabledPorts = 4 * 16
		all, ofPorts := strings.Count(scrape(), "\nibkit_"), strings.Count(scrape(), "\nibkit_port_")
		t.Logf("%d series, %d of them of ports", all, ofPorts)
		require.Equal(t, 6*cabledPorts+1, ofPorts)
		require.Less(t, all-ofPorts, 100)
	})
}
