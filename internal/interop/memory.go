package interop

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// PeakMemory returns the most bytes that a running process has had resident.
func PeakMemory(t testing.TB, pid int) int64 {
	t.Helper()
	var kibibytes int64
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err == nil {
		_, figure, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(figure, &kibibytes)
	}
	if err != nil {
		t.Fatalf("reading the peak memory of process %d: %v", pid, err)
	}
	return kibibytes << 10
}
