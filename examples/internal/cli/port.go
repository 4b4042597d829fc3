package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/ibkit/ibkit/mad/capture"
	"github.com/ibkit/ibkit/umad"
	"github.com/ibkit/ibkit/umad/ibsim"
)

const simulatorAdvice = `To try it with no hardware, start a simulated fabric and a manager:
    go run ./examples/simfabric &
    go run ./examples/refsm --ibsim &
and then add --ibsim to this command.`

// PortFlags adds the flags that choose a port: -C, -P, --ibsim and --capture.
func (p *Program) PortFlags() {
	p.Flags.StringVarP(&p.Port.Adapter, "Ca", "C", "", "use the adapter `NAME`, such as mlx5_0")
	p.Flags.Uint8VarP((*uint8)(&p.Port.Port), "Port", "P", 0, "use the adapter's port `NUMBER`")
	p.TransportFlags()
}

// TransportFlags adds only --ibsim and --capture, for a program in which -C or -P mean something else.
func (p *Program) TransportFlags() {
	p.Flags.BoolVar(&p.IBSim, "ibsim", false, "use the simulator named by $IBSIM_SOCKNAME, at the node $SIM_HOST")
	p.Flags.StringVar(&p.capture, "capture", "", "write all MADs to the pcap `FILE`")
}

// Open connects to the port that the flags choose. The connection is closed when the program ends.
func (p *Program) Open(ctx context.Context) (*umad.Conn, error) {
	port, err := p.OpenPort(ctx)
	if err != nil {
		return nil, err
	}
	return p.Connect(port)
}

// Connect is Open for a port that the program made itself, which it takes over.
func (p *Program) Connect(port umad.Port) (*umad.Conn, error) {
	if p.capture != "" {
		writer, err := p.createCapture()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("--capture: %w", err), port.Close())
		}
		port = capture.Tap(port, writer)
	}
	conn := umad.NewConn(port)
	p.closers = append(p.closers, conn)
	return conn, nil
}

// createCapture makes the file once, so that all of a program's ports share it.
func (p *Program) createCapture() (*capture.Writer, error) {
	if p.captured != nil {
		return p.captured, nil
	}
	const private = 0o600 // A capture holds keys.
	file, err := os.OpenFile(p.capture, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, private)
	if err != nil {
		return nil, err
	}
	p.closers = append(p.closers, file)
	p.captured, err = capture.NewWriter(file)
	return p.captured, err
}

// OpenPort is the first half of [Program.Open], for a program that wraps the port before [Program.Connect].
func (p *Program) OpenPort(ctx context.Context) (umad.Port, error) {
	if p.IBSim {
		port, err := ibsim.Dial(ctx, ibsim.Options{Socket: os.Getenv("IBSIM_SOCKNAME"), Node: os.Getenv("SIM_HOST")})
		if errors.Is(err, ibsim.ErrNotRunning) {
			err = fmt.Errorf("%w\nStart one with \"go run ./examples/simfabric\" or ibsim, and give both the same $IBSIM_SOCKNAME", err)
		}
		return port, err
	}
	port, err := umad.Open(p.Port)
	if errors.Is(err, umad.ErrNoAdapter) {
		err = fmt.Errorf("%w\n%s", err, simulatorAdvice)
	}
	return port, err
}
