package policy

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
	"github.com/ibkit/ibkit/sm/internal/codec"
)

// keyMasterV1 holds the format and the port GUID of the master that wrote last.
const keyMasterV1 = "master"

// migrate reads format 1: whether the policy was confirmed, the digest of the file that it descends from, that
// of another master's policy, and the policy as a partitions.conf. The same policy is in force afterwards.
func migrate(values map[string][]byte, file *File) (*State, error) {
	r := codec.NewReader(values[keyIndex][1:])
	r.Flag()
	origin, rival := Digest(r.Fixed(len(Digest{}))), Digest(r.Fixed(len(Digest{})))
	if !r.More() {
		return nil, codec.ErrMalformed
	}
	text := values[keyIndex][2+2*len(Digest{}):]
	policy, err := readInParts(text)
	if err != nil {
		return nil, err
	}
	// Every manager that reads these values makes the same changes under the same name.
	sum := sha256.Sum256(text)
	author := Author(binary.BigEndian.Uint64(sum[:]) ^ binary.BigEndian.Uint64(file.digest[:]))
	state, whole := New(), NewFile(policy)
	switch {
	case origin == Digest(sum[:]):
		state = state.withFile(author, whole)
		if master := values[keyMasterV1]; len(master) == 9 {
			state = state.Noting(mad.GUID(binary.BigEndian.Uint64(master[1:])), whole.digest)
		}
	case origin == Digest{}:
		state = state.edited(author, state.Diff(policy))
	case file.digest != Digest{}:
		state = state.withFile(author, file)
		state = state.edited(author, state.Diff(policy))
	default:
		state = state.withFile(author, whole)
		state.head[0].value.mixed = true
	}
	if rival != (Digest{}) {
		state = state.Holding(author, Hold{Contradicted: true})
	}
	d := state.draft()
	revoking := values[keyRevokingV1]
	for key := range slices.Chunk(revoking[min(1, len(revoking)):], 2) {
		if len(key) < 2 {
			return nil, codec.ErrMalformed
		}
		d.touch(mad.PKey(binary.BigEndian.Uint16(key)).Base()).expect(0, pending{loses: true})
	}
	return d.finishPending(), nil
}

// readInParts reads a policy that may be past the limits of a file, which format 1 did not check.
// There each group had a definition of its own, which came before those of the partition's members.
func readInParts(text []byte) (*partition.Policy, error) {
	policy := new(partition.Policy)
	whole := policy.UnmarshalText(text)
	if whole == nil {
		return policy, nil
	}
	for definition := range bytes.SplitSeq(text, []byte(";\n")) {
		if len(definition) == 0 {
			continue
		}
		var one partition.Policy
		if one.UnmarshalText(append(slices.Clip(definition), ';')) != nil {
			return nil, whole
		}
		part, n := one.Partitions[0], len(policy.Partitions)
		if n == 0 || policy.Partitions[n-1].Key != part.Key {
			policy.Partitions = append(policy.Partitions, part)
			continue
		}
		last := &policy.Partitions[n-1]
		last.Members, last.Groups = append(last.Members, part.Members...), append(last.Groups, part.Groups...)
		if part.IPoIB {
			last.IPoIB, last.MTU, last.Rate = true, part.MTU, part.Rate
		}
	}
	return policy, nil
}
