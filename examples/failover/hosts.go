package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sa"
	"github.com/ibkit/ibkit/sm"
	"github.com/ibkit/ibkit/topology/plaintext"
	"github.com/ibkit/ibkit/umad"
)

var broadcast = mad.IPoIBBroadcastGID(mad.DefaultPKey, mad.ScopeLink)

// host is what one host saw.
type host struct {
	Name        string        `json:"name"`
	Answered    int           `json:"answered"`
	Failed      int           `json:"failed"`
	LongestWait time.Duration `json:"longest_wait_ns"`
	// Masters holds the SM LIDs that it was answered from, in order.
	Masters []mad.LID `json:"sm_lids"`
	// Member says whether the new master has its membership, though it joined only once.
	Member bool `json:"still_member"`

	guid mad.GUID
}

func (h *host) join(ctx context.Context, conn *umad.Conn) error {
	_, err := sa.NewClient(conn).Join(ctx, sa.JoinRequest{MGID: broadcast})
	return err
}

// ask asks for the path to the master every millisecond, until ctx ends.
func (h *host) ask(ctx context.Context, conn *umad.Conn) {
	for last := time.Now(); ; time.Sleep(time.Millisecond) {
		port, err := conn.Info()
		if err == nil {
			client := sa.Options{LID: port.SMLID, Timeout: 100 * time.Millisecond, Attempts: 1}.NewClient(conn)
			_, err = client.Path(ctx, sa.PathQuery{DLID: port.SMLID})
		}
		h.LongestWait = max(h.LongestWait, time.Since(last))
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			h.Failed++
		default:
			h.Answered, h.Masters, last = h.Answered+1, slices.Compact(append(h.Masters, port.SMLID)), time.Now()
		}
	}
}

type report struct {
	Hosts         []*host `json:"hosts"`
	LIDsChanged   int     `json:"lids_changed"`
	RoutesChanged int     `json:"routes_changed"`
}

func (r *report) compare(before, after *sm.Snapshot) {
	index := after.Fabric().Index()
	for end := range before.Fabric().EndPorts() {
		if now := index.ByGUID(end.GUID); now == nil || now.LID() != end.LID() {
			r.LIDsChanged++
		}
	}
	for node := range before.Fabric().Switches() {
		now := after.Tables().RowByGUID(node.GUID())
		for lid, exit := range before.Tables().Row(node) {
			if lid >= len(now) || now[lid] != exit {
				r.RoutesChanged++
			}
		}
	}
}

func (r *report) findMembers(groups []sm.Group) {
	for _, group := range groups {
		for _, h := range r.Hosts {
			h.Member = h.Member || slices.ContainsFunc(group.Members, func(m sm.GroupMember) bool { return m.Port == h.guid })
		}
	}
}

func (r *report) print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "host\tanswered\tfailed\tlongest wait\tSM LIDs\tmulticast")
	for _, h := range r.Hosts {
		membership := "must join again"
		if h.Member {
			membership = "kept"
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%v\t%v\t%s\n", plaintext.Printable(h.Name), h.Answered, h.Failed, h.LongestWait.Round(time.Millisecond), h.Masters, membership)
	}
	fmt.Fprintf(table, "\nLIDs changed: %d. Routes changed: %d.\n", r.LIDsChanged, r.RoutesChanged)
	return table.Flush()
}
