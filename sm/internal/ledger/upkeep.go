package ledger

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/routing"
	"github.com/ibkit/ibkit/sm/internal/codec"
	"github.com/ibkit/ibkit/sm/internal/drains"
	"github.com/ibkit/ibkit/sm/internal/keeper"
	"github.com/ibkit/ibkit/sm/internal/status"
	"github.com/ibkit/ibkit/sm/store"
)

// mostAutomatic is how many of the manager's own drains are stored. A cause that all links share must not flood the standbys.
const mostAutomatic = 1024

// Upkeep is what is stored of the drains and of the hosts' places.
type Upkeep struct {
	// Requested holds the operator's drains and disabled ports, and Automatic the manager's own drains.
	Requested, Automatic []drains.Drain
	Seats                []routing.Seat
	// Read is set once the Store has been read. Before that, to save anything could overwrite what it holds.
	Read bool
}

// Upkeep returns the values as this manager's copy has them now.
func (a *Archive) Upkeep() Upkeep {
	contents, values := a.Contents(), keeper.Values{}
	for _, key := range []string{keyDrains, keyDamped, keySeats} {
		if value, ok := contents.Values[key]; ok {
			values[key] = value
		}
	}
	r, _ := decodeRecords(values) // they have been checked
	r.upkeep.Read = contents.Read
	return r.upkeep
}

func encodeDrains(list []drains.Drain) []byte {
	w := codec.Writer{Bytes: []byte{recordFormat}}
	w.Count(len(list))
	for _, d := range list {
		for _, place := range [...]status.Place{d.Target, d.Peer} {
			w.Word(uint64(place.Node))
			w.Number(uint64(place.Number))
		}
		for _, t := range [...]time.Time{d.Since, d.Expires} {
			w.Word(uint64(t.Unix()))
			w.Number(uint64(t.Nanosecond()))
		}
		for _, text := range [...]string{string(d.Cause), d.Reason, d.Serials[0], d.Serials[1]} {
			w.Blob([]byte(text))
		}
	}
	return w.Bytes
}

func decodeDrains(value []byte) (list []drains.Drain, err error) {
	r := codec.NewReader(value)
	place := func() status.Place {
		return status.Place{Node: mad.GUID(r.Word()), Number: mad.PortNumber(r.Number(math.MaxUint8))}
	}
	moment := func() time.Time {
		if t := time.Unix(int64(r.Word()), int64(r.Number(uint64(time.Second-1)))); !t.IsZero() {
			return t
		}
		return time.Time{}
	}
	for range r.Count() {
		var d drains.Drain
		d.Target, d.Peer, d.Since, d.Expires = place(), place(), moment(), moment()
		d.Cause, d.Reason, d.Serials = drains.Cause(r.Blob()), string(r.Blob()), [2]string{string(r.Blob()), string(r.Blob())}
		r.Require(d.Cause != "")
		list = append(list, d)
	}
	if r.End() != nil {
		return nil, store.ErrCorrupt
	}
	return list, nil
}

// encodeSeats writes each GUID as its exclusive or with the one before it in its column, which is short for devices of one make.
func encodeSeats(seats []routing.Seat) []byte {
	seats = slices.SortedFunc(slices.Values(seats), func(a, b routing.Seat) int {
		return cmp.Or(cmp.Compare(a.Switch, b.Switch), cmp.Compare(a.Port, b.Port))
	})
	w := codec.Writer{Bytes: []byte{recordFormat}}
	w.Count(len(seats))
	var last routing.Seat
	for _, seat := range seats {
		w.Number(uint64(seat.Switch ^ last.Switch))
		w.Number(uint64(seat.Port))
		w.Number(uint64(seat.Host ^ last.Host))
		w.Number(uint64(seat.HostPort ^ last.HostPort))
		w.Number(uint64(seat.LID))
		w.Number(uint64(seat.LMC))
		last = seat
	}
	return w.Bytes
}

func decodeSeats(value []byte) (seats []routing.Seat, err error) {
	r := codec.NewReader(value)
	var seat routing.Seat
	for range r.Count() {
		seat.Switch ^= mad.GUID(r.Number(math.MaxUint64))
		seat.Port = mad.PortNumber(r.Number(math.MaxUint8))
		seat.Host ^= mad.GUID(r.Number(math.MaxUint64))
		seat.HostPort ^= mad.GUID(r.Number(math.MaxUint64))
		seat.LID, seat.LMC = mad.LID(r.Number(math.MaxUint16)), mad.LMC(r.Number(math.MaxUint8))
		seats = append(seats, seat)
	}
	if r.End() != nil {
		return nil, store.ErrCorrupt
	}
	return seats, nil
}
