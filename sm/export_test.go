package sm

// Freeze stops the election's clock, as SIGSTOP does, until thaw is called.
func (m *Manager) Freeze() (thaw func()) { return m.election.Freeze() }
