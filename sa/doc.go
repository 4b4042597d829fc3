// Package sa is a client of subnet administration (SA), the service through which
// the master subnet manager tells hosts about paths, nodes and groups.
//
// Each common record has a typed query, such as [Client.Paths] or [Client.Nodes]. A query
// field left at zero matches anything; where zero is a legal value the field is
// a pointer, so that new(mad.SL(0)) asks for it. [Table] and [Get] match on any
// component of any record, and [Client.Do] sends any request.
//
// [Client.Join] and [Client.Leave] change multicast memberships. What
// [Client.StayJoined], [Client.Register] and [Client.Subscribe] set up is kept
// alive until it is closed, also when another manager takes over.
//
// The client repeats a request while the SA is busy, and follows the SM LID of
// its port when that changes. Long tables arrive over RMPP; on a transport that
// lacks it, such as ibsim, see [ErrIncomplete].
package sa
