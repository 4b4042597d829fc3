// Package bringup gives ports their addresses, and takes links from Init to Active.
//
// A cable that has been plugged in trains by itself, and then waits in the state Init, in which it carries only
// subnet management packets. A manager gives the end ports their LIDs ([Address]), writes the P_Keys and the
// routes, and then moves both ends of each cable to Armed and on to Active ([Activate]). All of this is written
// to one attribute, PortInfo.
//
// Those functions wait until they are done. They take a Fabric as [topology.Discover] returned it, send nothing
// to a port that is right already, and keep each port's Info up to date, so nothing else may use the Fabric
// meanwhile. A port that fails does not hold the others up. After an error, discover the fabric again and repeat the call.
//
// A manager that must never wait can make the same decisions one packet at a time, with [Rules.Wanted] and [NextStep].
package bringup
