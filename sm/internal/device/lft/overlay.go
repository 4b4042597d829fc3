package lft

import (
	"github.com/ibkit/ibkit/sm/internal/dispatch"
	"github.com/ibkit/ibkit/topology"
)

// Overlay is a table that some switches forward by in the place of the linear one.
type Overlay interface {
	// Read and Write return the next SMP toward reading or writing a block, or false if the linear table is the one
	// to use. They are asked again after each SMP, until one has called done.
	Read(end *topology.Port, block int, done func(ports []byte)) (dispatch.Job, bool)
	Write(end *topology.Port, block int, ports []byte, done func()) (dispatch.Job, bool)
	// Admits reports whether the switches in use may be given the wanted routes. It is asked in each turn until they may.
	Admits() bool
}
