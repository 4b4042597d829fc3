package mad

// Selector tells how a query's MTU, rate or packet lifetime is meant. Answers use [Exactly].
type Selector uint8

// The selectors.
const (
	GreaterThan Selector = iota
	LessThan
	Exactly
	// Best asks for the largest MTU or rate, or the smallest lifetime, whatever the value given.
	Best
)

var selectorNames = []string{"greater than", "less than", "exactly", "best"}

// String names the selector.
func (s Selector) String() string { return formatEnum(s, selectorNames) }

// Accepts reports whether a value meets the bound that a query gave. Pass sizes,
// such as [Rate.Mbps], since rate codes are not in order.
func (s Selector) Accepts(value, bound int) bool {
	switch s {
	case GreaterThan:
		return value > bound
	case LessThan:
		return value < bound
	case Exactly:
		return value == bound
	default:
		return true
	}
}

// PathRecord holds all that a port needs to send to another port or to a group.
//
//mad:layout 64 ClassSA 0x0035
type PathRecord struct {
	ServiceID  ServiceID `components:"8+56"`
	DGID       GID
	SGID       GID
	DLID       LID
	SLID       LID
	RawTraffic bool
	reserved1  uint8  `bits:"3"`
	FlowLabel  uint32 `bits:"20"`
	HopLimit   uint8
	TClass     uint8
	Reversible bool
	// NumPaths is, in a query, the most paths wanted for each pair of ports.
	NumPaths         uint8 `bits:"7"`
	PKey             PKey
	QoSClass         uint16   `bits:"12"`
	SL               SL       `bits:"4"`
	MTUSelector      Selector `bits:"2"`
	MTU              MTU      `bits:"6"`
	RateSelector     Selector `bits:"2"`
	Rate             Rate     `bits:"6"`
	LifetimeSelector Selector `bits:"2"`
	Lifetime         Lifetime `bits:"6"`
	// Preference orders the paths of an answer; 0 is the best.
	Preference uint8
	reserved2  [6]byte
}

// MultiPathRecord asks for paths between two sets of ports, with [MethodGetMulti].
// The answer is a table of [PathRecord]. GIDs holds the sources and then the
// destinations; in an RMPP message the list can be shorter or longer than that.
//
//mad:layout 200 ClassSA 0x003a
type MultiPathRecord struct {
	RawTraffic       bool
	reserved1        uint8  `bits:"3"`
	FlowLabel        uint32 `bits:"20"`
	HopLimit         uint8
	TClass           uint8
	Reversible       bool
	NumPaths         uint8 `bits:"7"`
	PKey             PKey
	QoSClass         uint16   `bits:"12"`
	SL               SL       `bits:"4"`
	MTUSelector      Selector `bits:"2"`
	MTU              MTU      `bits:"6"`
	RateSelector     Selector `bits:"2"`
	Rate             Rate     `bits:"6"`
	LifetimeSelector Selector `bits:"2"`
	Lifetime         Lifetime `bits:"6"`
	ServiceIDHigh    uint8
	// Independence is 1 to ask for paths that share as little as possible.
	Independence uint8 `bits:"2"`
	reserved2    uint8 `bits:"6"`
	SGIDCount    uint8
	DGIDCount    uint8
	ServiceIDLow uint64 `bits:"56"`
	GIDs         [11]MultiPathGID
}

// MultiPathGIDOffset is where the GIDs of an encoded [MultiPathRecord] start.
const MultiPathGIDOffset = 24

// MultiPathGID is one source or destination of a [MultiPathRecord].
//
//mad:layout 16
type MultiPathGID struct {
	GID GID
}

// TraceRecord is one node on a path, in the answer to [MethodGetTraceTable]. The
// IDs are opaque: they tell only whether two paths share a part.
//
//mad:layout 46 ClassSA 0x0039
type TraceRecord struct {
	GIDPrefix    SubnetPrefix
	IDGeneration uint16
	reserved     uint8
	NodeType     NodeType
	NodeID       uint64
	ChassisID    uint64
	EntryPortID  uint64
	ExitPortID   uint64
	EntryPort    PortNumber
	ExitPort     PortNumber
}
