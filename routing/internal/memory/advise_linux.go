package memory

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// adviseHuge saves most of the page faults and TLB misses of walking down the columns of a large table.
func adviseHuge(b []byte) {
	skip := int(-uintptr(unsafe.Pointer(&b[0])) % uintptr(os.Getpagesize()))
	_ = unix.Madvise(b[skip:], unix.MADV_HUGEPAGE) // only a hint
}
