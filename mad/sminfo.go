package mad

// SMInfo describes a subnet manager. The manager's process answers it, not the
// port. In a Set it describes the sender, and the modifier is an [SMControl].
//
//mad:layout 21 ClassSMP 0x0020
type SMInfo struct {
	GUID     GUID // of the manager's port
	Key      Key
	ActCount uint32
	Priority Priority `bits:"4"`
	State    SMState  `bits:"4"`
}

// Priority ranks subnet managers from 0 to 15. The highest wins, and then the lowest port GUID.
type Priority uint8

// MaxPriority is the highest Priority.
const MaxPriority Priority = 15

// SMState is a subnet manager's role.
type SMState uint8

// The states of a subnet manager.
const (
	SMNotActive SMState = iota
	SMDiscovering
	SMStandby
	SMMaster
)

var smStateNames = []string{"not-active", "discovering", "standby", "master"}

// String names the state.
func (s SMState) String() string { return formatEnum(s, smStateNames) }

// MarshalText writes what String gives.
func (s SMState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads what String gives.
func (s *SMState) UnmarshalText(text []byte) error {
	return unmarshal(s, text, parseEnum[SMState]("manager state", smStateNames))
}

// SMControl is the command of a Set(SMInfo).
type SMControl uint32

// The commands that managers send one another.
const (
	ControlHandover SMControl = iota + 1
	ControlAcknowledge
	ControlDisable
	ControlStandby
	ControlDiscover
)

var controlNames = []string{"", "HANDOVER", "ACKNOWLEDGE", "DISABLE", "STANDBY", "DISCOVER"}

// String names the command.
func (c SMControl) String() string { return formatEnum(uint8(min(c, 255)), controlNames) }
