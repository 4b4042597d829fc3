// Package lids decides which LID each end port of a fabric gets. It does no I/O.
//
// A LID is the address by which switches forward a packet. Hosts remember each other's LIDs, so a
// connection breaks when one changes, and [Assign] changes as few as it can. It is the first step of a
// subnet manager after discovery: routing needs the LIDs, and package bringup gives them to the ports.
package lids
