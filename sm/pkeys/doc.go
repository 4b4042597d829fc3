// Package pkeys reads and writes P_Key tables, which decide in which partitions a port can talk.
//
// Each end port has a table. So has the switch port in front of a host, which drops the packets that the
// host should not have sent. A change of policy cannot reach all tables at once, and a port that gains a key
// could meanwhile talk to one that has yet to lose it. So [Write] makes every removal before any addition.
//
// [Read] and [Write] wait until they are done. A manager that must never wait can
// make the same decisions one packet at a time, with the methods of [Table].
package pkeys
