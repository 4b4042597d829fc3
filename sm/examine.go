package sm

import (
	"context"

	"github.com/ibkit/ibkit/sm/doctor"
	"github.com/ibkit/ibkit/smp"
)

// Examine has the doctor look the fabric over from this manager's port, with its M_Keys and its names. It reads
// every device afresh, takes some seconds, and changes nothing. A manager can do it in any role.
func (m *Manager) Examine(ctx context.Context) (*doctor.Report, error) {
	client := smp.Options{MKeys: m.archive.Keys.Current().Given()}.NewClient(m.conn)
	return doctor.Options{Names: m.config.Load().Names}.Examine(ctx, client)
}
