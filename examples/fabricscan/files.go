package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/ibkit/ibkit/examples/internal/cli"
	"github.com/ibkit/ibkit/topology"
)

func (s *scanner) discover(ctx context.Context, args []string) error {
	format, err := topology.ParseFormat(s.format)
	if err != nil {
		return cli.Usagef("--format: %w", err)
	}
	if s.JSON {
		format = topology.FormatJSON
	}
	fabric, err := s.fabric(ctx, args...)
	if err != nil {
		return err
	}
	return fabric.Write(s.Stdout, format)
}

func (s *scanner) diff(ctx context.Context, args []string) error {
	before, err := s.fabric(ctx, args[0])
	if err != nil {
		return cli.Exit(cli.ExitUsage, err) // As with diff, the status 1 is kept for a difference.
	}
	after, err := s.fabric(ctx, args[1:]...)
	if err != nil {
		return cli.Exit(cli.ExitUsage, err)
	}
	changes := topology.DiffOptions{ByName: s.byName}.Diff(before, after)
	err = show(s, changes, topology.Change.String)
	if err == nil && len(changes) > 0 {
		err = cli.Exit(cli.ExitFailure, nil)
	}
	return err
}

func (s *scanner) rails(ctx context.Context, args []string) error {
	fabric, err := s.fabric(ctx, args...)
	if err != nil {
		return err
	}
	faults, hosts := fabric.CheckRails(topology.RailOptions{})
	if hosts == 0 {
		return errors.New(`no host has several adapters with descriptions such as "gpu01 mlx5_0", so there are no rails to check`)
	}
	err = show(s, faults, topology.RailFault.String)
	if err == nil && len(faults) > 0 {
		err = cli.Exit(cli.ExitFailure, nil)
	}
	return err
}

func (s *scanner) draw(ctx context.Context, args []string) error {
	return s.export(ctx, args, func(f *topology.Fabric, w io.Writer) error {
		return f.WriteDOT(w, topology.DOTOptions{EverySwitch: s.all})
	})
}

func (s *scanner) slurm(ctx context.Context, args []string) error {
	return s.export(ctx, args, func(f *topology.Fabric, w io.Writer) error { return f.WriteSlurm(w, topology.SlurmOptions{}) })
}

func (s *scanner) export(ctx context.Context, args []string, write func(*topology.Fabric, io.Writer) error) error {
	if s.JSON {
		return cli.Usagef("this command has no JSON form: use \"discover --json\"")
	}
	fabric, err := s.fabric(ctx, args...)
	if err != nil {
		return err
	}
	return write(fabric, s.Stdout)
}

// show prints items as a JSON array, or a line each.
func show[T any](s *scanner, items []T, line func(T) string) error {
	if s.JSON {
		return s.PrintJSON(append([]T{}, items...))
	}
	var text strings.Builder
	for _, item := range items {
		text.WriteString(line(item) + "\n")
	}
	_, err := io.WriteString(s.Stdout, text.String())
	return err
}
