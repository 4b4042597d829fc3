package simserver

import (
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/ibkit/ibkit/internal/testfabric"
	"github.com/ibkit/ibkit/internal/textfile"
	"github.com/ibkit/ibkit/topology"
	"github.com/ibkit/ibkit/topology/health"
)

func parseBetween(what, text string, low, high float64) (float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if inRange := value >= low && value <= high; err != nil || !inRange {
		return 0, fmt.Errorf("invalid %s %s: want %v to %v", what, textfile.Quote(text), low, high)
	}
	return value, nil
}

func decay(s *Server, args []string, out io.Writer) error {
	rate, err := parseBetween("error rate", args[1], 0, 0.01)
	if err != nil {
		return err
	}
	tenfold, err := time.ParseDuration(args[2])
	if err != nil || tenfold < 0 {
		return fmt.Errorf("invalid time %s: want one such as 90s or 10m, or 0", textfile.Quote(args[2]))
	}
	return onPorts(func(f *testfabric.Fabric, p *topology.Port) { f.Decay(p, health.BER(rate), tenfold) })(s, args, out)
}

func interfere(s *Server, args []string, _ io.Writer) error {
	rate, err := parseBetween("error rate", args[0], 0, 0.01)
	if err == nil {
		s.Fabric.SetNoise(testfabric.Noise{Interference: health.BER(rate)})
	}
	return err
}

func onVendor(edit func(*testfabric.Vendor)) action {
	return onNode(func(f *testfabric.Fabric, n *topology.Node) { f.EditVendor(n, edit) })
}

func firmware(s *Server, args []string, out io.Writer) error {
	var version health.Version
	if _, err := fmt.Sscanf(args[1]+"\n", "%d.%d.%d\n", &version.Major, &version.Minor, &version.Subminor); err != nil {
		return fmt.Errorf("invalid version %s: want three numbers, such as 28.39.1002", textfile.Quote(args[1]))
	}
	return onVendor(func(v *testfabric.Vendor) { v.Firmware.Version = version })(s, args, out)
}

func heat(s *Server, args []string, out io.Writer) error {
	celsius, err := parseBetween("temperature", args[1], -100, 200)
	if err != nil {
		return err
	}
	return onVendor(func(v *testfabric.Vendor) { v.Temperature = health.Celsius(celsius) })(s, args, out)
}
