// Package counters reads the traffic and error counters of a fabric's ports. It works
// under any subnet manager, and needs only that the ports have LIDs and routes.
//
// A [Scan] has a [Sample] for every port, healthy ones included, and a node that stays
// silent spoils only its own. Ports are known by node GUID and number, never by
// description. Traffic is in bytes, not in the four-byte words that devices count.
// [Scan.Since] gives increases and rates, and tells where a counter was reset or has stopped.
package counters
