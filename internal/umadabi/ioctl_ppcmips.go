//go:build mips || mipsle || mips64 || mips64le || ppc64 || ppc64le

package umadabi

const ioctlWrite = 0x8000_0000
