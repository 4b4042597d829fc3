// Package capture writes and reads packet captures of management traffic.
//
// [Tap] records all that passes a port, in a pcap file that Wireshark opens.
// [Reader] reads such files, and those of ibdump and tcpdump, and picks out the
// MADs. [Datagram] and [MAD] are also gopacket layers.
//
// A capture holds M_Keys, SM_Keys and SA_Keys as they travel: in the clear.
package capture
