// Package guest tests the module on a real Linux kernel, which runs in QEMU:
//
//	go test -tags guest ./internal/guest/...
//
// The test binary packs itself, the example programs and their C peers into an
// initramfs, and boots it as init. There it loads testdata/vhca, whose virtual
// adapters are cabled to a testfabric. The kernel's own MAD stack, RMPP, umad,
// SA client and IPoIB run on top of them. Nothing is loaded into the host's kernel.
//
// The flags of go test, such as -run and -v, reach the tests in the guest.
// IBKIT_GUEST_KERNEL picks another of Debian's kernel releases, and
// IBKIT_GUEST_KVM=1 runs the guest under KVM instead of emulating its CPU.
package guest
