// Package umad sends and receives management datagrams on one local port.
//
// A [Port] is the transport: the Linux umad device, the ibsim simulator, or one
// of your own. A [Conn] adds transactions to any Port: timeouts, retries,
// cancellation, and handlers for incoming requests. The typed clients in
// packages smp and sa are built on a Conn, and can share one.
package umad
