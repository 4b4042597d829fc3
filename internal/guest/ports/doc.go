// Package ports checks the module on the architectures that the guest does not run.
// Its tests have the build tag guest.
package ports
