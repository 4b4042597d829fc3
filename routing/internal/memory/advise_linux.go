package memory

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// adviseHuge saves most of the page faults and TLB misses of walking down the columns of a large table.
func adviseHuge(b []byte) {
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % uintptr(os.Getpagesize()))
	// This is only a hint, so a failure does no harm.
	_ = unix.Madvise(b[skip:], unix.MADV_HUGEPAGE)
}
