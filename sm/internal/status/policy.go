package status

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/policy"
)

type actorKey struct{}

// WithActor returns a context that names who asks for the changes that are made with it.
func WithActor(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, actorKey{}, name)
}

// Actor returns the name that [WithActor] has given, or "".
func Actor(ctx context.Context) string {
	name, _ := ctx.Value(actorKey{}).(string)
	return name
}

// PolicyChange is a change of the partition policy in force.
type PolicyChange struct {
	// Cause is one of those that package sm describes.
	Cause string
	// Actors names those who asked for it, once each.
	Actors     []string
	Revision   uint64
	Partitions []policy.Change
}

// Event returns the event of a change. Its message names the first few partitions and members.
func (c *PolicyChange) Event() Event {
	const most = 5
	var parts []string
	for _, change := range c.Partitions[:min(len(c.Partitions), most)] {
		var deeds []string
		switch {
		case change.Before == nil:
			deeds = append(deeds, "is created")
		case change.After == nil:
			deeds = append(deeds, "is removed")
		case change.SettingsChanged():
			deeds = append(deeds, "has other settings")
		}
		deeds = appendMembers(appendMembers(deeds, "gains", change.Written, most), "loses", change.Dropped, most)
		parts = append(parts, fmt.Sprintf("%v %s", cmp.Or(change.After, change.Before), cmp.Or(strings.Join(deeds, " and "), "has its members in another order")))
	}
	if more := len(c.Partitions) - most; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	cause := c.Cause
	if len(c.Actors) > 0 {
		cause += fmt.Sprintf(" by %q", strings.Join(c.Actors[:min(len(c.Actors), most)], ", "))
	}
	message := fmt.Sprintf("the partition policy has changed (%s, revision %d): %s", cause, c.Revision, strings.Join(parts, "; "))
	return Event{Kind: EventPartitions, Message: message, Policy: c}
}

func appendMembers(deeds []string, verb string, members []partition.Member, most int) []string {
	if len(members) == 0 {
		return deeds
	}
	var names []string
	for _, member := range members[:min(len(members), most)] {
		names = append(names, member.String())
	}
	if len(members) > most {
		names = append(names, fmt.Sprintf("%d more", len(members)-most))
	}
	return append(deeds, verb+" "+strings.Join(names, ", "))
}
