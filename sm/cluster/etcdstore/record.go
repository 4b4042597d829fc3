package etcdstore

import (
	"encoding/binary"
	"slices"
)

// A record holds only the part of each value that changed. The policy of a large fabric
// has megabytes, and writing it whole for each new member would soon fill etcd's quota.
//
// Each entry is four varints, the key, and the new middle of the value. The varints are
// the length of the key; that of the middle plus one, or 0 to delete the key; and how
// many bytes of the old value stay before the middle, and after it.
func encodeRecord(values, changes map[string][]byte) (record []byte) {
	for key, value := range changes {
		old, front, back := values[key], 0, 0
		shared := min(len(old), len(value))
		for front < shared && old[front] == value[front] {
			front++
		}
		for front+back < shared && old[len(old)-1-back] == value[len(value)-1-back] {
			back++
		}
		middle := value[front : len(value)-back]
		size := len(middle) + 1
		if value == nil {
			size = 0
		}
		for _, n := range []int{len(key), size, front, back} {
			record = binary.AppendUvarint(record, uint64(n))
		}
		record = append(append(record, key...), middle...)
	}
	return record
}

// applyRecord edits the values in place, and reports whether the record fits them.
func applyRecord(values map[string][]byte, record []byte) bool {
	for len(record) > 0 {
		var keySize, size, front, back uint64
		for _, field := range []*uint64{&keySize, &size, &front, &back} {
			var n int
			*field, n = binary.Uvarint(record)
			if n <= 0 || *field > 1<<40 {
				return false
			}
			record = record[n:]
		}
		end := keySize + max(size, 1) - 1
		if end > uint64(len(record)) {
			return false
		}
		key, middle := string(record[:keySize]), record[keySize:end]
		switch old := values[key]; {
		case front+back > uint64(len(old)):
			return false
		case size == 0:
			delete(values, key)
		case old == nil:
			values[key] = slices.Clone(middle)
		default:
			values[key] = slices.Replace(old, int(front), len(old)-int(back), middle...)
		}
		record = record[end:]
	}
	return true
}
