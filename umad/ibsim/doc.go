// Package ibsim connects to the ibsim fabric simulator, or to any other server of
// its socket protocol, such as the simfabric example. It needs no preloaded
// library, and one process can hold several ports.
//
// The protocol has no RMPP, so a table from subnet administration is cut to one
// MAD. It carries no service level, P_Key or global route, and stock ibsim
// passes requests only to a port that has claimed the subnet manager's role.
// Start ibsim with -s: without it, it answers nobody until its Start command,
// and then aborts if a program has given up on it meanwhile.
// Its sockets exist on Linux alone: elsewhere [Dial] fails.
package ibsim
