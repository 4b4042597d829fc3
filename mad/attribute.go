package mad

import "fmt"

// AttributeID identifies an attribute within its management class. Each layout
// has a constant, such as [AttrPortInfo].
type AttributeID uint16

// Name returns the name that id has in a class, or its number if it is unknown.
func (id AttributeID) Name(class Class) string {
	if class == ClassSMPDirected {
		class = ClassSMP
	}
	for _, owner := range [...]Class{class, classCommon} {
		if name, ok := attributeNames[attributeKey{owner, id}]; ok {
			return name
		}
	}
	return fmt.Sprintf("attribute 0x%04x", uint16(id))
}

// classCommon owns the attributes that mean the same in every class.
const classCommon Class = 0

type attributeKey struct {
	class Class
	id    AttributeID
}

// ClassPortInfo describes what a port supports of a management class, and where it redirects to.
//
//mad:layout 72 classCommon 0x0001
type ClassPortInfo struct {
	BaseVersion       uint8
	ClassVersion      uint8
	CapabilityMask    uint16
	CapabilityMask2   uint32   `bits:"27"`
	RespTimeValue     Lifetime `bits:"5"`
	RedirectGID       GID
	RedirectTClass    uint8
	RedirectSL        SL     `bits:"4"`
	RedirectFlowLabel uint32 `bits:"20"`
	RedirectLID       LID
	RedirectPKey      PKey
	reserved          uint8
	RedirectQP        QPN `bits:"24"`
	RedirectQKey      QKey
	TrapGID           GID
	TrapTClass        uint8
	TrapSL            SL     `bits:"4"`
	TrapFlowLabel     uint32 `bits:"20"`
	TrapLID           LID
	TrapPKey          PKey
	TrapHopLimit      uint8
	TrapQP            QPN `bits:"24"`
	TrapQKey          QKey
}
