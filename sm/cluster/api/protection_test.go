package api_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestProtection(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		r.Do("GET /v1/protection", "").Is(http.StatusOK, `"protected":false`, `"managers":[]`)
		r.Do("POST /v1/protection/rotate", "").Is(http.StatusConflict, "not protected")

		require.Less(t, r.Do("PUT /v1/partitions/0x10", `{"members":[{"port":"`+r.guid(1)+`"}]}`).Status, 300)
		time.Sleep(time.Second)
		r.Do("GET /v1/protection", "").Is(http.StatusOK, `"protected":true`, r.guid(0))
		before := r.master.Keys().SA()
		r.Do("POST /v1/protection/rotate?dismiss="+r.guid(3), "").Is(http.StatusConflict, "not among the admitted")
		require.Equal(t, before, r.master.Keys().SA())
		r.Do("POST /v1/protection/rotate", "").Is(http.StatusOK)
		require.NotEqual(t, before, r.master.Keys().SA())
		r.Do("GET /v1/history?kind=protection", "").Is(http.StatusOK, "the secret has been replaced")
	})
}
