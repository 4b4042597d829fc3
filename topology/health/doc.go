// Package health finds the cables that are going bad. It works under any subnet manager, and
// needs only that the ports have LIDs and routes. It changes nothing and clears no counter.
//
// [Client.Scan] reads a [Sample] at both ends of every link: its bit errors, its error
// correction and its cable. What a device lacks is nil, not zero. [Judge] turns a series of scans
// into a [Verdict] for each link, worst first. Four scans are enough to find a link that is
// failing now, and six or more to see an error rate rise. A program that runs for long keeps a
// [History] in place of the scans. [Scan.Inventory] lists the cables and the firmware.
//
// Rates are worked out between scans, so leave time between them. A second or two shows a link that loses
// data now. A rise shows only if the rate climbs tenfold over the series, which takes a real cable
// hours or weeks: scan every 10 or 15 minutes. A port that could not be read is no error of
// [Client.Scan]. Its link is [Unknown], and [Scan.Err] tells why.
//
// To test a tool, let a link of package fabrictest decay, as the example does. A link with
// a raw rate of 1e-3 is failing after four scans, if the clock has moved between them.
//
// A link has three bit error rates. The raw rate is that on the wire, and is well above zero on a sound
// link. The effective rate is what error correction leaves, and the symbol rate is what retransmission
// leaves of that, and so costs packets. A cable that decays shows in its raw rate first.
//
// Bit errors, cables, temperatures and firmware come from the registers of NVIDIA's devices.
// Other devices are judged by their standard counters.
package health
