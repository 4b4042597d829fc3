package simwire_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/internal/simwire"
)

func FuzzFrame(f *testing.F) {
	var seed [simwire.FrameSize]byte
	(&simwire.Frame{DLID: 9, SLID: 3, DQP: 1, SQP: 1, Lost: true, MAD: []byte("short")}).Put(&seed)
	f.Add(seed[:])
	f.Add(seed[1:])
	seed[24] = 0xff // a length beyond the frame
	f.Add(seed[:])
	f.Fuzz(func(t *testing.T, message []byte) {
		var frame, again simwire.Frame
		ok := frame.Decode(message)
		require.Equal(t, len(message) == simwire.FrameSize, ok)
		if !ok {
			return
		}
		var encoded [simwire.FrameSize]byte
		frame.Put(&encoded)
		require.True(t, again.Decode(encoded[:]))
		require.Equal(t, frame, again)
	})
}

func FuzzControl(f *testing.F) {
	connect := simwire.Control{Op: simwire.Connect}
	connect.SetWord(1234)
	connect.SetName("a name that is longer than its field")
	f.Add(connect.Append(nil))
	f.Add(make([]byte, simwire.ControlSize))
	f.Fuzz(func(t *testing.T, message []byte) {
		var control, again simwire.Control
		if !control.Decode(message) {
			return
		}
		require.True(t, again.Decode(control.Append(nil)))
		require.Equal(t, control, again)
		again.SetName(control.Name())
		require.Equal(t, control.Name(), again.Name())
		require.Equal(t, control.Word(), again.Word())
	})
}
