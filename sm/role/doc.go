// Package role runs the election of subnet managers on a port, and calls your code while this manager is master.
//
// Only one manager may write to a subnet. [Run] claims the port, finds the other managers, answers their
// polls, stands by while one of them is master, and takes over when that one fails or hands over. It
// works beside OpenSM and beside the manager of package sm, whose driver of package election it shares.
//
// InfiniBand cannot lock a former master out. A master that has been paused must therefore find out whether
// it still is one before it sends anything, and the client of a [Term] sees to that before each packet.
package role
