package api

import (
	"encoding/hex"
	"net/http"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// groupRoutes list the multicast groups.
type groupRoutes struct{ *backend }

type groupView struct {
	MGID mad.GID  `json:"mgid"`
	MLID mad.LID  `json:"mlid"`
	QKey mad.QKey `json:"qkey"`
	service
	Permanent   bool `json:"permanent"`
	MemberCount int  `json:"member_count"`
}

type groupMemberView struct {
	GUID      mad.GUID      `json:"guid"`
	Port      mad.GUID      `json:"port"`
	JoinState mad.JoinState `json:"join_state"`
}

func (h groupRoutes) allGroups() ([]sm.Group, error) {
	if _, err := h.configured(); err != nil {
		return nil, err
	}
	return h.manager.Groups()
}

func (h groupRoutes) groups(w http.ResponseWriter, r *http.Request) error {
	var only mad.PKey
	if err := optional(r, "partition", &only, parseKey); err != nil {
		return err
	}
	groups, err := h.allGroups()
	if err != nil {
		return err
	}
	groups = slices.DeleteFunc(groups, func(g sm.Group) bool { return only != 0 && g.Record.PKey.Base() != only.Base() })
	key := func(_ int, g sm.Group) string { return hex.EncodeToString(g.Record.MGID[:]) }
	return replyPage(w, r, groups, key, func(g sm.Group) groupView {
		record := &g.Record
		return groupView{
			record.MGID, record.MLID, record.QKey, serviceOf(record.PKey, record.SL, record.MTU, record.Rate),
			g.Permanent, len(g.Members),
		}
	})
}

func (h groupRoutes) groupMembers(w http.ResponseWriter, r *http.Request) error {
	mgid, err := parameter(r, "mgid", mad.ParseGID)
	if err != nil {
		return err
	}
	groups, err := h.allGroups()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(groups, func(g sm.Group) bool { return g.Record.MGID == mgid })
	if i < 0 {
		return notFound.errorf("there is no group %v", mgid)
	}
	key := func(_ int, m sm.GroupMember) string { return m.GUID.String() }
	return replyPage(w, r, groups[i].Members, key, func(m sm.GroupMember) groupMemberView { return groupMemberView{m.GUID, m.Port, m.State} })
}
