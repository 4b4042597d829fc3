// Package mad holds InfiniBand's management wire formats: the addresses and
// units that operators know, the headers of a management datagram (MAD), and
// the attributes and records that MADs carry. It does no I/O.
//
// Every layout is a plain struct with three methods. Append encodes it onto a
// slice and Decode reads it back; neither allocates. Layout tells where each
// field lies. Decoding and then encoding keeps every bit, reserved ones
// included, so a read-modify-write never clears a newer firmware's field.
package mad

//go:generate go run ./internal/gen
