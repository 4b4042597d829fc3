// Package batch runs the blocking calls of the manager's public parts on many devices at once.
package batch

import (
	"context"
	"fmt"
	"slices"

	"github.com/ibkit/ibkit/internal/errlist"
	"github.com/ibkit/ibkit/smp"
)

// Each calls do for all items, as many at a time as the client has room for. One that fails does not stop the others.
func Each[T any](ctx context.Context, client *smp.Client, items []T, do func(T) error) error {
	failed := make(failures, len(items))
	if err := client.Each(ctx, len(items), func(i int) { failed[i] = do(items[i]) }); err != nil {
		return err
	}
	failed = slices.DeleteFunc(failed, func(err error) bool { return err == nil })
	switch len(failed) {
	case 0:
		return nil
	case 1:
		return failed[0]
	}
	return failed
}

// failures prints only its first few errors, since a whole fabric can fail at once.
type failures []error

func (f failures) Error() string   { return errlist.Text(fmt.Sprintf("%d failures", len(f)), f) }
func (f failures) Unwrap() []error { return f }
