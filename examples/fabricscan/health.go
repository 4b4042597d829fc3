package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/topology/counters"
	"github.com/ibkit/ibkit/topology/health"
	"github.com/ibkit/ibkit/topology/plaintext"
)

// shown is how many places of one kind are listed without --all.
const shown = 10

func (s *scanner) limit() int {
	if s.all {
		return 0
	}
	return shown
}

func (s *scanner) pause(ctx context.Context, interval time.Duration) {
	s.progress.Setf("waiting for %v", interval)
	select {
	case <-time.After(interval):
	case <-ctx.Done():
	}
}

func (s *scanner) reading(done, total int) { s.progress.Setf("reading: %d of %d ports", done, total) }

// noteUnread takes the summary of a scan's failures. A closed partition is told
// at once and only once, since it would otherwise be the cause on nearly every line.
func (s *scanner) noteUnread(err error) {
	if errors.Is(err, counters.ErrLimitedMember) && !s.barred {
		s.progress.Clear()
		s.Warn(err)
		s.barred = true
	}
	if !s.barred {
		s.unread = err
	}
}

func (s *scanner) health(ctx context.Context, _ []string) error {
	if s.scans < 1 || !(s.rawLimit >= 0 && s.rawLimit <= 1 && s.symbolLimit >= 0 && s.symbolLimit <= 1) {
		return cli.Usagef("want --scans of 1 or more, and limits from 0 to 1")
	}
	fabric, err := s.fabric(ctx)
	if err != nil {
		return err
	}
	client := health.Options{Progress: s.reading}.NewClient(s.client)
	var history health.History
	var scan *health.Scan
	for i := 0; i < s.scans && !s.barred; i++ {
		if i > 0 {
			s.pause(ctx, cmp.Or(s.interval, 2*time.Second))
		}
		scan, err = client.Scan(ctx, fabric)
		if err != nil {
			return err
		}
		s.noteUnread(scan.Err())
		history.Add(scan.Samples...)
	}
	s.progress.Clear()
	verdicts := health.Limits{Raw: health.BER(s.rawLimit), Symbol: health.BER(s.symbolLimit)}.JudgeHistory(&history, fabric)
	if s.JSON {
		err = s.PrintJSON(struct {
			Links     []health.Verdict `json:"links"`
			Inventory health.Inventory `json:"inventory"`
		}{append([]health.Verdict{}, verdicts...), scan.Inventory()})
	} else {
		err = s.printHealth(verdicts, scan.Inventory())
	}
	if err == nil && len(verdicts) > 0 && verdicts[0].State != health.Healthy {
		err = cli.Exit(cli.ExitFailure, nil)
	}
	return err
}

func (s *scanner) printHealth(verdicts []health.Verdict, inventory health.Inventory) error {
	count, coarse := map[health.State]int{}, 0
	for _, v := range verdicts {
		count[v.State]++
		if v.State == health.Healthy && (v.Ends[0].Raw == nil || v.Ends[1].Raw == nil) {
			coarse++
		}
	}
	listed := slices.DeleteFunc(slices.Clone(verdicts), func(v health.Verdict) bool {
		return v.State == health.Healthy && !s.all || v.State == health.Unknown && s.barred
	})
	if err := cmp.Or(show(s, listed, health.Verdict.String), inventory.Write(s.Stdout, s.limit())); err != nil {
		return err
	}
	summary := fmt.Sprintf("%s: %d failing, %d degraded, %d unknown, %d healthy.", plaintext.Count(len(verdicts), "link"),
		count[health.Failing], count[health.Degraded], count[health.Unknown], count[health.Healthy])
	if coarse > 0 {
		summary += fmt.Sprintf(" For %d of those the raw error rate is unknown, so a decay would not show early.", coarse)
	}
	_, err := fmt.Fprintln(s.Stdout, summary)
	return err
}

func (s *scanner) inventory(ctx context.Context, args []string) error {
	fabric, nodes, err := s.findNodes(ctx, args...)
	if err != nil {
		return err
	}
	scan, err := health.Options{Progress: s.reading}.NewClient(s.client).Scan(ctx, fabric, nodes...)
	s.progress.Clear()
	if err != nil {
		return err
	}
	s.noteUnread(scan.Err())
	if s.JSON {
		return s.PrintJSON(scan)
	}
	var text strings.Builder
	for _, device := range scan.Devices {
		if !errors.Is(device.Err, counters.ErrLimitedMember) {
			fmt.Fprintln(&text, device)
		}
	}
	for _, sample := range scan.Samples {
		if sample.Cable != nil {
			fmt.Fprintf(&text, "%v: %v\n", sample.Port, sample.Cable)
		}
	}
	_, err = fmt.Fprint(s.Stdout, text.String())
	return cmp.Or(err, scan.Inventory().Write(s.Stdout, s.limit()))
}
