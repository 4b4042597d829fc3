package loop

// Signal holds one wake-up for a goroutine.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits. Raising a signal twice is the same as raising it once.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
