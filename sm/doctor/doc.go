// Package doctor looks for what is wrong with a running fabric, and says what to do
// about it. It only reads, and works under any subnet manager, or none.
//
// [Examine] runs every [Check]. What harms traffic or isolation now is a fault; what is
// a risk, or may be intended, is advice. [FetchTables] fetches the forwarding tables that the
// switches really hold, for tools that trace or grade routes.
package doctor
