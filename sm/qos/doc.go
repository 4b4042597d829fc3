// Package qos describes quality of service: which service level (SL) each path
// gets, which virtual lane (VL) carries each SL, and how lanes share a link.
//
// [Settings] hold the lane tables for each type of port, and [Settings.Tables]
// fits them to what one port can do. A [Policy] gives paths their SL and limits;
// build one in Go, or read OpenSM's qos-policy.conf with [ReadPolicyFile].
package qos
