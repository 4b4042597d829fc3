package replica

import (
	"maps"
	"math"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/internal/keyring"
	"github.com/ibkit/ibkit/sm/internal/link"
	"github.com/ibkit/ibkit/sm/internal/policy"
)

// Copy is the stored state of one manager, as masters see it.
type Copy interface {
	// Describe returns the copy for the master on a port. The values are not modified afterwards.
	Describe(master mad.GUID) (Description, map[string][]byte)
	// Apply takes an update, unless this manager does not follow that master or the copy is of another generation.
	Apply(master mad.GUID, update *Update) (generation uint64, ok bool)
}

// Secrecy reports whether a value must stay with managers that have proved a key of their own.
type Secrecy func(key string, value []byte) bool

// holder answers masters on behalf of a Copy.
type holder struct {
	copy     Copy
	isSecret Secrecy
	secrets  func() []byte
	started  time.Time
}

// NewHandler returns what answers the calls of a [Publisher]. It gives an empty reply to a request that it does not understand.
// secrets returns what a master is given for [Config.TakeSecrets].
func NewHandler(own Copy, isSecret Secrecy, secrets func() []byte) link.Handler {
	return (&holder{own, isSecret, secrets, time.Now()}).handle
}

func (h *holder) handle(master mad.GUID, key mad.Key, request []byte) []byte {
	r, w := codec.NewReader(request), new(codec.Writer)
	switch r.Number(askSecrets) {
	case askDescribe:
		h.describe(w, master, keyring.IsWellKnown(key))
	case askFetch:
		_, values := h.copy.Describe(master)
		values = maps.Clone(values)
		maps.DeleteFunc(values, func(key string, _ []byte) bool { return !policy.IsKey(key) })
		writeValues(w, values)
	case askSecrets:
		if !keyring.IsWellKnown(key) {
			return h.secrets()
		}
	case askUpdate:
		update := h.readUpdate(r)
		if r.End() != nil {
			return nil
		}
		generation, ok := h.copy.Apply(master, update)
		w.Flag(ok)
		w.Number(generation)
		writeSpan(w, time.Since(h.started))
	}
	return w.Bytes
}

func (h *holder) describe(w *codec.Writer, master mad.GUID, public bool) {
	description, values := h.copy.Describe(master)
	writeDescription(w, &description)
	writeSpan(w, time.Since(h.started))
	for key, value := range values {
		// A short secret could be guessed from its fingerprint.
		if description.Follows && (!public || !h.isSecret(key, value)) {
			w.Blob([]byte(key))
			w.Word(uint64(fingerprintOf(value)))
		}
	}
}

func (h *holder) readUpdate(r *codec.Reader) *Update {
	update := &Update{
		Generation: r.Number(math.MaxUint64), Until: h.started.Add(readSpan(r)),
		Commit: Commit{r.Word(), r.Number(math.MaxUint64)}, Changes: readValues(r),
	}
	for r.More() {
		update.Withheld = append(update.Withheld, string(r.Blob()))
	}
	return update
}
