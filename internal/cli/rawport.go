package cli

import (
	"context"

	"github.com/ibkit/ibkit/umad"
)

// OpenPort is the first half of [Program.Open], for a program that wraps the port before [Program.Connect].
func (p *Program) OpenPort(ctx context.Context) (umad.Port, error) { return p.openPort(ctx) }
