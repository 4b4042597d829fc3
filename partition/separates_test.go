package partition_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ibkit/ibkit/partition"
)

func TestSeparates(t *testing.T) {
	const open = "Default=0x7fff,ipoib: ALL=full;"
	assert.False(t, partition.Default().Separates())
	assert.True(t, new(partition.Policy).Separates())
	for text, want := range map[string]bool{
		open: false,
		"Default=0x7fff: ALL_CAS=full, ALL_SWITCHES=limited, SELF=full;": false,
		open + "fast=0x10,sl=1: ALL=both;":                               false,
		open + "empty=0x10: ;":                                           false,
		open + "red=0x10: 0x1=full, 0x2=full;":                           true,
		"Default=0x7fff: ALL=full, 0x1=limited;":                         true,
		"Default=0x7fff: ALL=limited, SELF=full;":                        true,
		"red=0x10: ALL=full;":                                            true,
	} {
		policy, err := partition.Read(strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, want, policy.Separates(), text)
	}
}
