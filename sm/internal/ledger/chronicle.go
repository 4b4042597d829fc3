package ledger

import (
	"bytes"
	"context"
	"maps"
	"time"

	"github.com/ibkit/ibkit/sm/internal/history"
	"github.com/ibkit/ibkit/sm/internal/inventory"
	"github.com/ibkit/ibkit/sm/internal/loop"
	"github.com/ibkit/ibkit/sm/internal/status"
)

const (
	// Once in a flushInterval, about flushBudget bytes each of the history and of the inventory are stored.
	flushInterval = time.Second
	flushBudget   = 16 << 10
	// flushPatience is how long [Ledger.Flush] waits.
	flushPatience = 250 * time.Millisecond
)

// Chronicle is the source of the values that nobody waits for. They are stored at moments when nothing else is.
type Chronicle struct {
	History *history.Log
	// Intend gives the history the change of the policy that is about to be stored, or nil when it has been refused.
	Intend func(*status.PolicyChange)
	// Inventory returns the next of its values to store, which stop once they have budget bytes.
	Inventory func(budget int) map[string][]byte
}

func isChronicle(key string) bool { return history.IsSegment(key) || inventory.IsKey(key) }

func (l *Ledger) unsavedChronicle() map[string][]byte {
	contents := l.values.latest()
	if !contents.Read {
		return nil
	}
	changes := l.archive.Chronicle.History.Unsaved(contents.Values, flushBudget)
	maps.Copy(changes, l.archive.Chronicle.Inventory(flushBudget))
	return changes
}

func (l *Ledger) saveChronicle() {
	for loop.Sleep(l.ctx, flushInterval) {
		if changes := l.unsavedChronicle(); len(changes) > 0 {
			l.values.putIdly(changes)
		}
	}
}

// Flush stores the latest events now, and waits a moment for that.
func (l *Ledger) Flush(ctx context.Context) {
	changes := l.unsavedChronicle()
	if len(changes) == 0 || l.Failure() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	saving := l.values.put(func() map[string][]byte { return changes })
	_, _ = saving.Stored.Wait(ctx), saving.Copied.Wait(ctx) // nothing depends on it
}

// recentChanges returns what a commit lacks of the events of the changes in it. It needs mu.
func (v *valueSet) recentChanges() map[string][]byte {
	// Until then it is not known whether the last master's latest change counts.
	if !v.decided && v.proposed == nil {
		return nil
	}
	if !v.inheritedHistory {
		v.inheritedHistory = true
		v.history.Inherit(v.contents.Values, v.contents.Policy.Revision().Count())
	}
	changes := v.history.Recent(v.contents.Values)
	maps.DeleteFunc(changes, func(key string, value []byte) bool { return bytes.Equal(value, v.contents.Values[key]) })
	return changes
}
