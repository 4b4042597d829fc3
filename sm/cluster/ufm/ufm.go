// Package ufm answers the four calls of NVIDIA's UFM with which ib-kubernetes puts the GUIDs of pods into partitions.
//
// Serve [Routes] through package api, which checks the credentials and has a standby pass each call on to the master:
//
//	handler := api.NewHandler(manager, api.Options{Token: token, Routes: ufm.Routes(manager)})
//
// The client gives the token as its password, with any user name.
package ufm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm"
)

// patience is how long a change may wait for the ports. The client has no limit of its own.
const patience = 30 * time.Second

// Routes returns the handlers by their patterns of [http.ServeMux]. They check no credential themselves.
//
// A change is answered with status 200 once the ports hold it, and is safe to repeat after any other.
func Routes(manager *sm.Manager) map[string]http.Handler {
	s := server{manager}
	return map[string]http.Handler{
		"GET /ufmRest/app/ufm_version":                 handler(s.version),
		"GET /ufmRest/resources/pkeys":                 handler(s.list),
		"GET /ufmRest/resources/pkeys/{$}":             handler(s.list),
		"POST /ufmRest/resources/pkeys":                handler(s.add),
		"POST /ufmRest/resources/pkeys/{$}":            handler(s.add),
		"POST /ufmRest/actions/remove_guids_from_pkey": handler(s.remove),
	}
}

// errRequest is wrapped by the errors that repeating a request does not cure.
var errRequest = errors.New("invalid request")

// handler returns the JSON of an answer.
type handler func(*http.Request) ([]byte, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := h(r)
	switch {
	case errors.Is(err, errRequest), errors.Is(err, partition.ErrTooLarge):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // the client has gone
	}
}

type server struct{ manager *sm.Manager }

func (server) version(*http.Request) ([]byte, error) {
	return []byte(`{"ufm_release_version":"ibkit"}`), nil
}

type listedPartition struct {
	Name  string         `json:"partition"`
	IPoIB bool           `json:"ip_over_ib"`
	GUIDs []listedMember `json:"guids"`
}

type listedMember struct {
	GUID       string               `json:"guid"`
	Membership partition.Membership `json:"membership"`
	Index0     bool                 `json:"index0"`
}

// list answers only from a policy that is in force, since the client gives away every GUID that the answer lacks.
func (s server) list(r *http.Request) ([]byte, error) {
	snapshot := s.manager.Snapshot()
	policy := snapshot.Partitions()
	doubted := slices.ContainsFunc(snapshot.Problems(), func(p sm.Problem) bool { return errors.Is(p, sm.ErrPolicyUnconfirmed) })
	switch {
	case snapshot.Role() != mad.SMMaster || !snapshot.Configured() || policy == nil:
		return nil, errors.New("no master has put the partition policy in force yet")
	case doubted:
		return nil, sm.ErrPolicyUnconfirmed
	}
	keys, partitions := []string{}, map[string]listedPartition{}
	for _, part := range policy.Partitions {
		listed := listedPartition{Name: part.Name, IPoIB: part.IPoIB, GUIDs: []listedMember{}}
		for _, member := range part.Members {
			if member.GUID != 0 {
				listed.GUIDs = append(listed.GUIDs, listedMember{fmt.Sprintf("%016x", uint64(member.GUID)), member.Membership, member.Index0})
			}
		}
		key := fmt.Sprintf("%#x", uint16(part.Key.Base()))
		keys, partitions[key] = append(keys, key), listed
	}
	if !strings.EqualFold(r.URL.Query().Get("guids_data"), "true") {
		return json.Marshal(keys)
	}
	return json.Marshal(partitions)
}

// removal is the body of a request to remove, and the start of one to add.
type removal struct {
	Key   hexKey    `json:"pkey"`
	GUIDs []hexGUID `json:"guids"`
}

type addition struct {
	removal
	Index0     bool                 `json:"index0"`
	IPoIB      bool                 `json:"ip_over_ib"`
	Membership partition.Membership `json:"membership"`
}

type hexKey mad.PKey

// UnmarshalText refuses bare digits, which could be meant as decimal.
func (k *hexKey) UnmarshalText(text []byte) error {
	digits, prefixed := strings.CutPrefix(strings.ToLower(string(text)), "0x")
	n, err := strconv.ParseUint(digits, 16, 16)
	if !prefixed || err != nil || !mad.PKey(n).IsValid() {
		return fmt.Errorf("the pkey is %.40q: want 0x1 to 0x7fff", text)
	}
	*k = hexKey(mad.PKey(n).Base())
	return nil
}

type hexGUID mad.GUID

// UnmarshalText reads hexadecimal digits, as UFM does, even if all are decimal ones.
func (g *hexGUID) UnmarshalText(text []byte) error {
	digits := strings.TrimPrefix(strings.ToLower(string(text)), "0x")
	n, err := strconv.ParseUint(digits, 16, 64)
	if len(digits) != 16 || err != nil || n == 0 {
		return fmt.Errorf("a GUID is %.40q: want 16 hexadecimal digits, not all 0", text)
	}
	*g = hexGUID(n)
	return nil
}

// decode refuses the fields that it would have to ignore, such as UFM's limits of rate and MTU. common is part of body.
func decode[T removal | addition](r *http.Request, body *T, common *removal) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(body); err != nil {
		return fmt.Errorf("%w: %w", errRequest, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: there is more after the JSON object", errRequest)
	}
	if common.Key == 0 || slices.Contains(common.GUIDs, 0) {
		return fmt.Errorf("%w: the pkey or a GUID is missing", errRequest)
	}
	return nil
}

// add creates the partition if there is none. It leaves the settings of one that exists as the operator has them.
func (s server) add(r *http.Request) ([]byte, error) {
	body := addition{IPoIB: true, Membership: partition.Full}
	if err := decode(r, &body, &body.removal); err != nil {
		return nil, err
	}
	key := mad.PKey(body.Key)
	return s.edit(r, func(policy *partition.Policy) (err error) {
		if policy.Partition(key) == nil {
			err = policy.Add(partition.Partition{Key: key, IPoIB: body.IPoIB})
		}
		for i := 0; i < len(body.GUIDs) && err == nil; i++ {
			err = policy.AddMember(key, partition.Member{GUID: mad.GUID(body.GUIDs[i]), Membership: body.Membership, Index0: body.Index0})
		}
		return err
	})
}

func (s server) remove(r *http.Request) ([]byte, error) {
	var body removal
	if err := decode(r, &body, &body); err != nil {
		return nil, err
	}
	key := mad.PKey(body.Key)
	return s.edit(r, func(policy *partition.Policy) (err error) {
		for i := 0; i < len(body.GUIDs) && err == nil && policy.Partition(key) != nil; i++ {
			err = policy.RemoveMember(key, mad.GUID(body.GUIDs[i]))
		}
		return err
	})
}

func (s server) edit(r *http.Request, change func(*partition.Policy) error) ([]byte, error) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	return []byte("{}"), s.manager.UpdatePartitions(ctx, func(policy *partition.Policy) error {
		if err := change(policy); err != nil {
			return fmt.Errorf("%w: %w", errRequest, err)
		}
		return nil
	})
}
