package partition_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/mad"
	"github.com/ibkit/ibkit/partition"
)

func TestConflicts(t *testing.T) {
	hostOf := func(port mad.GUID) string { return map[mad.GUID]string{2: "gpu1", 3: "gpu1"}[port] }
	read := func(text string) *partition.Policy {
		policy, err := partition.Read(strings.NewReader("Default=0x7fff : ALL;" + text))
		require.NoError(t, err)
		written, err := policy.MarshalText()
		require.NoError(t, err)
		again, err := partition.Read(strings.NewReader(string(written)))
		require.NoError(t, err)
		return again
	}
	for _, c := range []struct{ before, after, exclusive, index0 string }{
		{"", "a=1,exclusive : 2, 3, SELF; b=2,exclusive : 4, SELF, ALL_SWITCHES; storage=3 : ALL;", "", ""},
		{"", "a=1,exclusive : 2; b=2,exclusive : 3;", `host "gpu1" would be in "a" (0x0001) and "b" (0x0002)`, ""},
		{"", "a=1,exclusive : 4; b=2,exclusive : ALL_CAS;", "port 0x0000000000000004", ""},
		{"", "a=1,exclusive : ALL; b=2,exclusive : ALL_CAS;", "every host", ""},
		{"a=1 : 4; b=2,exclusive : 4;", "a=1,exclusive : 4; b=2,exclusive : 4;", "port", ""},
		{"a=1,exclusive : 4, 5; b=2,exclusive : 4;", "a=1,exclusive : 4; b=2,exclusive : 4, 5;", "", ""},
		{"a=1,exclusive : 4; b=2,exclusive : 4;", "a=1,exclusive : 4; c=3,exclusive : 4;", "0x0003", ""},
		{"", "a=1,indx0 : 2; b=2,indx0 : 3;", "", ""},
		{"", "a=1,indx0 : 2; b=2,indx0 : ALL;", "", "port 0x0000000000000002"},
		{"", "a=1,indx0 : 2; b=2,indx0 : ALL; b=2 : 2;", "", ""},
		{"a=1,indx0 : ALL; b=2,indx0 : ALL;", "a=1,indx0 : ALL, 2=full; b=2,indx0 : ALL;", "", ""},
	} {
		before, after := read(c.before), read(c.after)
		for _, check := range []struct {
			got, cause error
			want       string
		}{{after.CheckExclusive(before, hostOf), partition.ErrExclusive, c.exclusive}, {after.CheckIndex0(before), partition.ErrIndex0, c.index0}} {
			if check.want == "" {
				assert.NoError(t, check.got, c.after)
			} else {
				assert.ErrorIs(t, check.got, check.cause, c.after)
				assert.ErrorContains(t, check.got, check.want, c.after)
			}
		}
	}
	_, err := partition.Read(strings.NewReader("Default=0x7fff, exclusive : ALL;"))
	assert.ErrorContains(t, err, "every port")
}
