package main

import (
	"context"
	"fmt"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/topology/nvidia"
)

var verdictTexts = map[nvidia.Verdict]string{
	nvidia.Untested:   "Nothing to judge: no device uses %s.",
	nvidia.Confirmed:  "Confirmed: what the devices say of %s makes sense as ibkit reads it.",
	nvidia.Incomplete: "Incomplete: some devices did not say all about %s.",
	nvidia.Refuted:    "Refuted: what some devices say of %s makes no sense as ibkit reads it. Unless the fabric is broken, do not let ibkit manage that, and send us the output of --json.",
}

func (s *scanner) adaptive(ctx context.Context, _ []string) error {
	fabric, err := s.fabric(ctx)
	if err != nil {
		return err
	}
	scan, err := nvidia.ScanAdaptive(ctx, s.client, fabric)
	if err != nil {
		return err
	}
	var listed []fmt.Stringer
	for _, sw := range scan.Switches {
		if s.lists(&sw.Device, sw.Enabled(), len(listed)) {
			listed = append(listed, sw)
		}
	}
	return conclude(s, scan, scan.Verdict, "adaptive routing", listed)
}

func (s *scanner) vports(ctx context.Context, _ []string) error {
	fabric, err := s.fabric(ctx)
	if err != nil {
		return err
	}
	scan, err := nvidia.ScanVirtual(ctx, s.client, fabric)
	if err != nil {
		return err
	}
	var listed []fmt.Stringer
	for _, adapter := range scan.Adapters {
		if s.lists(&adapter.Device, adapter.InUse() > 0, len(listed)) {
			listed = append(listed, adapter)
		}
	}
	return conclude(s, scan, scan.Verdict, "virtual ports", listed)
}

// lists leaves room for the devices with faults after the first few sound ones.
func (s *scanner) lists(device *nvidia.Device, inUse bool, listed int) bool {
	return s.all || inUse && listed < shown || (len(device.Faults) > 0 || device.Unread != "") && listed < 2*shown
}

func conclude[T nvidia.AdaptiveScan | nvidia.VirtualScan](s *scanner, scan *T, verdict nvidia.Verdict, feature string, listed []fmt.Stringer) (err error) {
	if s.JSON {
		err = s.PrintJSON(scan)
	} else {
		for _, device := range listed {
			fmt.Fprintln(s.Stdout, device)
		}
		if !s.all && len(listed) >= shown {
			fmt.Fprintln(s.Stdout, "--all lists every device.")
		}
		_, err = fmt.Fprintf(s.Stdout, verdictTexts[verdict]+"\n", feature)
	}
	if err == nil && (verdict == nvidia.Refuted || verdict == nvidia.Incomplete) {
		err = cli.Exit(cli.ExitFailure, nil)
	}
	return err
}
