package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm"
)

// protectionRoutes tell how the fabric is protected, and replace its secret.
type protectionRoutes struct{ *backend }

// protection tells how the fabric is protected. It holds no key.
type protection struct {
	Protected bool       `json:"protected"`
	Managers  []mad.GUID `json:"managers"`
}

func (h protectionRoutes) protection(w http.ResponseWriter, _ *http.Request) error {
	s := h.manager.Snapshot()
	return sendJSON(w, http.StatusOK, "application/json", protection{s.Protected(), append([]mad.GUID{}, s.AdmittedManagers()...)})
}

func (h protectionRoutes) rotateSecret(w http.ResponseWriter, r *http.Request) error {
	var dismissed []mad.GUID
	if r.URL.Query().Has("dismiss") {
		port, err := parameter(r, "dismiss", mad.ParseGUID)
		if err != nil {
			return err
		}
		dismissed = append(dismissed, port)
	}
	return h.command(func(ctx context.Context) error {
		err := h.manager.RotateSecret(ctx, dismissed...)
		if errors.Is(err, sm.ErrNoSecret) || errors.Is(err, sm.ErrNotDismissible) {
			return conflict.errorf("%v", err)
		}
		return err
	})(w, r)
}
