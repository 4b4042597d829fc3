package api

import (
	"context"
	"net/http"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
)

// batchRoutes change many partitions at once.
type batchRoutes struct{ *backend }

type batchBody struct {
	Edits  []editBody `json:"edits"`
	Expect string     `json:"expect"`
}

type editBody struct {
	Key      string `json:"key"`
	Settings *struct {
		partitionSettings
		Groups []fixedGroupView `json:"groups"`
	} `json:"settings"`
	Remove selectionBody `json:"remove"`
	Add    struct {
		selectionBody
		Membership *partition.Membership `json:"membership"`
		Index0     bool                  `json:"index0"`
	} `json:"add"`
	Delete bool `json:"delete"`
}

type selectionBody struct {
	Hosts []string   `json:"hosts"`
	Ports []mad.GUID `json:"ports"`
}

func readBatch(r *http.Request) (sm.Batch, error) {
	body, err := readBody[batchBody](r)
	if err != nil {
		return sm.Batch{}, err
	}
	if len(body.Edits) == 0 {
		return sm.Batch{}, invalid.errorf(`the body has no "edits"`)
	}
	batch := sm.Batch{Expect: body.Expect}
	for i, from := range body.Edits {
		edit := sm.PartitionEdit{Remove: sm.Selection(from.Remove), Add: sm.Selection(from.Add.selectionBody), Index0: from.Add.Index0, Delete: from.Delete}
		edit.Key, err = parseKey(from.Key)
		switch {
		case err != nil:
			return batch, invalid.errorf("the key of edit %d: %v", i+1, err)
		case from.Add.Membership != nil:
			edit.Membership = *from.Add.Membership
		case len(edit.Add.Hosts)+len(edit.Add.Ports) > 0:
			return batch, invalid.errorf(`edit %d adds members and gives no "membership": "full" lets them talk to each other`, i+1)
		}
		if s := from.Settings; s != nil {
			if s.Key != 0 && s.Key.Base() != edit.Key.Base() {
				return batch, invalid.errorf("edit %d has the key %v, and its settings %v", i+1, edit.Key, s.Key)
			}
			if err := s.check(s.MTU, s.Rate); err != nil {
				return batch, err
			}
			edit.Settings = new((&partitionView{partitionSettings: s.partitionSettings, Groups: s.Groups}).partition())
		}
		batch.Edits = append(batch.Edits, edit)
	}
	return batch, nil
}

func (h batchRoutes) tryBatch(w http.ResponseWriter, r *http.Request) error {
	batch, err := readBatch(r)
	if err != nil {
		return err
	}
	return h.wait(r, func(ctx context.Context) error {
		proposal, err := h.manager.TryBatch(ctx, batch)
		if err != nil {
			return err
		}
		return reply(w, http.StatusOK, h.viewProposal(proposal))
	})
}

func (h batchRoutes) applyBatch(w http.ResponseWriter, r *http.Request) error {
	batch, err := readBatch(r)
	if err != nil {
		return err
	}
	err = h.wait(r, func(ctx context.Context) error { return h.manager.ApplyBatch(ctx, batch) })
	var added partition.Partition
	if inventory := h.manager.Inventory(); inventory != nil {
		for _, edit := range batch.Edits {
			ports, _ := inventory.Ports(edit.Add.Hosts...) // the batch has then failed too
			for _, port := range append(ports, edit.Add.Ports...) {
				added.Members = append(added.Members, partition.Member{GUID: port})
			}
		}
	}
	return conclude(w, http.StatusOK, h.absent(&added), err)
}
