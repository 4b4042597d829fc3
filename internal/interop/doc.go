// Package interop runs programs that we did not write, such as ibsim, OpenSM and
// infiniband-diags, for tests and benchmarks. A missing program fails the test,
// so callers carry the build tag interop. Every child process has a scratch
// folder and a private simulator, and dies with its test.
//
//	sim := interop.StartIBSim(t, interop.Fabricgen(t, "ft2-16"))
//	sim.StartOpenSM(interop.OpenSM{}).Await("SUBNET UP")
//	links := sim.Run("", "iblinkinfo").OK()
package interop
